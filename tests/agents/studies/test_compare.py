import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import sacrebleu
import yaml
from scipy import stats

from textgym.agents.studies.bootstrap import paired_bootstrap
from textgym.agents.studies.running import plan
from textgym.agents.studies.study import Study
from textgym.agents.training.run_folder import RunFolder
from textgym.registration import built_in_studies
from textgym.rewards import report
from textgym.rewards.reports import Outputs, corpus_value

BASE = {
    "env": {"id": "textgym/Reverse-v0", "max_prompt_length": 5, "vocab_size": 6, "reward": "bleu"},
    "policy": {"name": "seq2seq", "width": 16},
    "pretrain": {"objectives": {"likelihood": None}, "updates": 10, "lr": 0.02},
    "objectives": {"likelihood": None},
    **{"updates": 30, "batch_size": 16, "kl": 0, "select_by": "bleu", "validate_every": 10, "save_every": 0},
    "decoding": {"temperature": 0},
}
STUDY = {
    "seeds": 2,
    "target": 50,
    "settings": {"recipe": "likelihood", "base": "base.yaml", "lr": 0.02},
    "methods": {"still | *slow*": {"lr": 0}, "more": None},
}


def test_examples_statistics_give_the_corpus_scores():
    texts, references = (
        ["a cat sat on the mat.", "", "the dog ran far away"],
        [["a cat sat on a mat.", "a cat"], ["x"], ["the dog ran far"]],
    )
    for name, family in {"bleu": "bleu", "rougeL": "rouge", "cider": "cider"}.items():
        rows = Outputs(texts, references, False, None, False).example_statistics(name)
        assert corpus_value(rows, np.ones(3)) == pytest.approx(report(texts, references, [family])[name])
    rows = Outputs(texts, references, False, None, False).example_statistics("bleu")
    theirs = sacrebleu.corpus_bleu(
        [texts[0], texts[2], texts[2]], [["a cat sat on a mat.", *references[2] * 2], ["a cat", None, None]]
    )
    assert corpus_value(rows, np.array([1, 0, 2])) == pytest.approx(theirs.score)


def test_the_bootstrap_agrees_with_a_paired_t_test_and_widens_when_seeds_differ():
    random = np.random.default_rng(0)
    baseline = random.normal(0, 10, (1, 400, 1))
    method = baseline + random.normal(0.1, 1, (1, 400, 1))
    result, oracle = paired_bootstrap(method, baseline), stats.ttest_rel(method.ravel(), baseline.ravel())
    assert (result.low, result.high, result.p) == pytest.approx(
        (*oracle.confidence_interval(), oracle.pvalue), abs=0.02
    )
    assert paired_bootstrap(baseline, baseline) == (0, 0, 0, 1)
    by_seed = paired_bootstrap(baseline + np.array([1, 2, 9])[:, None, None], baseline.repeat(3, 0))
    assert by_seed.p == pytest.approx(stats.ttest_1samp([1, 2, 9], 0).pvalue)


def test_a_study_shares_pretraining_and_continues_to_the_same_table(cli, tmp_path):
    for name, keys in {"base": BASE, "study": STUDY}.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    whole = cli("compare", "study.yaml", "--out", "whole")
    assert "6 of 6 runs" in whole.stderr
    assert len(list(Path("whole/pretrained").iterdir())) == 2
    still, more = json.loads(Path("whole/results.json").read_text())["methods"].values()
    assert more["difference"]["mean"] == pytest.approx(
        np.mean(more["scores"]["bleu"]) - np.mean(still["scores"]["bleu"]), abs=1e-9
    )
    assert (more["difference"]["mean"] > 20, still["episodes_to_target"]) == (True, [None, None])
    for unmoved, learning in zip(still["curves"]["valid/score"], more["curves"]["valid/score"], strict=True):
        assert learning[0] == unmoved[0] == [0, unmoved[-1][1]]
    assert "| still \\| \\*slow\\* |" in whole.stdout
    assert Path("whole/curves.png").read_bytes().startswith(b"\x89PNG")

    log, calls = RunFolder.append_metrics, iter(range(64, -1, -1))
    with mock.patch.object(
        RunFolder, "append_metrics", lambda own, metrics: log(own, metrics) if next(calls) else exit(1)
    ):
        assert cli("compare", "study.yaml", "--out", "broken").returncode
    resumed = cli("compare", "study.yaml", "--out", "broken")
    assert ("3 of 6 runs" in resumed.stderr, resumed.stdout) == (True, whole.stdout)
    assert (
        "4 of 6 runs"
        in cli("compare", "study.yaml", "updates=1", "pretrain.lr=0.02", "--out", "broken", "--jobs", 2).stderr
    )


