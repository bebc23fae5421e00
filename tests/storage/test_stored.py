"""Run folders that released versions wrote still open, and train on. expected.json holds what those versions gave."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import need

from textgym.agents import load_policy
from textgym.storage.run_files import read_metrics

STORED = Path(__file__).parents[1] / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir() if path.is_dir()))
def test_a_stored_run_says_and_earns_the_same_and_resumes(name, cli, tmp_path):
    need(*["peft"] * ("lora" in name))
    run, said = shutil.copytree(STORED / name, tmp_path / "run"), EXPECTED[name]["said"]
    before, greedy = read_metrics(run), ("evaluate", run, "--split", "valid", "--temperature", 0, "--json")
    assert load_policy(run).generate(list(said), temperature=0) == list(said.values())
    measured = json.loads(cli(*greedy).stdout)
    assert measured["reward"] == pytest.approx(EXPECTED[name]["reward"], abs=1e-5)
    assert cli("train", f"updates={len(before) + 2}", "--out", run, "--resume").returncode == 0
    assert read_metrics(run)[:-2] == before
    assert json.loads(cli(*greedy).stdout)["signature"] == measured["signature"]
