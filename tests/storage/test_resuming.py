"""What a run stores, and what resuming makes of changed, moved and older files."""

import datetime
import json
import shutil
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import yaml
from conftest import need

from textgym import InputError
from textgym.agents import MaximumLikelihood, Reinforce
from textgym.agents.training.recipes import recipe_with
from textgym.agents.training.run_folder import RunFolder
from textgym.agents.training.runs import Run
from textgym.settings import parse_yaml
from textgym.storage import run_config
from textgym.storage.run_files import read_metrics

pytestmark = pytest.mark.usefixtures("few_episodes")

RECIPE = """
env: {id: textgym/Translation-v0, data: pairs.csv, min_count: 1, max_length: 4, held_out: 0.1}
policy: {name: seq2seq, width: 4}
objectives: {reinforce: }
updates: 2
batch_size: 4
save_every: 0
"""
PAIRS = "prompt,reference\n" + "".join(f"eins {number},one {number}\n" for number in range(60))
TWO_STAGES = "pretrain={objectives: {likelihood: }, updates: 3}"
TINY = {"name": "seq2seq", "width": 4}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "def r(completion):\n    return len(completion.words)\n"
    for name, text in {"tiny.yaml": RECIPE, "pairs.csv": PAIRS, "mine.py": code}.items():
        Path(name).write_text(text)


def stored(folder="run"):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


def append(file, text):
    Path(file).write_text(Path(file).read_text() + text)


def killed_at(cli, count, *arguments):
    """Train, and die as the `count`th update of all stages is about to be logged."""
    log, left = RunFolder.append_metrics, iter(range(count - 1, -1, -1))
    with mock.patch.object(
        RunFolder, "append_metrics", lambda own, metrics: log(own, metrics) if next(left) else exit(9)
    ):
        assert cli("train", *arguments).returncode == 9


def resume(cli, *overrides, out="run"):
    return cli("train", "--out", out, "--resume", *overrides)


def assert_refused(result, *words):
    assert result.returncode == 2, result.stdout
    assert all(word in result.stderr for word in words), result.stderr


def odd_records():
    extra = {"id": np.int64(3), "day": datetime.date(2020, 1, 1), "vector": np.ones(2), "anything": object()}
    return [{"de": np.str_(f"eins\x85{n}"), "en": f"one {n}", **extra} for n in range(6)]


def hugging_face_set():
    need("datasets")
    import datasets

    return datasets.Dataset.from_list([{"de": str(row["de"]), "en": row["en"], "id": 3} for row in odd_records()])


@pytest.mark.parametrize(
    "data",
    [
        odd_records,
        hugging_face_set,
        lambda: iter(odd_records()),
        lambda: np.array(odd_records()),
        lambda: {key: np.array([row[key] for row in odd_records()]) for key in ("de", "en", "id")},
    ],
)
def test_any_records_are_saved_with_only_the_columns_in_use(cli, data):
    settings = {"columns": {"prompt": "de", "references": "en"}, "min_count": 1, "max_length": 4, "held_out": 0}
    MaximumLikelihood("textgym/Translation-v0", TINY, data=data(), **settings).learn(1).save("run")
    rows = [{"de": f"eins\x85{n}", "en": f"one {n}"} for n in range(6)]
    assert stored()["env"]["data"] == rows
    assert resume(cli, "updates=2").returncode == 0

    Run.start(recipe_with("tiny.yaml", {"data": {"train": data()}, "seed": np.int64(1), **settings}), Path("other"))
    assert stored("other")["env"]["data"] == {"train": rows}
    assert "2020" not in str(stored("other")["started_with"])