def test_an_untrained_baseline_has_no_curve(cli, tmp_path):
    study = {"seeds": 1, "curves": ["valid/score"], "methods": {"none": {"updates": 0}, "some": {"updates": 1}}}
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(BASE))
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study | {"settings": {"recipe": "base.yaml"}}))
    assert "| some " in cli("compare", "study.yaml").stdout


def test_a_changed_data_file_is_not_mixed_with_older_runs(cli, tmp_path):
    command = "compare", "ppo", "env=Reverse-v0", "data=a.txt", "reward=long", "policy={width: 4}", "updates=1"
    for text, status in (("one two", 0), ("one two", 0), ("one three", 2)):
        (tmp_path / "a.txt").write_text(text)
        result = cli(*command, "--seeds", 1, "--split", "train")
        assert result.returncode == status
    assert "a.txt has changed" in result.stderr


def test_an_objectives_temperature_leaves_the_decoding_alone():
    study = Study(methods={"plain": {"recipe": "raml"}, "cold": {"recipe": "raml", "objectives.raml.temperature": 0.1}})
    assert len(plan(study, Path())[0]) == study.seeds
    assert study.recipe("cold", 0).decoding.beam == 5


@pytest.mark.usefixtures("few_episodes")
def test_recipes_are_compared_by_name(cli):
    result = cli("compare", "likelihood", "raml", "base=nowhere")
    assert (result.returncode, "Unknown recipe 'nowhere'" in result.stderr) == (2, True)
    assert "different rewards" in cli("compare", "ppo", "positive-sentence").stderr
    small = "env=Reverse-v0", "policy={width: 4}", "updates=1"
    table = cli("compare", "ppo", "grpo", *small, "--seeds", 1).stdout
    assert [line.split()[1] for line in table.splitlines()[2:]] == ["Method", "---", "ppo", "grpo"]


@pytest.mark.parametrize("name", built_in_studies())
def test_a_built_in_study_gives_every_method_the_same_budget(name, tmp_path):
    study = Study.of([name], {})
    firsts, runs = plan(study, tmp_path)
    assert len(firsts) in (0, study.seeds)
    recipes = [job.recipe for jobs in runs.values() for job in jobs if job.recipe.updates != 0]  # 0 measures the start
    assert len({(recipe.updates, recipe.epochs, recipe.batch_size) for recipe in recipes}) == 1


@pytest.mark.usefixtures("few_episodes")
def test_a_study_follows_moved_files_and_refuses_changed_code(cli):
    def compare(data, out):
        small = "env=Reverse-v0", "policy={width: 4}", "updates=1", "reward=mine.py:r"
        return cli("compare", "ppo", *small, f"data={data}", "--seeds", 1, "--split", "train", "--out", out)

    Path("a.txt").write_text("one two"), Path("mine.py").write_text("def r(completion):\n    return 1\n")
    table = compare("a.txt", "first").stdout
    Path("a.txt").rename("b.txt"), Path("first").rename("moved")
    assert "0 of 1 runs" in compare("b.txt", "moved").stderr
    (result,) = Path("moved").glob("*/*/result.json")
    result.write_text(json.dumps({"measured": ["train", "reward"]}))  # as format 1 has it
    assert compare("b.txt", "moved").stdout == table
    Path("mine.py").write_text("def r(completion):\n    return 2\n")
    assert "mine.py has changed" in compare("b.txt", "moved").stderr
