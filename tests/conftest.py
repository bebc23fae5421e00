import importlib.util
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import textgym
from textgym.data.named import NAMED_SETS
from textgym.envs.config import config_of
from textgym.registration import built_in_configs
from textgym.storage.files import data_home

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run in a process for each core

DEBIAN_WORDNET = Path("/usr/share/wordnet")
FILES_NEED = {
    "test_chat.py": "trl",
    "test_constraints.py": "llguidance transformers",
    "test_controls.py": "mlflow peft tensorboard wandb",
    "test_judges.py": "bert_score",
    "test_lab_page.py": "playwright",
    "test_pretrained_policies.py": "peft",
    "test_sb3.py": "sb3_contrib",
    "test_transformers.py": "trl",
}


class OptionalModule(pytest.Module):
    """Skips, and says why, where importing the file would fail."""

    def collect(self):
        need(*FILES_NEED[self.path.name].split())
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return OptionalModule.from_parent(parent, path=module_path) if module_path.name in FILES_NEED else None


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ.setdefault("TEXTGYM_DATA", str(data_home()))
    os.environ["TEXTGYM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def skip_outside_ci(reason):
    """CI installs everything, so there a missing piece is a failure."""
    (pytest.fail if os.environ.get("TEXTGYM_TEST_ALL") else pytest.skip)(reason)


def need(*modules):
    """For libraries of the test-all extra."""
    for module in modules:
        if not importlib.util.find_spec(module):
            skip_outside_ci(f"{module} is not installed")


@pytest.fixture(scope="session")
def corpus():
    """The folder of a public corpus; tests never download one."""

    def folder(name):
        if not (data_home() / name).is_dir():
            skip_outside_ci(f"{name} is not in $TEXTGYM_DATA")
        return data_home() / name

    return folder


@pytest.fixture(scope="session")
def hunspell():
    from textgym.rewards.spelling import hunspell_accepts

    try:
        hunspell_accepts("word")
    except textgym.InputError:
        skip_outside_ci("Enchant with Hunspell's en_US dictionary is not installed")


@pytest.fixture(scope="session")
def wordnet(tmp_path_factory):
    """Debian's WordNet, laid out as nltk wants it."""
    import nltk

    if not (DEBIAN_WORDNET / "index.sense").exists():
        skip_outside_ci("Debian's wordnet-base and wordnet-sense-index are not installed")
    home = tmp_path_factory.mktemp("nltk_data")
    folder = shutil.copytree(DEBIAN_WORDNET, home / "corpora" / "wordnet")
    (folder / "lexnames").write_text("".join(f"{number:02}\tfile{number}\t0\n" for number in range(45)))
    nltk.data.path.insert(0, str(home))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """An env's settings for pictures of one colour each, with their captions and their precomputed features."""
    from PIL import Image

    folder, lines, features = tmp_path_factory.mktemp("photos"), [], {}
    colours, random = ["red", "green", "blue", "yellow"], np.random.default_rng(0)
    for number in range(72):
        name, colour = f"{number}.png", colours[number % 4]
        Image.new("RGB", (20 + number, 30), colour).save(folder / name)
        lines += [f"{name}#0\tA {colour} square .\n", f"{name}#1\tIt is {colour} .\n"]
        features[name] = random.normal(0, 0.1, (3, 6))
        features[name][number % 3, number % 4] += 1
    (folder / "captions.txt").write_text("".join(lines))
    np.savez(folder / "features.npz", **features)
    return {"data": str(folder / "captions.txt"), "features": str(folder / "features.npz")}


@pytest.fixture(params=built_in_configs())
def env_id(request, corpus, photos):
    """Captioning plays on precomputed features, which need no image encoder."""
    if "Captioning" in request.param:
        if "test/Captions-v0" not in gym.registry:
            textgym.register("test/Captions-v0", request.param, **photos)
        return "test/Captions-v0"
    if (config := config_of(request.param, {})).data in NAMED_SETS:
        corpus(config.data)
    if str(config.vocabulary).startswith("hf:"):
        request.getfixturevalue("hub")
    return request.param


@pytest.fixture(scope="session")
def hub():
    """The tests' pretrained models are downloaded once, into the Hugging Face cache."""
    from textgym.storage.hub import token_vocabulary

    need("transformers")
    try:
        token_vocabulary("distilbert/distilgpt2")
    except textgym.InputError:
        skip_outside_ci("the Hugging Face hub cannot be reached")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run `textgym` in this process and an empty folder; give its status, output and errors."""
    from textgym.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["textgym", *map(str, arguments)])
        capsys.readouterr()
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ended:  # so that each call warns anew
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def few_episodes(monkeypatch):
    """For tests that look at no score."""
    monkeypatch.setattr("textgym.agents.training.env_task._VALIDATION_EPISODES", 10)
    monkeypatch.setattr("textgym.agents.evaluation.played_split.EPISODES_WITHOUT_REFERENCES", 10)
    monkeypatch.setattr("textgym.agents.training.runs._TRIAL_EPISODES", 4)
