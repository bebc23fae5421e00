"""A run's gain in reward as a share of the most that its KL allows: `python benchmarks/frontier.py RUN [SPLIT]`.

The best policy at a given KL is the prior reweighted by exp(reward / beta), within each prompt.
"""

import json
import subprocess
import sys

import gymnasium as gym
import numpy as np

import textgym
from textgym.agents import load_policy
from textgym.lab.reweighting import reweight_to

PROMPTS, SAMPLES = 100, 2000


def main(run, split="test"):
    command = [sys.executable, "-m", "textgym", "evaluate", run, "--split", split, "--json"]
    trained = json.loads(subprocess.check_output(command))
    env, prior = gym.make("textgym/PositiveSentence-v0", split=split).unwrapped, load_policy("wikitext2")
    prompts = [env.examples[index].prompt for index in range(PROMPTS)]
    pools = (prior.generate([prompt] * SAMPLES, seed=seed) for seed, prompt in enumerate(prompts))
    rewards = np.array([textgym.score(env.reward, texts) for texts in pools])

    def best_at(kl):
        return reweight_to(rewards, kl).reward

    start, best = rewards.mean(), best_at(trained["kl"])
    print(f"prior {start:.3f}; frontier at 1, 2 and 3 nats: {', '.join(f'{best_at(kl):.3f}' for kl in (1, 2, 3))}")
    print(f"trained {trained['reward']:.3f} at {trained['kl']:.2f} nats, where the frontier is {best:.3f}")
    print(f"share of the possible gain: {(trained['reward'] - start) / (best - start):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
