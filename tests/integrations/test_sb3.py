import json
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import need
from helpers import SENTENCES
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env

from textgym import InputError
from textgym.agents import load_policy
from textgym.agents.policies.padded import Prompts
from textgym.integrations import VectorTopK
from textgym.integrations.sb3 import TextVecEnv, WordFeatures, from_prior, save_run, to_policy


def test_every_id_passes_sb3s_checker(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "Your observation features has an unconventional shape")
        check_env(gym.make(env_id))


def test_the_vec_env_equals_sb3s_own_over_single_envs():
    ours, theirs = TextVecEnv(SENTENCES, 3), make_vec_env(SENTENCES, 3, env_kwargs={"render_mode": None})
    ours.seed(4), theirs.seed(4)
    np.testing.assert_equal(ours.reset(), dict(theirs.reset()))
    for actions in np.random.default_rng(0).integers(8, size=(40, 3)):
        (*step, infos), (observations, *rest, their_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(step, [dict(observations), *rest])
        for info, other in zip(infos, their_infos, strict=True):
            np.testing.assert_equal(info.get("terminal_observation"), other.get("terminal_observation"))
            assert info.get("text") == other.get("text")
            if "episode" in other:
                assert [info["episode"][key] for key in "rl"] == pytest.approx([other["episode"][key] for key in "rl"])


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, MaskablePPO, RecurrentPPO])
def test_stock_algorithms_run_on_the_env_unchanged(algorithm):
    policy = "MultiInputLstmPolicy" if algorithm is RecurrentPPO else "MultiInputPolicy"
    sizes = {DQN: {"buffer_size": 20, "learning_starts": 4}, A2C: {}}.get(
        algorithm, {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
    )
    env = gym.make(SENTENCES)
    model = algorithm(policy, env, **sizes).learn(8)
    assert env.step(model.predict(env.reset()[0])[0])[0]["prefix_length"] == 1


def test_masks_and_wrapped_vector_envs_reach_the_algorithms():
    envs = TextVecEnv("textgym/Reverse-v0", 4, banned=["ant", "<eos>"])
    model = MaskablePPO("MultiInputPolicy", envs, n_steps=32).learn(1)
    assert not np.isin(model.rollout_buffer.actions, envs.text_envs.vocab.encode("ant <eos>")).any()
    envs = TextVecEnv(VectorTopK(gym.make_vec(SENTENCES, 4, autoreset_mode="SameStep", max_length=3), k=6))
    model = DQN(
        "MultiInputPolicy",
        envs,
        buffer_size=99,
        learning_starts=8,
        exploration_final_eps=1,
        seed=0,
        policy_kwargs={"features_extractor_class": WordFeatures},
    )
    assert model.learn(40).replay_buffer.actions.max() == 5


@torch.no_grad()
def test_before_any_update_the_policy_is_the_prior():
    prior, envs = load_policy("wikitext2"), TextVecEnv(SENTENCES, 6)
    model = PPO(**from_prior(envs), n_steps=30, batch_size=60, seed=0)
    _, callback = model._setup_learn(180)
    model.collect_rollouts(envs, callback, model.rollout_buffer, 30)
    assert model.rollout_buffer.kl == pytest.approx(0, abs=1e-3)

    batches = list(model.rollout_buffer.get(60))
    assert sorted(torch.cat([batch.old_log_prob for batch in batches]).tolist()) == sorted(
        model.rollout_buffer.log_probs.ravel()
    )
    for batch in batches:
        shuffled = torch.randperm(60)
        for rows in (torch.arange(60), shuffled):
            observations, actions = (
                {key: part[rows] for key, part in batch.observations.items()},
                batch.actions[rows, 0].long(),
            )
            values, log_probs, _ = model.policy.evaluate_actions(observations, actions)
            assert torch.allclose(log_probs, batch.old_log_prob[rows], atol=1e-4)
            assert torch.allclose(values[:, 0], batch.old_values[rows], atol=1e-4)

    row = int(observations["prefix_length"].argmax())
    text = [
        ids
        for key in ("prompt", "prefix")
        for ids in observations[key][row, : observations[f"{key}_length"][row]].tolist()
    ]
    expected = prior.distribution(prior.start(Prompts.of([text], "cpu"))).log_probs()[0].exp()
    assert torch.allclose(model.policy.get_distribution(observations).distribution.probs[row], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "sizes"),
    [(PPO, {"n_steps": 8, "batch_size": 128, "n_epochs": 1}), (A2C, {"n_steps": 8, "learning_rate": 1e-4})],
)
def test_training_learns_is_held_by_kl_and_converts_back(algorithm, sizes, cli, tmp_path):
    def trained(kl):
        envs = TextVecEnv(SENTENCES, 32, reward=lambda said: said.words.count("the"), max_length=4, banned=["of"])
        return algorithm(**from_prior(envs, kl=kl, word_bias_boost=300), seed=0, **sizes).learn(8000)

    free, held = trained(0.01), trained(5)
    assert free.rollout_buffer.kl > 5 * held.rollout_buffer.kl
    save_run(free, "run")
    measured = json.loads(cli("evaluate", "run", "--episodes", 200, "--json", "reward=long").stdout)
    assert measured["kl"] == pytest.approx(free.rollout_buffer.kl, rel=0.5)
    said = " ".join(load_policy("run").generate(["It was"] * 100, seed=0)).split()
    assert (said.count("the") > 100, said.count("of")) == (True, 0)

    free.save("model.zip")
    assert to_policy(algorithm.load("model.zip")).generate("It", seed=0) == to_policy(free).generate("It", seed=0)


