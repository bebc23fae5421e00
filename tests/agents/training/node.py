"""What each process of `test_distributed.py` runs: `node.py FOLDER`. It saves its gradients and its last weights."""

import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from textgym.agents import Trainer, distributed
from textgym.agents.generation.episodes import play
from textgym.agents.generation.sampling import greedy
from textgym.agents.policies.padded import Padded
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.recipes import Recipe

BATCH = 8
TASK = {"env": {"id": "textgym/Reverse-v0"}, "policy": {"width": 8, "cutoffs": [6]}, "batch_size": BATCH, "kl": 0.3}
OBJECTIVES = {
    "mean": {"reinforce": {"baseline": "mean"}},
    "value": {"reinforce": {"baseline": "value"}},
    "leave_one_out": {"reinforce": {"baseline": "leave_one_out"}},
    "self_critical": {"self_critical": {"centred": True}, "likelihood": {}},
    "ppo": {"ppo": {}},
    "grpo": {"grpo": {}},
}


def scripted(envs, policy, examples, choose):
    """Row i of the whole batch says the same, whichever process plays it. Only the last row says a rare word."""
    vocab, random = policy.vocab, np.random.default_rng(0)
    common = [word for word in range(6) if word != vocab.eos_id]
    texts = [[*random.choice(common, row + 1), *[7] * (row == BATCH - 1), vocab.eos_id] for row in range(BATCH)]
    own = Padded.of(texts[distributed.share_of(BATCH)], "cpu")
    return play(envs, policy, examples, choose if choose is greedy else lambda _, rows, step: own.ids[rows, step])


def second_gradient(trainer):
    """By the second update, the policy has left its prior, and a text's streams carry a state."""
    trainer.learn(2)
    weights = [*trainer.policy.parameters(), *trainer.heads.parameters()]
    return torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None])


def results():
    found = {}
    for name, objectives in OBJECTIVES.items():
        trainer = Trainer(*trainer_parts(Recipe(**TASK, objectives=objectives, target_kl=0.01)))
        with mock.patch("textgym.agents.training.env_task.play", scripted):
            found[name] = second_gradient(trainer)
        found[f"{name} metrics"] = torch.tensor([trainer.history[-1][key] for key in ("reward", "kl", "words")])
    text = {"data": str(Path(__file__).parents[3] / "LICENSE"), "window": 3, "min_count": 1}
    recipe = Recipe(text=text, policy={"width": 8}, objectives={"likelihood": {}}, batch_size=2)
    found["text"] = second_gradient(Trainer(*trainer_parts(recipe)))
    return found


if __name__ == "__main__":
    with distributed.joined():
        sampling = Trainer(*trainer_parts(Recipe(**TASK, objectives={"ppo": {}}, validate_every=2))).learn(4)
        weights = torch.nn.utils.parameters_to_vector(sampling.policy.parameters()).detach()
        torch.save((results(), weights), Path(sys.argv[1], f"{os.environ['RANK']}.pt"))
