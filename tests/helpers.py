import gymnasium as gym
import numpy as np

import textgym  # noqa: F401 (registers the ids)

SENTENCES = "textgym/SentenceCompletion-v0"


def word_env(reward, words, data=None, max_length=50, **settings):
    """An env whose vocabulary is exactly these words."""
    data = data or [{"prompt": "", "references": "unused"}]
    settings = {"stop_words": [], "vocabulary": list(words), **settings}
    return gym.make(SENTENCES, reward=reward, data=data, max_length=max_length, **settings)


def say(env, text, **options):
    """Start an episode and say the words; give each step's reward, and the last info."""
    _, info = env.reset(seed=0, options=options)
    rewards = []
    for word in text.split() if isinstance(text, str) else text:
        _, reward, _, _, info = env.step(env.unwrapped.vocab.ids[word])
        rewards.append(reward)
    return np.array(rewards), info


def collect(trainer, *needs, update=0):
    """A rollout with these parts."""
    return trainer.task.collect(trainer.policy, set(needs), update, 0, trainer.kl_controller.cost)


def loss_of(objective, rollout, head=None):
    rollout.prepared[objective.name] = objective.prepare(rollout, head)
    return objective.loss(rollout, head)
