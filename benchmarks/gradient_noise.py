"""The variance of each loss's gradient at a pretrained policy: python benchmarks/gradient_noise.py RUN...

Each RUN is a first stage, such as runs/captioning/pretrained. The batches are the same for every loss.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from textgym.agents import Trainer
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.recipes import recipe_with
from textgym.agents.training.trainer import seeded

BATCHES = 48
PARTS = {
    "likelihood": {"likelihood": None},
    "transport": {"transport": None},
    "self_critical": {"self_critical": None},
    "centred": {"self_critical": {"centred": True}},
}
LOSSES = {
    "Likelihood": {"likelihood": 1},
    "Transport": {"transport": 1},
    "Self-critical": {"self_critical": 1},
    "Self-critical + 0.1 transport": {"self_critical": 1, "transport": 0.1},
    "Centred self-critical": {"centred": 1},
    "Centred self-critical + 0.1 transport": {"centred": 1, "transport": 0.1},
}


def gradients(trainers, update):
    """Each part's, flat, on one batch. The two self-critical losses get the same samples."""
    flat = {}
    for name, trainer in trainers.items():
        with seeded(update, trainer.policy.device):
            [objective] = trainer.objectives
            loss = objective.loss(trainer.task.collect(trainer.policy, objective.needs, update, 0, 0), None)
        parts = torch.autograd.grad(loss, list(trainer.policy.parameters()), materialize_grads=True)
        flat[name] = torch.cat([part.flatten() for part in parts]).double()
    return flat


def noise(run):
    """For each loss: the trace of its gradient's covariance, and an unbiased estimate of its mean's squared norm."""
    settings = {"policy": run, "by_length": False, "precision": "float32"}
    recipes = {
        name: recipe_with(Path(run, "config.yaml"), settings | {"objectives": each}) for name, each in PARTS.items()
    }
    trainers = {name: Trainer(*trainer_parts(recipe)) for name, recipe in recipes.items()}
    sums, squares = dict.fromkeys(LOSSES, 0), dict.fromkeys(LOSSES, 0)
    for update in range(BATCHES):
        flat = gradients(trainers, update)
        for name, weights in LOSSES.items():
            gradient = sum(weight * flat[part] for part, weight in weights.items())
            sums[name], squares[name] = sums[name] + gradient, squares[name] + gradient.square().sum().item()
    means = np.array([sums[name].square().sum().item() for name in LOSSES]) / BATCHES**2
    variances = (np.array([*squares.values()]) - BATCHES * means) / (BATCHES - 1)
    return variances, means - variances / BATCHES


def main(*runs):
    variances, signals = np.array([noise(run) for run in runs]).transpose(1, 2, 0)
    print("| Loss | Variance | Squared mean | Variance / squared mean |\n| --- | ---: | ---: | ---: |")
    for name, *columns in zip(LOSSES, variances, signals, variances / signals, strict=True):
        print(
            f"| {name} | {' | '.join(f'{each.mean():.3g} ± {each.std(ddof=len(runs) > 1):.2g}' for each in columns)} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
