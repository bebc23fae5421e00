"""What others' agents use: fluency, the KL penalty, the top-k wrapper, TRL's rewards, and missing extras."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import SENTENCES, say

import textgym
from textgym import InputError
from textgym.agents import load_policy
from textgym.agents.policies.padded import Padded
from textgym.integrations import Encoder, KLPenalty, TopK, VectorTopK, trl_reward


@pytest.fixture(scope="module")
def prior():
    return load_policy("wikitext2")


@torch.no_grad()
def log_probs(prior, observations, actions):
    """By teacher forcing on each row's whole prefix."""
    prompts = Padded.from_numpy(observations["prompt"], observations["prompt_length"], "cpu")
    lengths = observations["prefix_length"][:, 0]
    texts = [
        [*prefix[:length], action]
        for prefix, length, action in zip(observations["prefix"], lengths, actions, strict=True)
    ]
    return prior.log_probs(prompts, Padded.of(texts, "cpu"))[np.arange(len(texts)), lengths].numpy()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_fluency_with_entropy_is_the_kl_penalty(prior, mode):
    envs, random = gym.make_vec(SENTENCES, 5, autoreset_mode=mode, reward="fluency"), np.random.default_rng(0)
    observations, penalty = envs.reset(seed=0)[0], KLPenalty(envs, cost=0.5)
    for _ in range(30):
        actions, own = random.choice([0, 1, 2, 3, 7, prior.vocab.eos_id, 5000, 20_000], 5), -random.random(5)
        expected, penalties = log_probs(prior, observations, actions), penalty(observations, actions, own)
        envs.unwrapped.gains([3, 9000])
        observations, rewards, _, _, info = envs.step(actions)
        assert rewards == pytest.approx(expected * info["_rewards"], abs=1e-3)
        assert penalties == pytest.approx(0.5 * (expected - own) * info["_rewards"], abs=1e-3)


def test_fluency_scores_texts_as_the_env_does_and_charges_for_unknown_words():
    rewards, _ = say(gym.make(SENTENCES, reward="fluency"), "was a <unk> .", prompt="The film")
    known, unknown = textgym.score("fluency", ["was a <unk> .", "was a zorbly ."], prompts=["The film"] * 2)
    assert (known, unknown) == pytest.approx((rewards.sum(), rewards.sum() - np.log(33_278)), abs=1e-3)


def test_top_k_offers_the_priors_likeliest_words(prior):
    env = TopK(gym.make(SENTENCES, banned=["<unk>"]), k=5)
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True)
    observation, _ = env.reset(options={"prompt": "It is in the United"})
    assert prior.vocab.words[observation["candidates"][0]] == "States"
    assert KLPenalty(env, cost=1)(observation, 2, 0.0) == pytest.approx(observation["log_probs"][2], abs=1e-4)
    assert env.step(0)[0]["prefix"][0] == observation["candidates"][0]
    with pytest.raises(InputError, match="from 0 to 4"):
        env.step(5)

    envs = VectorTopK(gym.make_vec(SENTENCES, 3, autoreset_mode="SameStep", max_length=4), k=5)
    observations, _ = envs.reset(seed=0)
    for step in range(9):
        assert observations in envs.observation_space
        chosen = log_probs(prior, observations, observations["candidates"][:, step % 5])
        assert observations["log_probs"][:, step % 5] == pytest.approx(chosen, abs=1e-3)
        observations = envs.step(np.full(3, step % 5))[0]


def test_a_wrappers_bans_leave_the_callers_prior_alone():
    own = load_policy("wikitext2").requires_grad_(False)
    TopK(gym.make(SENTENCES, banned=["the"]), prior=own)
    assert own.generate("He went to", temperature=0)[0].startswith("the")


def test_a_table_of_values_learns_over_the_top_k():
    env, random, values = (
        TopK(gym.make(SENTENCES, reward="sentiment", max_length=2), k=24),
        np.random.default_rng(0),
        {},
    )
    for _ in range(150):
        observation, _ = env.reset(options={"prompt": "It was a"})
        first = random.integers(24)
        values[first] = env.step(first)[1] + env.step(0)[1]
    assert (
        textgym.score("sentiment", [env.unwrapped.vocab.words[observation["candidates"][max(values, key=values.get)]]])[
            0
        ]
        > 0.3
    )


def test_the_encoder_takes_any_leading_axes_and_ignores_padding(env_id):
    env = gym.make(env_id)
    encoder, first, second = Encoder(env.observation_space, 8), env.reset(seed=0)[0], env.reset(seed=1)[0]
    both = encoder({key: np.stack([first[key], second[key]])[None] for key in first})
    assert torch.allclose(both[0], torch.stack([encoder(first), encoder(second)]), atol=1e-5)
    assert not torch.allclose(*both[0])


def test_trl_rewards_are_the_envs_returns():
    reward = [
        "validity",
        "bleu",
        {"name": "repetition", "form": "unique_ratio", "pay": "each_step"},
        {"name": "long", "pay": "shaping"},
    ]
    expected = say(gym.make(SENTENCES, reward=reward), "was a a hit , too .", references="was a hit.")[0].sum()
    function = trl_reward(reward)
    assert function(["It", "It"], [" was a a hit, too.", ""], references=["was a hit.", ["a", "b"]]) == pytest.approx(
        [expected, 0]
    )
    chat = [[{"role": "user", "content": "Hi,  you"}]], [[{"role": "assistant", "content": "a,\nb"}]]
    assert trl_reward(lambda said: (said.prompt, said.text, said.words) == ("Hi,  you", "a,\nb", ["a", ",", "b"]))(
        *chat
    ) == [1]
    with pytest.raises(InputError, match="no column 'references'"):
        function(*chat)
    with pytest.raises(InputError, match="corpus="):
        trl_reward("cider")
    corpus = ["a man rides a horse", "two dogs play in snow", "a cat sits on grass"]
    assert trl_reward("cider", corpus=corpus)([""], ["a man rides a bike"], references=corpus[:1]) == [
        pytest.approx(6.5864, abs=1e-4)
    ]


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys("stable_baselines3 transformers tokenizers peft trl fastapi plotly uvicorn".split()))
import importlib, textgym, textgym.integrations
from textgym.agents import Reinforce, load_policy
from textgym.cli.lab import lab
Reinforce("textgym/SentenceCompletion-v0", reward="fluency", batch_size=2).learn(1)
for call in (lambda: importlib.import_module("textgym.integrations.sb3"), lambda: load_policy("hf:gpt2"),
             lambda: textgym.score("classifier", ["a"]), lab):
    try:
        call()
    except (textgym.InputError, ImportError) as error:
        print(str(error).split(": ")[-1])
"""


def test_the_core_needs_no_extra_and_each_gives_its_install_line():
    lines = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS], text=True).splitlines()
    assert lines == [f"pip install 'textgym[{extra}]'" for extra in ("sb3", "hf", "hf", "lab")]