def test_grouped_records_with_several_reference_columns_read_back_the_same(cli):
    data = [{"key": n // 2, "in": {"de": "eins"}, "a": f"one {n}", "b": None, "c": 1} for n in range(4)]
    settings = {"columns": {"prompt": "in.de", "references": ["a", "b"]}, "group_by": "key", "min_count": 1}
    MaximumLikelihood("textgym/Translation-v0", TINY, data=data, **settings).save("run")
    examples = gym.make("textgym/Translation-v0", config="run/config.yaml").unwrapped.examples
    assert list(examples) == [("eins", ["one 0", "one 1"]), ("eins", ["one 2", "one 3"])]


def test_a_dict_of_lists_is_columns():
    data = {"prompt": ["hi", "bye"], "references": ["hello", ["ciao", "bye"]]}
    env = gym.make("textgym/Translation-v0", data=data, min_count=1)
    assert list(env.unwrapped.examples) == [("hi", ["hello"]), ("bye", ["ciao", "bye"])]
    with pytest.raises(InputError, match="prompt has 2, references has 1"):
        gym.make("textgym/Translation-v0", data=data | {"references": ["hello"]})


@pytest.mark.parametrize("stages", [(), (TWO_STAGES,)])
@pytest.mark.parametrize("file", ["pairs.csv", "test.csv", "mine.py", "helper.py", "words.txt"])
def test_a_changed_file_is_refused_by_name(cli, file, stages):
    Path("test.csv").write_text(PAIRS), Path("words.txt").write_text("one\n"), Path("helper.py").touch()
    append("mine.py", "def unused():\n    import helper\n")
    task = "data={train: pairs.csv, test: test.csv}", "reward=[mine.py:r, {name: validity, words: words.txt}]"
    killed_at(cli, 2, "tiny.yaml", *task, *stages, "--out", "run")
    config, original = stored(), Path(file).read_text()
    append(file, "a,b\n" if file.endswith("csv") else "pass\n")
    assert_refused(resume(cli), f"{file} has changed")
    assert_refused(resume(cli, *task), f"{file} has changed")
    assert stored() == config
    Path(file).write_text(original)
    assert resume(cli).returncode == 0


def test_changed_image_features_are_refused_and_moved_ones_followed(cli, photos):
    shutil.copy(photos["features"], "features.npz")
    task = f"env={{id: ImageCaptioning-v0, data: {photos['data']}, features: features.npz}}", "policy={width: 4}"
    assert cli("train", "tiny.yaml", *task, "--out", "run").returncode == 0
    with np.load(Path("features.npz").rename("moved.npz")) as arrays:
        np.savez("features.npz", **{name: array + 1 for name, array in arrays.items()})
    assert_refused(resume(cli), "features.npz has changed")
    assert resume(cli, "features=moved.npz").returncode == 0


def test_running_text_is_checked_and_followed(cli):
    Path("text.txt").write_text("The cat sat on the mat.\n" * 80)
    cli("train", "language-model", "data=text.txt", "width=8", "updates=1", "--out", "run")
    append(shutil.copy("text.txt", "longer.txt"), "More.\n")
    assert_refused(resume(cli, "data=longer.txt"), "longer.txt differs")
    assert resume(cli, f"data={Path('text.txt').rename('moved.txt')}", "updates=2").returncode == 0


@pytest.mark.parametrize("killed", [2, 4, 5], ids=["pretraining", "before a checkpoint", "in the second stage"])
def test_a_moved_run_follows_its_moved_files_to_the_unbroken_result(cli, killed):
    command = "tiny.yaml", TWO_STAGES, "reward=mine.py:r"
    cli("train", *command, "--out", "whole")
    killed_at(cli, killed, *command, "--out", "first")
    Path("first").rename("run"), Path("pairs.csv").rename("moved.csv")
    assert_refused(resume(cli), "pairs.csv", "data=NEW")
    Path("other.csv").write_text(PAIRS + "a,b\n")
    assert_refused(resume(cli, "data=other.csv"), "other.csv differs from")
    Path("mine.py").rename("ours.py")
    assert resume(cli, "data=moved.csv", "reward=ours.py:r").returncode == 0
    assert [row["reward"] for row in read_metrics(Path("run"))] == [r["reward"] for r in read_metrics(Path("whole"))]
    assert resume(cli, "updates=3").returncode == 0


def test_the_first_command_resumes_a_project_that_has_moved(cli, tmp_path, monkeypatch):
    Path("old").mkdir(), Path("pairs.csv").rename("old/pairs.csv"), monkeypatch.chdir("old")
    command = tmp_path / "tiny.yaml", "data=pairs.csv"
    killed_at(cli, 2, *command)
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    assert cli("train", *command, "--resume").returncode == 0


@pytest.mark.parametrize("override", ["max_length=5", "held_out=0.2", "reward=short", "width=8", "policy=wikitext2"])
def test_no_override_is_ignored_on_resuming(cli, override):
    cli("train", "tiny.yaml", "--out", "run")
    assert_refused(resume(cli, override), "differs from the run's own")


def test_resuming_with_no_folder_takes_the_one_unfinished_run(cli):
    killed_at(cli, 2, "tiny.yaml")
    killed_at(cli, 2, "tiny.yaml", "seed=1")
    cli("train", "tiny.yaml")
    finished = {path: path.read_bytes() for path in Path("runs/tiny-3").iterdir()}
    assert_refused(cli("train", "tiny.yaml", "--resume"), "runs/tiny, runs/tiny-2.", "--out")
    resume(cli, out="runs/tiny")
    assert "Saved in runs/tiny-2" in cli("train", "--resume").stdout
    assert_refused(cli("train", "tiny.yaml", "--resume"), "all finished")
    assert finished == {path: path.read_bytes() for path in finished}


def test_training_on_keeps_the_runs_split(cli):
    cli("train", "tiny.yaml", "--out", "run")
    Path("more.csv").write_text(PAIRS + "a,b\n")
    for change in (["held_out=0.05"], ["held_out=0.2"], ["held_out=0", "data=more.csv"]):
        assert_refused(cli("train", "tiny.yaml", "policy=run", *change), "Set held_out=0.1")
    assert_refused(cli("train", "tiny.yaml", TWO_STAGES, "pretrain.held_out=0.2"), "both stages")
    assert Reinforce("textgym/Translation-v0", "run", data="pairs.csv").task.env.config.held_out == 0.1
    Path("other.csv").write_text(PAIRS.replace("eins", "eins eins"))
    assert cli("train", "tiny.yaml", "policy=run", "data=other.csv", "held_out=0.2").returncode == 0


def test_epochs_may_be_unset_after_updates():
    recipe = recipe_with("translation", {"pretrain": None, "updates": 3, "epochs": None})
    assert (recipe.updates, recipe.epochs) == (3, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("updates: 1\nlr: 1\nupdates: 2\n", "line 3: 'updates' is given twice, first on line 1"),
        ("a: 1\nenv:\n  b: {0: 1, 0.0: 2}\n", "line 3: '0.0' is given twice"),
        ("a: 1\ndescription: 2027-13-45\n", "line 2: '2027-13-45' is not a valid timestamp"),
        ("a: 1\nb: [!!bool maybe]\n", "line 2: 'maybe' is not a valid bool"),
        ('a: 1\nb: "\\UFFFFFFFF"\n', "line 2: an escape"),
        ("a: 1\n\tb: 2\n", "line 2"),
    ],
)
def test_bad_yaml_ends_in_one_line_that_says_where(text, message):
    with pytest.raises(InputError, match=message) as error:
        parse_yaml(text, "file")
    assert "\n" not in str(error.value)


def test_a_merged_key_may_be_overridden():
    assert parse_yaml("a: &a {x: 1}\nb: {<<: *a, x: 2}\n", "file")["b"] == {"x": 2}


def test_a_format_1_config_is_upgraded_wherever_it_is_read_and_a_recipe_is_not(cli, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "format-1", "run")
    shutil.copy("run/config.yaml", "copy.yaml")
    upgraded = run_config.upgraded

    def relabelled(keys):
        keys = upgraded(keys)
        return keys | {"env": keys["env"] | {"reward": [term | {"label": "old"} for term in keys["env"]["reward"]]}}

    monkeypatch.setattr(run_config, "upgraded", relabelled)
    assert "reward/old" in json.loads(cli("evaluate", "run", "--json").stdout)
    assert recipe_with("copy.yaml", {}).env["reward"][0]["label"] == "old"
    assert "reward" not in recipe_with("tiny.yaml", {}).env
    repeated = "env=textgym/Reverse-v0", "policy={name: seq2seq, width: 6}", "kl=0.1"
    assert resume(cli, *repeated, "updates=5").returncode == 0
    assert (stored()["format"], stored()["env"]["reward"][0]["label"]) == (2, "old")


def test_a_later_format_is_refused(cli):
    cli("train", "tiny.yaml", "--out", "run")
    Path("run/config.yaml").write_text(yaml.safe_dump(stored() | {"format": 3}))
    for command in (["train", "--out", "run", "--resume"], ["evaluate", "run"], ["train", "run/config.yaml"]):
        assert_refused(cli(*command), "format 3", "Upgrade")


def test_evaluating_on_moved_data_keeps_the_runs_split(cli, tmp_path):
    (tmp_path / "a.csv").write_text("prompt,references\n" + "".join(f"w{n} a,b w{n}\n" for n in range(200)))
    small = "data=a.csv", "held_out=0.1", "width=8", "pretrain=null", "updates=1", "report=false"
    assert cli("train", "translation", *small, "--out", "run").returncode == 0
    before = cli("evaluate", "run").stdout
    (tmp_path / "a.csv").rename(tmp_path / "b.csv")
    assert cli("evaluate", "run", "data=b.csv").stdout == before != ""
