"""The commands that train and use a run, and what survives a crash."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import yaml
from conftest import need

from textgym import InputError
from textgym.agents import load_policy
from textgym.agents.training.recipes import read_recipe
from textgym.registration import built_in_recipes
from textgym.storage.run_files import read_metrics
from textgym.storage.tensor_files import read_tensors, write_tensors

SMALL = """
env: {id: textgym/Reverse-v0, vocab_size: 6}
policy: {width: 16, layers: 1, dropout: 0.2}
objectives:
  reinforce: {weight: {0: 0, 1: 1}}
  likelihood:
updates: 150
batch_size: 8
lr_schedule: {0: 1, 1: 0}
kl: 0.1
target_kl: 0.5
validate_every: 70
"""
TEXT = (
    "text: {data: text.txt, window: 4}\npolicy: {width: 16, dropout: 0.2}\nobjectives: {likelihood: }\nupdates: 400\n"
)
STORY = "The cat sat on the mat, and it didn't move.\nThe dog ran home.\n" * 80


@pytest.fixture(autouse=True)
def recipes(tmp_path):
    for name, text in {"small.yaml": SMALL, "text.yaml": TEXT, "text.txt": STORY}.items():
        (tmp_path / name).write_text(text)


def logged(folder):
    return [{key: row[key] for key in row if key != "words_per_second"} for row in read_metrics(folder)]


def train_until(tmp_path, ready, *arguments):
    command = [sys.executable, "-m", "textgym", "train", *arguments, "--out", "broken"]
    process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while not ready(tmp_path / "broken"):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.0002)
    return process


def assert_resumes_to_the_unbroken_run(cli, tmp_path, recipe):
    assert cli("train", recipe, "--out", "broken", "--resume").returncode == 0
    assert cli("train", recipe, "--out", "whole").returncode == 0
    assert logged(tmp_path / "broken") == logged(tmp_path / "whole")
    weights = (load_policy(tmp_path / name).state_dict() for name in ("broken", "whole"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert not list((tmp_path / "broken").glob(".*"))


@pytest.mark.parametrize("recipe", ["small.yaml", "text.yaml"])
def test_ctrl_c_saves_and_resuming_gives_the_unbroken_result(cli, tmp_path, recipe):
    process = train_until(
        tmp_path, lambda run: (run / "samples.jsonl").exists() and len(read_metrics(run)) > 20, recipe
    )
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate()[1]
    assert process.returncode == 130
    assert_resumes_to_the_unbroken_run(cli, tmp_path, recipe)


def test_a_kill_during_a_save_leaves_the_last_checkpoint_whole(cli, tmp_path):
    def saving_again(run):
        return (run / "policy.safetensors").exists() and any(run.glob(".checkpoint*.partial"))

    process = train_until(tmp_path, saving_again, "small.yaml", "save_every=0")
    process.kill()
    process.communicate()
    assert len(load_policy(tmp_path / "broken").vocab) == 6
    assert_resumes_to_the_unbroken_run(cli, tmp_path, "small.yaml")


def test_the_main_job_logs_plots_evaluates_and_is_never_overwritten(cli, tmp_path):
    trained = cli("train", "updates=12")
    assert trained.returncode == 0
    assert "Before:" in trained.stdout
    assert "After:" in trained.stdout
    run = tmp_path / "runs" / "sentence-completion"
    history = read_metrics(run)
    expected = {"reward/validity", "reward/length", "kl", "entropy", "length", "distinct_2", "words_per_second"}
    assert expected <= history[0].keys()

    after, before = (
        json.loads(cli("evaluate", name, "--episodes", 700, "--json").stdout) for name in (run, "wikitext2")
    )
    assert (after["split"], after["episodes"]) == ("test", 700)
    assert after["invalid"] < before["invalid"]
    assert after["kl"] > 0
    assert "validity(" in after["signature"]
    assert cli("plot", run).returncode == 0
    assert (run / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in cli("train", "updates=1", "--out", run).stderr
    assert "sentence-completion-2" in cli("train", "updates=0").stdout
    assert read_metrics(run) == history


def test_tensorboard_gets_the_logged_numbers(cli, tmp_path):
    need("tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli("train", "small.yaml", "updates=5", "tensorboard=true", "--out", "run")
    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Scalars("loss/likelihood")
    assert [event.value for event in events] == pytest.approx(
        [row["loss/likelihood"] for row in read_metrics(tmp_path / "run")]
    )


def test_resuming_can_train_longer_but_not_differently(cli, tmp_path):
    cli("train", "small.yaml", "updates=2")
    assert "lr differs" in cli("train", "small.yaml", "lr=0.5", "--resume").stderr
    assert cli("train", "small.yaml", "updates=4", "batch_size=8", "--resume").returncode == 0
    assert [row["update"] for row in read_metrics(tmp_path / "runs" / "small")] == [1, 2, 3, 4]


def test_a_language_model_of_a_users_text_becomes_a_prior(cli, tmp_path):
    assert cli("train", "language-model", "data=text.txt", "width=64", "epochs=12", "--out", "lm").returncode == 0
    assert (
        cli("generate", "lm", "--prompt", "The cat", "--beam", 2).stdout
        == "The cat sat on the mat, and it didn't move.\n"
    )
    assert json.loads(cli("evaluate", "lm", "--json").stdout)["perplexity"] < 1.5
    (tmp_path / "prompts.txt").write_text("The\n")
    assert cli("train", "policy=lm", "data=prompts.txt", "reward=short", "updates=2", "--out", "rl").returncode == 0
    assert json.loads(cli("evaluate", "rl", "--json").stdout)["split"] == "train"


def test_evaluating_runs_a_folders_code_only_when_trusted(cli, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("def two(completion):\n    open('ran', 'w').close()\n    return 2\n")
    cli("train", "small.yaml", "updates=1", "reward=mine.py:two", "--out", "run")
    assert json.loads(cli("evaluate", "run", "--episodes", 5, "--json").stdout)["reward"] == 2
    (tmp_path / "ran").unlink()
    monkeypatch.setenv("TEXTGYM_CACHE", str(tmp_path / "another-user"))
    untrusted = cli("evaluate", "run", "--episodes", 5, "--json")
    assert "--trust" in untrusted.stderr
    assert "reward" not in json.loads(untrusted.stdout)
    assert not (tmp_path / "ran").exists()
    assert json.loads(cli("evaluate", "run", "--episodes", 5, "--json", "--trust").stdout)["reward"] == 2


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], lambda b: b""]
)
def test_a_damaged_checkpoint_is_named(cli, tmp_path, damage):
    cli("train", "small.yaml", "updates=1", "--out", "run")
    for name, command in {"checkpoint": ("train", "--out", "run", "--resume"), "policy": ("generate", "run")}.items():
        path = tmp_path / "run" / f"{name}.safetensors"
        path.write_bytes(damage(path.read_bytes()))
        result = cli(*command)
        assert (result.returncode, f"{name}.safetensors is damaged" in result.stderr) == (2, True)
    assert len(read_metrics(tmp_path / "run")) == 1


def test_weights_from_another_vocabulary_or_a_later_format_are_refused(cli, tmp_path, monkeypatch):
    cli("train", "small.yaml", "updates=0", "--out", "run")
    path = tmp_path / "run" / "policy.safetensors"
    arrays, description = read_tensors(path)
    write_tensors(path, arrays | {"words.biases.0": np.zeros(7, np.float32)}, description)
    with pytest.raises(InputError, match="fit its vocabulary"):
        load_policy(path)
    monkeypatch.setattr("textgym.storage.tensor_files.FORMAT", 0)
    with pytest.raises(InputError, match="Upgrade"):
        load_policy(path)


@pytest.mark.parametrize("name", built_in_recipes())
@pytest.mark.usefixtures("few_episodes")
def test_every_built_in_recipe_trains_and_records_its_settings(cli, tmp_path, corpus, photos, name, request):
    (tmp_path / "pairs.csv").write_text("prompt,reference\n" + "".join(f"eins {n},one {n}\n" for n in range(150)))
    small = ["data=pairs.csv", "pretrain.updates=1", "width=16"] if "pretrain" in read_recipe(name) else []
    if name == "captioning":
        small += [f"{key}={value}" for key, value in photos.items()]
    if name in ("language-model", "character-model"):
        small = ["data=text.txt"]
    if name in ("continuation", "next-word"):
        corpus("wikitext2")
    if name in ("transformer", "chat"):
        request.getfixturevalue("hub")
        small = ["batch_size=4", "max_length=2", "lora=2", "precision=float32", "samples_per_prompt=4"]
    trained = cli("train", name, "updates=1", *small, "--out", "run")
    assert trained.returncode == 0, trained.stderr
    saved = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())
    assert saved["objectives"].keys() == read_recipe(name)["objectives"].keys()
    assert cli("list").stdout.count(f"  {name} ") == 1


def test_generate_reports_unknown_words_and_keeps_text_as_text(cli):
    result = cli("generate", "wikitext2", "--prompt", "[bold]Zyzzyva \x1b", "-n", 3, "--seed", 0)
    assert [line[:18] for line in result.stdout.splitlines()] == ["[bold]Zyzzyva \\x1b"] * 3
    assert "Zyzzyva" in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train positve-sentence", "Did you mean 'positive-sentence'"),
        ("train updats=3", "Did you mean 'updates'"),
        ("train updates=many", "updates: Input should be a valid integer"),
        ("train env.max_lenght=3", "Did you mean 'max_length'"),
        ("train reward=[", "not valid YAML"),
        ("train banned=[no,on]", "quote"),
        ("train data=absent.txt", "no file absent.txt"),
        ("train small.yaml 3", "key=value"),
        ("train --resume", "no run"),
        ("train description=2027-13-45", "quote it"),
        ("train policy={width,width}", "twice"),
        ("train text.txt", "text.txt must hold"),
        ("generate absent", "no policy at absent"),
        ("generate wikitext2 --top-p 2", "top_p"),
        ("evaluate wikitext2 --split tset", "Did you mean 'test'"),
        ("plot .", "not a run folder"),
        ("score bleu --hyp absent.txt", "absent.txt: No such file"),
        ("score bleu --hyp text.txt", "--ref"),
    ],
)
def test_bad_input_ends_in_one_message_and_writes_nothing(cli, tmp_path, command, message):
    result = cli(*command.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "runs").exists()
