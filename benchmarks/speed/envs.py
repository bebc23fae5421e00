"""Each env id through each interface, beside the plain Python env that one would write, and beside CartPole."""

import functools
import re
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import peers
import texts
from stable_baselines3.common.vec_env import DummyVecEnv
from timing import Case

from textgym.integrations.sb3 import TextVecEnv
from textgym.registration import built_in_configs

SENTENCES, A_TENTH = "textgym/SentenceCompletion-v0", "a tenth"
SCRATCH = tempfile.TemporaryDirectory()
_EXAMPLES = 500  # that the plain env plays


class PlainEnv(gym.Env):
    """The same observations, with the text so far given to the fastest tool for each of the reward's terms."""

    def __init__(self, like):
        self.like, (self.examples, self.scorers) = like, _plain_parts(like)
        self.observation_space, self.action_space = like.observation_space, like.action_space
        self.endings = set(like.vocab.endings(like.config.stop_words))
        self.features = like.reset()[0].get("features")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prompt, self.references, self.sentences = self.examples[self.np_random.integers(len(self.examples))]
        self.actions, self.scores = [], dict.fromkeys(self.scorers, 0)
        return self.observe(), {}

    def step(self, action):
        self.actions.append(action)
        ended, words = action in self.endings or len(self.actions) == self.like.config.max_length, self.like.vocab.words
        if self.like.config.sentences:
            text = " ".join(self.sentences[each % len(self.sentences)] for each in self.actions)
        else:
            text = " ".join(words[each] for each in self.actions)
        rewards = {}
        for term, scorer in self.scorers.items():
            if ended or term.pay == "dense":
                score = term.weight * max(scorer([text], [self.references]))
                rewards[term.name], self.scores[term] = score - self.scores[term], score
        return self.observe(), sum(rewards.values()), ended, False, {"rewards": rewards}

    def observe(self):
        observation = {} if self.features is None else {"features": self.features}
        for name, ids in (("prompt", self.prompt), ("prefix", self.actions)):
            observation[name] = np.full(self.observation_space[name].shape, self.like.vocab.pad_id, np.int32)
            observation[name][: len(ids)], observation[f"{name}_length"] = ids, np.array([len(ids)], np.int32)
        return observation


@functools.cache
def _plain_parts(like):
    examples = [like.examples[index] for index in range(_EXAMPLES)]
    scorers = {term: peers.peer(term.name, [each.references for each in examples]) for term in like.reward}
    encode, width = like.prompt_vocab.encode, like.config.max_prompt_length
    return [(encode(prompt)[:width], group, re.split(r"(?<=\.) ", prompt)) for prompt, group in examples], scorers


def settings_of(env_id):
    """Captioning has random features of the usual shape, since a step never looks at them."""
    if "Captioning" not in env_id:
        return {}
    names, path = [f"{number}.jpg" for number in range(_EXAMPLES)], Path(SCRATCH.name, "features.npz")
    if not path.exists():
        np.savez(path, **{name: np.random.default_rng(0).random((17, 384), np.float32) for name in names})
    groups = texts.examples(_EXAMPLES, 11, 5)[1]
    return {
        "data": [{"prompt": name, "references": group} for name, group in zip(names, groups, strict=True)],
        "features": path,
    }


def actions_in(env, shape):
    """Words as common as in text, with an ending once in 20."""
    random, vocab = np.random.default_rng(0), env.vocab
    ranks = (len(vocab) ** random.random(shape)).astype(int) - 1
    ranks[np.isin(ranks, vocab.endings(env.config.stop_words))] = len(vocab) - 1
    return np.where(random.random(shape) < 0.05, vocab.eos_id, ranks)


def stepping(env_id, interface, rows, kind="ours"):
    like = gym.make(env_id, **settings_of(env_id)).unwrapped
    shape = max(40, 2000 // rows), rows
    actions = np.random.default_rng(0).integers(2, size=shape) if kind == "CartPole" else actions_in(like, shape)
    keywords = {} if kind == "CartPole" else settings_of(env_id)
    env_id, plain = "CartPole-v1" if kind == "CartPole" else env_id, [partial(PlainEnv, like)] * rows
    if interface == "gym.make":
        return _single_steps(
            PlainEnv(like) if kind == "plain" else gym.make(env_id, **keywords), actions[:, 0].tolist()
        )
    if interface == "TextVecEnv":
        envs = DummyVecEnv(plain) if kind == "plain" else TextVecEnv(env_id, rows, **keywords)
    else:
        envs = gym.vector.SyncVectorEnv(plain) if kind == "plain" else gym.make_vec(env_id, rows, **keywords)
    envs.reset()
    if kind == "plain":
        actions = actions[: max(20, 2000 // rows)]

    def run():
        for row in actions:
            envs.step(row)
        return actions.size

    return run


def _single_steps(env, actions):
    env.reset(seed=0)

    def run():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return run


def whole(make):
    """The same work, counted as one unit."""
    work = make()
    return lambda: work() and 1


def cases():
    of_words = [env_id for env_id, path in built_in_configs().items() if "hf:" not in path.read_text()]
    ways = [(env_id, *way) for env_id in of_words for way in (("gym.make", 1), ("make_vec", 256))]
    ways += [(SENTENCES, "make_vec", rows) for rows in (1, 16, 4096)] + [
        (SENTENCES, "TextVecEnv", rows) for rows in (1, 64)
    ]
    for env_id, interface, rows in ways:
        work = f"`{env_id.removeprefix('textgym/')}`, `{interface}`" + f" of {rows:,}" * (interface != "gym.make")
        steps = partial(stepping, env_id, interface, rows)
        yield Case(work, "step", steps, "a plain env", partial(steps, "plain"))
        if env_id == SENTENCES and interface != "TextVecEnv":
            yield Case(f"{work}, by a yardstick", "step", steps, "CartPole-v1", partial(steps, "CartPole"))
    for env_id, rows in product((SENTENCES, "textgym/Continuation-v0"), (1000, 10_000, 100_000)):
        large, small = (partial(whole, partial(stepping, env_id, "make_vec", each)) for each in (rows, rows // 10))
        yield Case(f"40 steps of {rows:,} `{env_id.removeprefix('textgym/')}`", "", large, A_TENTH, small)
