"""Run folders that released versions wrote still open, and train on."""

import json
import shutil
from pathlib import Path

import pytest

from textgym.data.run_files import read_metrics


@pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def test_a_stored_run_is_measured_and_resumed(stored, cli, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    before = read_metrics(run)
    measured = json.loads(cli("evaluate", run, "--split", "valid", "--episodes", 1000, "--json").stdout)
    best = max(before, key=lambda metrics: metrics.get("valid/score", -1))
    assert measured["reward"] == pytest.approx(best["valid/reward"], abs=0.01)
    assert cli("train", f"updates={len(before) + 2}", "--out", run, "--resume").returncode == 0
    assert read_metrics(run)[:-2] == before
