"""Tabular Q-learning with nothing but the Gymnasium API: learn to say up to three words backwards."""

from collections import defaultdict

import gymnasium as gym
import numpy as np

env = gym.make("textgym:textgym/Reverse-v0", vocab_size=6, max_prompt_length=3, max_length=4)
values = defaultdict(lambda: np.zeros(env.action_space.n))
random = np.random.default_rng(0)


def play(exploration, rate):
    """One episode's return, with a share `exploration` of random actions."""
    observation, _ = env.reset()
    total, ended = 0.0, False
    while not ended:
        here = values[state_of(observation)]
        action = random.integers(len(here)) if random.random() < exploration else here.argmax()
        observation, reward, ended, _, _ = env.step(action)
        here[action] += rate * (reward + (0 if ended else values[state_of(observation)].max()) - here[action])
        total += reward
    return total


def state_of(observation):
    return observation["prompt"].tobytes(), observation["prefix"].tobytes()


env.reset(seed=0)
print(f"untrained: {np.mean([play(exploration=1, rate=0) for _ in range(500)]):.2f}")
for _ in range(20_000):
    play(exploration=0.4, rate=1)
print(f"trained: {np.mean([play(exploration=0, rate=0) for _ in range(500)]):.2f}")
