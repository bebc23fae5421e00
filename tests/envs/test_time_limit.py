"""Gymnasium's `max_episode_steps`, and its specs."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from helpers import say

import textgym
from textgym.agents import Reinforce
from textgym.rewards import Length

POSITIVE = "textgym/PositiveSentence-v0"
WORDS = ["a", "great", "success"]
REWARD = [{"name": "sentiment", "pay": pay} for pay in ("final", "dense", "shaping", "each_step")]


@pytest.fixture(params=["gym", "textgym"])
def limited_id(request):
    if request.param == "gym":
        spec = gym.spec(POSITIVE)
        points = {"entry_point": spec.entry_point, "vector_entry_point": spec.vector_entry_point}
        gym.register("test/Limited-v0", **points, kwargs=spec.kwargs, max_episode_steps=3)
    else:
        textgym.register("test/Limited-v0", POSITIVE, max_episode_steps=3)
    yield "test/Limited-v0"
    del gym.registry["test/Limited-v0"]


def at_max_length():
    return say(gym.make(POSITIVE, reward=REWARD, max_length=3), WORDS)[0]


def test_the_limit_pays_the_final_reward_once():
    for env in (gym.make(POSITIVE, max_episode_steps=3), gym.wrappers.TimeLimit(gym.make(POSITIVE), 3)):
        for _ in range(2):
            rewards, info = say(env, WORDS)
            assert rewards == pytest.approx([0, 0, textgym.score("sentiment", ["a great success"])[0]])
            assert (info["text"], info["ended_by"]) == ("a great success", "max_length")
    for text in (["a", "success", "."], WORDS):
        both = gym.make(POSITIVE, reward=REWARD, max_length=3, max_episode_steps=3)
        assert say(both, text)[0] == pytest.approx(say(gym.make(POSITIVE, reward=REWARD, max_length=3), text)[0])


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync", "async"])
@pytest.mark.parametrize("autoreset", AutoresetMode)
def test_every_vector_env_ends_at_the_limit(mode, autoreset):
    reset = {"autoreset_mode": autoreset}
    keywords = reset if mode == "vector_entry_point" else {"vector_kwargs": reset}
    envs = gym.make_vec(POSITIVE, 2, mode, reward=REWARD, max_episode_steps=3, **keywords)
    single = gym.make(POSITIVE).unwrapped
    assert envs.single_observation_space == single.observation_space
    envs.reset(seed=0)
    for _ in range(2):
        steps = [envs.step(np.full(2, single.vocab.ids[word])) for word in WORDS]
        assert [step[1][1] for step in steps] == pytest.approx(at_max_length())
        assert [(step[2][1], step[3][1]) for step in steps] == [(False, False), (False, False), (True, True)]
        if autoreset is AutoresetMode.DISABLED:
            envs.reset()
        elif autoreset is AutoresetMode.NEXT_STEP:
            assert not np.any(envs.step(np.zeros(2, int))[1:4])
    envs.close()


def test_a_registered_limit_holds_for_envs_and_agents(limited_id):
    assert say(gym.make(limited_id, reward=REWARD), WORDS)[0] == pytest.approx(at_max_length())
    for agent in (Reinforce(limited_id, batch_size=4), Reinforce(gym.make_vec(limited_id, 4))):
        assert agent.learn(1).history[0]["length"] <= 3
        assert agent.recipe()["env"]["max_length"] == 3


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_a_spec_survives_json(make, tmp_path):
    (tmp_path / "prompts.txt").write_text("The film\n")
    settings = {"data": Path(tmp_path, "prompts.txt"), "max_length": np.int64(5), "stop_words": (".",)}
    settings |= {"autoreset_mode": AutoresetMode.SAME_STEP} if make is gym.make_vec else {}
    env = make(POSITIVE, reward=2 * Length(min=1), max_episode_steps=3, **settings)
    again = make(EnvSpec.from_json(env.spec.to_json()))
    assert again.spec == env.spec
    assert again.unwrapped.config.to_yaml() == env.unwrapped.config.to_yaml()
