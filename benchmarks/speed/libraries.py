"""Pretrained models and other libraries' agents, beside those libraries' own ways."""

from functools import partial

import gymnasium as gym
import texts
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from timing import Case
from trl_peer import trl_step

import textgym
from textgym.agents import Reinforce, load_policy
from textgym.integrations import trl_reward
from textgym.integrations.sb3 import TextVecEnv, from_prior

MODEL, ID = "distilbert/distilgpt2", "textgym/PositiveSentence-v0"
BATCH, GROUP, LENGTH, KL, LR = 32, 4, 24, 0.05, 1e-5


def ppo(is_ours):
    """The stock policy has two layers of the prior's width. A step's time includes its share of the update."""
    if is_ours:
        parts = from_prior(TextVecEnv(ID, 64), kl=0.08)
    else:
        envs = make_vec_env(ID, 64, env_kwargs={"render_mode": None})
        parts = {"policy": "MultiInputPolicy", "env": envs, "policy_kwargs": {"net_arch": [200, 200]}}
    model = PPO(**parts, n_steps=32, batch_size=1024, n_epochs=1, learning_rate=1e-4, seed=0)
    return lambda: model.learn(2048, reset_num_timesteps=False) and 2048


def leave_one_out(precision):
    task = {"max_length": LENGTH, "stop_words": [], "batch_size": BATCH, "samples_per_prompt": GROUP}
    agent = Reinforce(ID, f"hf:{MODEL}", baseline="leave_one_out", kl=KL, lr=LR, clip=1, precision=precision, **task)
    return lambda: agent.learn(1).history[-1]["words"]


def rloo(precision):
    rows = [{"prompt": example.prompt} for example in gym.make(ID).unwrapped.examples]
    sizes = {"batch": BATCH, "group": GROUP, "length": LENGTH}
    return trl_step("RLOO", MODEL, rows, trl_reward("sentiment"), precision, **sizes, kl=KL, lr=LR)


def sampling(is_ours):
    policy = load_policy(f"hf:{MODEL}")
    policy.follow(policy.rules.model_copy(update={"banned": (policy.vocab.words[policy.vocab.eos_id],)}))
    if is_ours:
        return lambda: policy.generate(["The film"] * 16, max_length=LENGTH) and 16 * LENGTH
    ids, settings = torch.tensor([policy.vocab.encode("The film")] * 16), {"do_sample": True, "top_k": 0}
    return lambda: len(policy.model.generate(ids, min_new_tokens=LENGTH, max_new_tokens=LENGTH, **settings)) * LENGTH


def judging(name, words, is_ours):
    hypotheses, groups = texts.examples(640 // words, words, 1)
    if is_ours:
        return lambda: len(textgym.score(name, hypotheses, groups))
    if name == "classifier":
        from transformers import pipeline

        classify = pipeline("text-classification", textgym.rewards.parse_reward(name).terms[0].model)
        return lambda: len(classify(hypotheses, batch_size=32))
    from bert_score import BERTScorer

    scorer = BERTScorer("distilbert/distilbert-base-uncased", num_layers=5)
    return lambda: len(scorer.score(hypotheses, groups)[2])


def cases():
    yield Case("SB3's PPO from the prior", "step", partial(ppo, True), "its stock policy", partial(ppo, False))
    for precision in ("float32", "bfloat16"):
        ours, theirs = partial(leave_one_out, precision), partial(rloo, precision)
        yield Case(f"`transformer`, leave-one-out, `precision={precision}`", "token", ours, "TRL's RLOO", theirs)
    yield Case("`transformer`, sampling", "token", partial(sampling, True), "transformers", partial(sampling, False))
    for name, peer in {"classifier": "transformers", "bertscore": "bert-score"}.items():
        for words in (10, 100):
            ours, theirs = (partial(judging, name, words, is_ours) for is_ours in (True, False))
            yield Case(f"`{name}`, `score`, {words} words", "text", ours, peer, theirs)