def test_the_entropy_coefficient_raises_the_entropy():
    def entropy(coefficient):
        model = PPO(
            **from_prior(TextVecEnv(SENTENCES, 32, reward=[], max_length=2), kl=0),
            n_steps=4,
            batch_size=128,
            n_epochs=1,
            ent_coef=coefficient,
            seed=0,
        )
        return -model.learn(2500).rollout_buffer.log_probs.mean()

    assert entropy(5) > entropy(0) + 0.2


def test_a_prior_of_other_words_is_refused():
    with pytest.raises(InputError, match="vocabulary="):
        from_prior(TextVecEnv("textgym/Reverse-v0", 2))


def test_env_method_resets_the_chosen_rows_as_single_envs():
    envs, single = TextVecEnv("textgym/PositiveSentence-v0", 3), gym.make("textgym/PositiveSentence-v0")
    assert len(envs.env_method("reset")) == 3
    great = np.full(3, single.unwrapped.vocab.ids["great"])
    envs.step(great)
    for keywords in ({"seed": 5}, {"options": {"prompt": "The zyzzyva"}}):
        np.testing.assert_equal(envs.env_method("reset", indices=1, **keywords), [single.reset(**keywords)])
    assert envs.step(great)[0]["prefix_length"].ravel().tolist() == [2, 1, 2]
    assert envs.env_method("unknown_words", "The zyzzyva") == [["zyzzyva"]] * 3


def test_a_time_limit_ends_episodes_and_a_huge_reward_is_named():
    envs = TextVecEnv("textgym/PositiveSentence-v0", 2, max_episode_steps=2)
    model = PPO(**from_prior(envs), n_steps=4, batch_size=8).learn(8)
    assert max(episode["l"] for episode in model.ep_info_buffer) == 2
    envs = TextVecEnv("textgym/PositiveSentence-v0", 2, max_length=1, reward=lambda completion: 1e30)
    envs.reset()
    with pytest.raises(InputError, match="'lambda' paid 1e"):
        envs.step(np.full(2, 5))


def test_the_buffers_advantages_are_sb3s_own():
    envs = TextVecEnv(SENTENCES, 5, max_length=6, reward=["long", "validity"])
    model = PPO(**from_prior(envs) | {"gamma": 0.9}, n_steps=16, batch_size=80, gae_lambda=0.7, seed=0).learn(80)
    buffer, (_, callback) = model.rollout_buffer, model._setup_learn(80, reset_num_timesteps=False)
    model.collect_rollouts(envs, callback, buffer, 16)  # it starts in the middle of episodes
    ours, last_values = (
        buffer.advantages.copy(),
        model.policy.predict_values(model.policy.obs_to_tensor(model._last_obs)[0]),
    )
    RolloutBuffer.compute_returns_and_advantage(buffer, last_values.detach(), model._last_episode_starts)
    assert ours == pytest.approx(buffer.advantages, abs=1e-4)
    assert buffer.kl != 0


@pytest.mark.parametrize("kind", ["llama", "bart"])
def test_a_transformer_is_a_prior_too(kind, tmp_path):
    need("transformers")
    import tiny_models

    name = f"hf:{tiny_models.save(tmp_path / 'model', kind)}"
    envs = TextVecEnv(SENTENCES, 4, vocabulary=name, max_length=5, reward="long", data=[{"prompt": "Say yes:"}])
    model = PPO(**from_prior(envs, name), n_steps=8, batch_size=16, n_epochs=1, seed=0).learn(32)
    assert model.rollout_buffer.kl == pytest.approx(0, abs=1e-3)
    model.save(tmp_path / "ppo")
    texts = to_policy(PPO.load(tmp_path / "ppo")).generate(["Say"] * 3, seed=0)
    assert texts == to_policy(model).generate(["Say"] * 3, seed=0)
