"""Each example learns. Those of the heavy libraries run with `pytest -m heavy`."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from conftest import need

EXAMPLES = Path(__file__).parents[1] / "examples"
LIGHT = [
    "plain_gymnasium.py",
    *(f"sb3_stock.py {name}" for name in ("PPO", "A2C", "DQN", "MaskablePPO", "RecurrentPPO")),
]
HEAVY = ["torchrl_ppo.py", "tianshou_dqn.py", "rllib_ppo.py"]


@pytest.mark.parametrize("command", LIGHT + [pytest.param(name, marks=pytest.mark.heavy) for name in HEAVY])
def test_an_example_learns_to_reverse(command, monkeypatch, capsys):
    need(*["sb3_contrib"] * ("sb3" in command))
    monkeypatch.setattr(sys, "argv", command.split())
    runpy.run_path(str(EXAMPLES / sys.argv[0]), run_name="__main__")
    before, after = map(float, re.findall(r"trained: (\S+)", capsys.readouterr().out))
    assert before < 0.45 < 0.85 < after
