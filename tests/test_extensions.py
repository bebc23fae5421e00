"""A reward, a task, an objective and a policy from outside the package, each one file."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from textgym.agents.objectives import OBJECTIVES
from textgym.agents.policies import POLICIES
from textgym.rewards import TERMS, user_code
from textgym.storage.run_files import read_metrics

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = "env=Reverse-v0", "vocab_size=6", "max_prompt_length=2", "max_length=3", "lr=0.02", "kl=0", "updates=80"


@pytest.fixture(autouse=True)
def nothing_stays_registered():
    user_code._run_file.cache_clear()
    yield
    for registry, name in ((TERMS, "alliteration"), (OBJECTIVES, "best_of_n"), (POLICIES, "gru")):
        registry.pop(name, None)
    user_code.IMPORTED.clear()


def gain(folder):
    rewards = [row["reward"] for row in read_metrics(Path(folder))]
    return np.mean(rewards[-5:]) - rewards[0]


def test_a_reward(cli):
    imported = "--import", EXAMPLES / "new_reward.py"
    Path("said.txt").write_text("Big brown bears bears eat\n")
    scored = cli(*imported, "score", "{name: alliteration, letters: 1}", "--hyp", "said.txt", "--json")
    assert json.loads(scored.stdout)["mean"] == 2
    assert "alliteration" in cli(*imported, "list").stdout
    task = "data=[a]", "vocabulary=[ant, ape, bee, cat]", "stop_words=[]", "max_length=5", "reward=alliteration"
    cli(*imported, "train", *task, "policy={width: 16}", "lr=0.02", "kl=0", "updates=60", "--out", "run")
    assert gain("run") > 1.5


def test_a_task(cli):
    cli(
        "train",
        f"env={EXAMPLES / 'new_task.yaml'}",
        "policy={name: seq2seq, width: 32}",
        "lr=0.01",
        "kl=0",
        "updates=100",
        "--out",
        "run",
    )
    assert gain("run") > 0.3


def test_an_objective(cli):
    command = "train", *SMALL, "policy={name: seq2seq, width: 16}", "objectives={best_of_n: }", "--out", "run"
    assert "--import" in cli(*command).stderr
    cli("--import", EXAMPLES / "new_objective.py", *command)
    assert gain("run") > 0.2


def test_a_policy_trains_resumes_and_is_not_loaded_unasked(cli):
    imported = "--import", EXAMPLES / "new_policy.py"
    cli(*imported, "train", *SMALL, "policy={name: gru}", "objectives={likelihood: }", "lr_schedule=1", "--out", "run")
    assert cli(*imported, "train", "updates=90", "--out", "run", "--resume").returncode == 0
    assert cli(*imported, "generate", "run", "--prompt", "ant bee", "--beam", 2).stdout == "bee ant\n"
    unasked = subprocess.run([sys.executable, "-m", "textgym", "generate", "run"], capture_output=True, text=True)
    assert (unasked.returncode, "--import" in unasked.stderr) == (2, True)


def test_a_built_in_name_cannot_be_taken(cli):
    Path("mine.py").write_text((EXAMPLES / "new_reward.py").read_text().replace('= "alliteration"', '= "length"'))
    result = cli("--import", "mine.py", "list")
    assert (result.returncode, "Give Alliteration another" in result.stderr) == (2, True)
