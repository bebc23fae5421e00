"""The lab's preview beside policies trained on the same rewards: `python benchmarks/preview.py [NAME]...`."""

import sys

from textgym.agents import Trainer
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.recipes import Recipe, read_recipe
from textgym.lab import Design, Lab

REWARDS = {"the default": None, "short": "short", "long": "long", "sentiment": "sentiment"}
TUNED = "positive-sentence"


def recipe_for(name, lab):
    """What the page's Train button runs; or else the tuned recipe."""
    if name == TUNED:
        return Recipe(**read_recipe(TUNED))
    return Recipe(**Design(reward=REWARDS[name], beta=lab.preview(REWARDS[name]).beta).recipe())


def main(*names):
    lab = Lab()
    print("| Reward | KL | Reward: prior | preview | trained | Length: prior | preview | trained |")
    print("| --- |" + " ---: |" * 7)
    for name in names or [*REWARDS, TUNED]:
        recipe = recipe_for(name, lab)
        policy, reward = Trainer(*trainer_parts(recipe)).learn(recipe.updates).policy, recipe.env.get("reward")
        trained = lab.measure(policy, reward, samples=500)
        preview = lab.preview(reward, kl=trained["kl"])
        rows = preview.before, preview.after, trained
        cells = [f"{row[key]:.{digits}f}" for key, digits in (("reward", 2), ("length", 1)) for row in rows]
        print(f"| {name} | {trained['kl']:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
