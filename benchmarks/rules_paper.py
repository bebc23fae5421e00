"""Sections 4.2 to 4.5 of Suwal and Savage (2018): `python benchmarks/rules_paper.py PICTURE`.

Each reward is trained at the paper's settings, with and without its update's factor discount^t, and at textgym's.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from textgym.agents import Trainer
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.recipes import Recipe, recipe_with
from textgym.lab import Design, Lab

SEEDS = 5
SHORT, VALIDITY = {"name": "short", "decay": 1}, {"name": "validity", "valid": 0.1, "invalid": -0.1}
REPETITION = {"name": "repetition", "form": "unique_ratio", "pay": "each_step"}
MIX = [SHORT | {"weight": 0.1}, VALIDITY | {"weight": 0.4}, REPETITION | {"weight": 0.5}]
# The paper's reward and updates, textgym's reward to the same end, and the number that shows the effect.
EXPERIMENTS = {
    "short": (SHORT, 30, "short", "length"),
    "long": ("long", 20, "long", "length"),
    "validity": (VALIDITY, 30, "validity", "invalid"),
    "repetition": (REPETITION, 30, "repetition", "repetition"),
    "the mix": (MIX, 8, None, "invalid"),
    "sentiment": ("sentiment", 30, "sentiment", "sentiment"),
}
COLUMNS = {"length": ".1f", "invalid": ".1%", "repetition": ".2f", "sentiment": ".2f", "kl": ".1f"}


def papers_run(lab, reward, updates, discount_steps, seed):
    """The measurements before training and after every other update."""
    recipe = recipe_with("rules-paper", {"reward": reward, "discount_steps": discount_steps, "seed": seed})
    trainer = Trainer(*trainer_parts(recipe))
    return [
        lab.measure(trainer.learn(2 * bool(step)).policy, [], samples=10, seed=seed) for step in range(updates // 2 + 1)
    ]


def print_row(name, setting, measured, frontier=""):
    cells = [f"{np.median([each[key] for each in measured]):{style}}" for key, style in COLUMNS.items()]
    text = " ".join(measured[0]["texts"][0]["text"].split()[:12])
    print(f"| {name} | {setting} | {' | '.join(cells)} | {frontier} | `{text}` |", flush=True)


def main(picture):
    lab, figure = Lab(), Figure((11, 5.6), layout="constrained")
    print(f"| Reward | Settings | {' | '.join(COLUMNS)} | Share of the frontier's gain | A sample's start |")
    print("| --- | --- |" + " ---: |" * (len(COLUMNS) + 1) + " --- |")
    print_row("", "the prior", [lab.measure("wikitext2")])
    for axes, (name, (reward, updates, ours, shown)) in zip(
        figure.subplots(2, 3).flat, EXPERIMENTS.items(), strict=True
    ):
        axes.set(title=name, xlabel="update of 5 episodes", ylabel=shown)
        for colour, (setting, discount_steps) in enumerate({"as printed": True, "without γᵗ": False}.items()):
            runs = [papers_run(lab, reward, updates, discount_steps, seed) for seed in range(SEEDS)]
            curves = np.array([[each[shown] for each in run] for run in runs]).T
            axes.plot(2 * np.arange(len(curves)), curves, f"C{colour}", alpha=0.25, linewidth=0.8)
            axes.plot(2 * np.arange(len(curves)), np.median(curves, 1), f"C{colour}", label=f"the paper's, {setting}")
            print_row(name, setting, [run[-1] for run in runs])

        recipe = Recipe(**Design(reward=ours, beta=lab.preview(ours).beta).recipe())
        trained = lab.measure(Trainer(*trainer_parts(recipe)).learn(recipe.updates).policy, ours, samples=500)
        best = lab.preview(ours, kl=trained["kl"])
        share = (trained["reward"] - best.before["reward"]) / (best.after["reward"] - best.before["reward"])
        print_row(name, "textgym's", [trained], f"{share:.0%}")
        axes.axhline(trained[shown], color="C2", linestyle="--", label="textgym's, after 400 updates of 64")
        axes.axhline(best.after[shown], color="0.4", linestyle=":", label="the best policy at that KL")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
