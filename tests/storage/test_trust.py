"""Code that someone else's run names runs only with --trust."""

import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from conftest import need

from textgym.rewards import user_code

pytestmark = pytest.mark.usefixtures("few_episodes")

CODE = "open('ran', 'w').close()\n\ndef r(completion):\n    return 1\n"
SMALL = "updates=1", "batch_size=2", "max_length=2"


def has_run(cli, command):
    user_code._run_file.cache_clear()
    Path("ran").unlink(missing_ok=True)
    result = cli(*shlex.split(command))
    if "which the lab extra brings" in result.stderr:
        need("fastapi", "plotly", "uvicorn")
    assert Path("ran").exists() or "--trust" in result.stderr, result.stderr
    return Path("ran").exists()


def edit(**keys):
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    config["env"]["reward"] = {"name": "length"}
    del config["fingerprints"]
    Path("run/config.yaml").write_text(yaml.safe_dump(config | keys))


@pytest.fixture
def own_run(cli, monkeypatch):
    Path("mine.py").write_text(CODE)
    assert cli("train", *SMALL, "reward=mine.py:r", "--out", "run").returncode == 0
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    marks = {"format", "fingerprints", "started_with"}
    shutil.copy("run/config.yaml", "copy.yaml")
    Path("older.yaml").write_text(yaml.safe_dump({key: config[key] for key in config.keys() - marks}))
    Path("child.yaml").write_text("base: run/config.yaml\n")
    monkeypatch.setattr("builtins.input", lambda _: "/quit")


@pytest.fixture
def their_run(own_run, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTGYM_CACHE", str(tmp_path / "another-user"))


COMMANDS = [
    "train --out run --resume",
    "train run/config.yaml",
    "train copy.yaml",
    "train child.yaml",
    "train env=run/config.yaml updates=1 batch_size=2",
    "evaluate run",
    "evaluate wikitext2 --recipe run/config.yaml",
    "play --policy run",
    "play --reward older.yaml",
    "play run/config.yaml vocabulary=wikitext2",
    "compare run/config.yaml --seeds 1",
]


def test_no_command_runs_someone_elses_code_until_it_is_trusted(cli, their_run):
    Path("said.txt").write_text("a cat\n")
    others = (
        "score run/config.yaml --hyp said.txt",
        "audit copy.yaml",
        "lab --design copy.yaml",
        "lab --reward copy.yaml",
    )
    assert [command for command in (*COMMANDS, *others) if has_run(cli, command)] == []
    assert has_run(cli, "train --out run --resume --trust")
    assert has_run(cli, "evaluate run")
    Path("mine.py").write_text(CODE + "# another version\n")
    assert not has_run(cli, "evaluate run")


@pytest.mark.parametrize("command", ["train copy.yaml", "play --policy run", "compare run/config.yaml --seeds 1"])
def test_each_command_takes_trust(cli, their_run, command):
    assert has_run(cli, f"{command} --trust")


def test_ones_own_run_needs_no_flag_even_moved_or_with_edited_code(cli, own_run):
    assert [command for command in COMMANDS if not has_run(cli, command)] == []
    Path("run").rename("moved"), Path("mine.py").write_text(CODE + "# edited\n")
    assert has_run(cli, "evaluate moved")


def test_a_recipe_that_spells_out_a_runs_env_is_the_users_own(cli, their_run):
    env = yaml.safe_load(Path("copy.yaml").read_text())["env"]
    Path("recipe.yaml").write_text(yaml.safe_dump({"base": "ppo", "env": env, "policy": "wikitext2", "updates": 0}))
    assert has_run(cli, "train recipe.yaml")


def test_trust_covers_only_the_run_that_is_resumed(cli, their_run):
    Path("runs").mkdir(), Path("run").rename("runs/theirs")
    cli("train", *SMALL, "--out", "runs/mine")
    Path("runs/mine/checkpoint.safetensors").unlink(), Path("runs/mine/policy.safetensors").unlink()
    assert "Saved in runs/mine" in cli("train", "--resume", "--trust").stdout
    assert not has_run(cli, "evaluate runs/theirs")


def test_naming_a_reward_replaces_theirs_or_vouches_for_it(cli, their_run):
    Path("ran").unlink()
    assert cli("train", "run/config.yaml", "reward=short").returncode == 0
    assert not Path("ran").exists()
    assert has_run(cli, "train reward=mine.py:r --out run --resume")


@pytest.mark.parametrize(
    "keys",
    [
        {"base": "../recipe.yaml"},
        {"env": "env.yaml"},
        {"env": {"id": "Reverse-v0", "config": "env.yaml"}},
        {"env": {"id": "PositiveSentence-v0", "reward": [["other.py:r"]]}},
        {"policy": {"width": 4}, "pretrain": {"reward": "other.py:r"}},
        {"policy": {"width": 4}, "pretrain": {"env.reward": {"name": "other:r"}}},
    ],
)
def test_a_config_cannot_name_code_by_a_detour(cli, own_run, keys):
    Path("other.py").write_text(CODE)
    Path("env.yaml").write_text("data: reverse\nreward: other.py:r\n")
    Path("recipe.yaml").write_text("base: sentence-completion\nreward: other.py:r\n")
    edit(**keys)
    assert not has_run(cli, "train run/config.yaml")
    assert not has_run(cli, "train --out run --resume")
