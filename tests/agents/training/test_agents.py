"""Estimators against the exact gradient, and agents that learn."""

import itertools
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import SENTENCES, collect

from textgym import InputError, score
from textgym.agents import GRPO, PPO, LstmConfig, LstmPolicy, MaximumLikelihood, Reinforce, SelfCritical, load_policy
from textgym.agents.generation.episodes import play
from textgym.agents.generation.sampling import greedy
from textgym.agents.objectives.ppo import clipped_loss
from textgym.agents.policies.padded import Padded
from textgym.agents.training.returns import group_advantages, lambda_returns, rewards_to_go
from textgym.text.vocabulary import Vocabulary

VOCAB = Vocabulary(["a", "<eos>", "<unk>"])
REWARD = [{"name": "repetition"}, {"name": "rouge1", "weight": 3}]
TINY = {"data": [{"prompt": "a", "references": "a a"}], "vocabulary": VOCAB, "max_length": 2, "reward": REWARD}
EPISODES = [[1], *([first, second] for first in (0, 2) for second in range(3))]
SMALL_REVERSE = {"vocab_size": 6, "max_prompt_length": 3, "max_length": 4, "width": 32, "layers": 1}


def tiny_policy(seed):
    torch.manual_seed(seed)
    policy = LstmPolicy(LstmConfig(width=4, layers=1, cutoffs=[2], dropout=0.5), VOCAB)
    with torch.no_grad():
        for weight in policy.parameters():
            weight.normal_(std=0.7)
    return policy


def padded(sequences):
    return Padded.of(sequences, torch.device("cpu"))


