"""Huge and non-finite numbers reach neither the weights, nor Adam's moments, nor a checkpoint."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

from textgym import InputError
from textgym.agents import GRPO, PPO, Reinforce, SelfCritical
from textgym.storage.tensor_files import read_tensors

TINY = {"name": "seq2seq", "width": 4}


def agent_with(kind, spike):
    """Its reward is `spike` once, in its third update."""
    spikes = []

    def wild(completion):
        return spikes.pop() if spikes else len(completion.words) / 10

    agent = kind("textgym/Reverse-v0", TINY, reward=["bleu", wild], batch_size=8).learn(2)
    spikes.append(spike)
    return agent


def largest_moment(agent):
    return max(state["exp_avg_sq"].max().item() for state in agent.optimizer.state.values())


@pytest.mark.parametrize("kind", [Reinforce, SelfCritical, PPO, GRPO])
@pytest.mark.parametrize("spike", [1e12, -1e30, 1e300, np.nan])
def test_a_huge_reward_is_named_and_changes_nothing(kind, spike):
    agent = agent_with(kind, spike)
    weights, moment = agent.policy.frozen_copy().state_dict(), largest_moment(agent)
    with pytest.raises(InputError, match="reward 'wild' "):
        agent.learn(1)
    torch.testing.assert_close(agent.policy.state_dict(), weights, atol=0, rtol=0)
    assert (largest_moment(agent), agent.learn(1).updates) == (moment, 3)


def test_a_spike_that_is_allowed_does_not_freeze_adam():
    agent = agent_with(Reinforce, 1e6)
    usual = sum(state["exp_avg_sq"].sum() for state in agent.optimizer.state.values())
    with pytest.warns(UserWarning, match="scaled down"):
        agent.learn(1)
    assert largest_moment(agent) < 100 * usual


@pytest.mark.parametrize("factor", [1e30, np.nan])
def test_a_bad_gradient_of_a_finite_loss_takes_no_step(factor):
    agent = Reinforce("textgym/Reverse-v0", TINY, batch_size=8)
    for weight in itertools.islice(agent.policy.parameters(), 3):
        weight.register_hook(lambda gradient: (gradient + 1) * factor)
    with pytest.raises(InputError, match="gradient of reinforce"):
        agent.learn(1)
    assert not agent.optimizer.state


def test_weights_that_are_not_finite_never_replace_a_checkpoint(tmp_path):
    agent = Reinforce("textgym/Reverse-v0", TINY, batch_size=8).learn(1)
    agent.save(tmp_path / "run")
    saved = (tmp_path / "run/checkpoint.safetensors").read_bytes()
    next(agent.policy.parameters()).data[0] = torch.inf
    with pytest.raises(InputError, match="not finite"):
        agent.save(tmp_path / "run")
    assert (tmp_path / "run/checkpoint.safetensors").read_bytes() == saved


@pytest.mark.usefixtures("few_episodes")
def test_a_run_saves_the_updates_before_a_huge_reward(cli):
    lines = "len(open('run/metrics.jsonl').readlines()) if os.path.exists('run') else 0"
    Path("mine.py").write_text(f"import os\ndef wild(completion):\n    return 1e30 * (({lines}) == 3)\n")
    result = cli("train", "env=Reverse-v0", "policy={width: 4}", "batch_size=4", "reward=mine.py:wild", "--out", "run")
    assert (result.returncode, "'wild' paid 1e+30" in result.stderr) == (2, True)
    arrays, description = read_tensors(Path("run/checkpoint.safetensors"))
    assert description["updates"] == 3
    assert all(np.isfinite(array).all() for array in arrays.values())
