"""Env steps beside Gymnasium's CartPole, resets included; and the time to a first step."""

import os
import subprocess
import sys
import tempfile
import time

import gymnasium as gym
import numpy as np
from timing import print_header, print_row, seconds_each

from textgym.agents import load_policy

ENV = "textgym/SentenceCompletion-v0"
FIRST_STEP = f"import gymnasium as gym, textgym; env = gym.make({ENV!r}); env.reset(seed=0); env.step(0)"


def single_steps(env_id, actions):
    env, actions = gym.make(env_id), actions.tolist()
    env.reset(seed=0)

    def run():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return run


def vector_steps(env_id, actions):
    envs = gym.make_vec(env_id, actions.shape[1])
    envs.reset(seed=0)

    def run():
        for row in actions:
            envs.step(row)
        return actions.size

    return run


def first_step(**variables):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_STEP], env=os.environ | variables, check=True)
    return time.perf_counter() - started


def main():
    random, prior = np.random.default_rng(0), load_policy("wikitext2")
    said = np.array(prior.vocab.encode(" ".join(prior.generate(["The"] * 2000, seed=0))))
    print_header("µs a step")
    for rows in (1, 16, 256, 4096):
        shape = (20_000,) if rows == 1 else (min(2000, 1_000_000 // rows), rows)
        steps = single_steps if rows == 1 else vector_steps
        rivals = steps(ENV, random.choice(said, shape)), steps("CartPole-v1", random.integers(2, size=shape))
        print_row("`gym.make`" if rows == 1 else f"`make_vec`, {rows:,} envs", "CartPole-v1", *seconds_each(*rivals))
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (first_step(NUMBA_CACHE_DIR=cache) for _ in range(2))
    print(f"\nA new process takes its first step after {warm:.2f} s, or {cold:.1f} s with numba's cache empty.")


if __name__ == "__main__":
    main()