def flat_gradient(value, policy):
    parts = torch.autograd.grad(value, list(policy.parameters()), allow_unused=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def scripted(episodes):
    """A chooser that says these actions, in the rows still playing."""
    return lambda _, rows, step: torch.tensor([episodes[row][step] for row in rows])


@pytest.mark.parametrize(
    ("agent_class", "settings"),
    [
        *((Reinforce, {"baseline": baseline}) for baseline in ("none", "mean", "leave_one_out", "value")),
        (Reinforce, {"baseline": "mean", "discount": 0.5, "kl": 0, "entropy": 0}),
        (SelfCritical, {}),
        (SelfCritical, {"centred": True}),
    ],
    ids=str,
)
def test_each_estimators_mean_is_the_exact_gradient(agent_class, settings):
    """Every batch of two episodes is weighted by its probability, so the mean is exact and not sampled."""
    policy, settings = tiny_policy(0), {"kl": 0.3, "entropy": 0.2, **settings}
    agent = agent_class(SENTENCES, policy, num_envs=2, samples_per_prompt=2, device="cpu", **TINY, **settings)
    agent.task.prior = prior = tiny_policy(1)
    said = padded([[0]] * len(EPISODES)), padded(EPISODES)
    log_probs, prior_log_probs = policy.log_probs(*said).sum(1), prior.log_probs(*said).sum(1)
    assert log_probs.exp().sum().item() == pytest.approx(1)

    returns = []
    for episode in EPISODES:
        text, last = VOCAB.decode(episode), settings.get("discount", 1) ** (len(episode) - 1)
        returns.append(last * score(REWARD, [text], ["a a"])[0])  # nothing is paid before the last step
    values = torch.tensor(returns) - settings["kl"] * (log_probs - prior_log_probs) - settings["entropy"] * log_probs
    exact = flat_gradient(-(log_probs.exp() * values).sum(), policy)

    mean = torch.zeros_like(exact)
    for pair in itertools.product(range(len(EPISODES)), repeat=2):

        def playing(envs, policy, examples, choose, pair=pair):
            return play(envs, policy, examples, choose if choose is greedy else scripted([EPISODES[at] for at in pair]))

        with mock.patch("textgym.agents.training.env_task.play", playing):
            loss = agent.objectives[0].loss(collect(agent, "samples", "greedy"), agent.heads[0])
        mean += log_probs[list(pair)].sum().exp().detach() * flat_gradient(loss, policy)
    assert exact.norm() > 0.1
    torch.testing.assert_close(mean, exact, atol=1e-5, rtol=1e-4)


def test_the_distributions_kept_from_sampling_give_the_gradient_of_scoring_afresh():
    agent = Reinforce(SENTENCES, num_envs=8, device="cpu")
    for update in range(2):
        batch = collect(agent, "samples", update=update).samples
        afresh = agent.policy.log_probs(batch.prompts, batch.completions)
        torch.testing.assert_close(batch.log_probs, afresh, atol=1e-4, rtol=0)
        weights = torch.randn(afresh.shape)
        gradients = [flat_gradient((each * weights).sum(), agent.policy) for each in (batch.log_probs, afresh)]
        assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[1].norm()


def test_the_clipped_loss_pushes_a_probability_only_so_far():
    log_probs = torch.tensor([[1.5, 1.1, 0.5, 1.5, 0.5, 1.0]]).log().requires_grad_()
    advantages, mask = torch.tensor([[2.0, 2, 2, -2, -2, 9]]), torch.tensor([[1, 1, 1, 1, 1, 0]])
    (loss := clipped_loss(log_probs, torch.zeros(1, 6), advantages, mask, 0.2)).backward()
    assert loss.item() == pytest.approx(-2 * (1.2 + 1.1 + 0.5 - 1.5 - 0.8))
    assert log_probs.grad[0].tolist() == pytest.approx([0, -2.2, -1, 3, 0, 0])
    scaled = group_advantages(torch.tensor([1.0, 2, 3, 5, 5, 5]), 3, scaled=True)
    assert scaled.tolist() == pytest.approx([-1, 0, 1, 0, 0, 0], abs=1e-3)


def test_later_passes_compare_new_probabilities_with_those_of_sampling():
    agent = PPO("textgym/Reverse-v0", {"name": "seq2seq", "width": 8}, passes=3, lr=0.01, batch_size=4)
    with mock.patch("textgym.agents.objectives.ppo.clipped_loss", wraps=clipped_loss) as loss:
        agent.learn(1)
    (first, *kept), *later = (call.args[:3] for call in loss.call_args_list)
    assert torch.equal(first, kept[0])
    assert [(new.equal(first), *map(torch.equal, same, kept, strict=True)) for new, *same in later] == [
        (False, True, True)
    ] * 2


def test_returns():
    rewards = torch.tensor([[1.0, 2, 4, 0]])
    assert rewards_to_go(rewards, 1).tolist() == [[7, 6, 4, 0]]
    assert rewards_to_go(rewards, 0.5).tolist() == [[3, 4, 4, 0]]
    values = torch.tensor([[10.0, 20, 40, 0]])
    assert lambda_returns(rewards, values, 0.5, 1).tolist() == [[3, 4, 4, 0]]
    assert lambda_returns(rewards, values, 0.5, 0).tolist() == [[1 + 10, 2 + 20, 4, 0]]
    assert lambda_returns(rewards, values, 1, 0.5).tolist() == [[1 + (20 + 24) / 2, 2 + (40 + 4) / 2, 4, 0]]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_exactly_the_actions_taken_carry_loss_in_any_autoreset_mode(mode):
    policy, envs = load_policy("wikitext2"), gym.make_vec(SENTENCES, 2, reward="validity", autoreset_mode=mode)
    actions = [policy.vocab.encode("<unk> @-@ <eos>"), policy.vocab.encode(".")]
    episodes = play(envs, policy, np.array([0, 1]), scripted(actions))
    assert episodes.completions.tolist() == actions
    assert episodes.completions.mask.tolist() == [[True, True, True], [True, False, False]]
    assert episodes.rewards.tolist() == [[-1, -1, 0], [0, 0, 0]]
    assert (episodes.terms["validity"].tolist(), episodes.texts) == ([-2, 0], ["<unk> @-@", "."])


@pytest.mark.parametrize(
    ("agent_class", "settings"),
    [
        *((Reinforce, {"baseline": name}) for name in ("none", "mean", "leave_one_out", "value")),
        (SelfCritical, {}),
        (PPO, {"kl": 0}),
        (GRPO, {}),
    ],
    ids=str,
)
def test_agents_learn_to_copy_a_word(agent_class, settings):
    copying = SMALL_REVERSE | {"max_prompt_length": 1, "max_length": 1}
    history = agent_class("textgym/Reverse-v0", lr=0.01, entropy=0.2, **copying, **settings).learn(200).history
    assert history[0]["reward"] < 0.4  # a policy that ignores the prompt earns 0.25
    assert np.mean([metrics["reward"] for metrics in history[-10:]]) > 0.85


def test_likelihood_learns_to_reverse():
    agent = MaximumLikelihood("textgym/Reverse-v0", lr=0.02, **SMALL_REVERSE).learn(250)
    examples = list(agent.task.env.examples)
    assert agent.policy.generate([each.prompt for each in examples], beam=2) == [
        each.references[0] for each in examples
    ]


def test_the_prior_starts_at_no_kl_and_keeps_bans():
    agent = Reinforce(SENTENCES, banned=["<unk>", "the"], num_envs=16).learn(2)
    assert agent.history[0]["kl"] == pytest.approx(0, abs=1e-4)
    assert not {"<unk>", "the"} & set(" ".join(agent.policy.generate(["It"] * 50, seed=0)).split())


def test_the_kl_is_steered_to_its_target_and_entropy_is_kept():
    def last(key, **settings):
        agent = Reinforce(SENTENCES, tiny_policy(0), lr=0.02, **TINY, **settings).learn(300)
        return np.mean([metrics[key] for metrics in agent.history[-50:] if key in metrics])

    assert last("kl", kl=1, target_kl=0.3) == pytest.approx(0.3, abs=0.08)
    assert last("kl", kl=0) > 0.8
    assert last("entropy", kl=0, entropy=2) > last("entropy", kl=0) + 0.3


def test_training_is_seeded_and_leaves_torchs_random_state_alone():
    state = torch.get_rng_state()
    runs = [Reinforce("textgym/Reverse-v0", seed=seed, **SMALL_REVERSE).learn(3).history[-1] for seed in (0, 0, 1)]
    assert runs[0]["loss/reinforce"] == runs[1]["loss/reinforce"] != runs[2]["loss/reinforce"]
    assert torch.equal(state, torch.get_rng_state())


def test_bfloat16_trains():
    agent = Reinforce("textgym/Reverse-v0", precision="bfloat16", lr=0.01, **SMALL_REVERSE).learn(40)
    assert agent.history[-1]["reward"] > agent.history[0]["reward"] + 0.1


def test_an_agent_takes_a_wrapped_vector_env_and_saves(tmp_path):
    envs = gym.wrappers.vector.TransformReward(gym.make_vec(SENTENCES, 8, reward=lambda _: 1), lambda paid: 2 * paid)
    agent = Reinforce(envs, load_policy("wikitext2")).learn(1)
    assert agent.history[0]["reward"] == 2
    agent.save(tmp_path / "run")
    agent.learn(1).save(tmp_path / "run")
    assert load_policy(tmp_path / "run").generate(["It"], seed=0) == agent.policy.generate(["It"], seed=0)
    with pytest.raises(InputError, match="already exists"):
        Reinforce(envs).save(tmp_path / "run")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Reinforce(SENTENCES, reward={"name": "long", "pay": "shaping", "gamma": 0.9}), "gamma=0.9"),
        (lambda: Reinforce(SENTENCES, discont=0.9), "Did you mean 'discount'"),
        (lambda: Reinforce(SENTENCES, baseline="leave_one_out", num_envs=6), "divide"),
        (lambda: Reinforce(SENTENCES, kl=0, target_kl=1), "kl=0"),
        (lambda: Reinforce(SENTENCES, device="cuda:99"), "has no 'cuda:99'"),
        (lambda: Reinforce(SENTENCES, updates=3), "agent.learn"),
        (lambda: Reinforce("textgym/SentenceCompletoin-v0"), "Did you mean"),
        (lambda: Reinforce(gym.make(SENTENCES)), "make_vec"),
        (lambda: Reinforce(gym.make_vec(SENTENCES, 2), max_length=3), "set by the vector env"),
        (lambda: Reinforce(gym.make_vec("textgym/Reverse-v0", 2), "wikitext2"), "33,278 words"),
        (lambda: MaximumLikelihood(SENTENCES), "needs references"),
    ],
)
def test_bad_setups_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
