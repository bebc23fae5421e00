"""Every kind of policy, through every decoder and wrapper, under bans and masks."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import need
from helpers import collect

import textgym
from textgym.agents import Reinforce, evaluate_policy, load_policy
from textgym.agents.generation.completing import complete
from textgym.agents.generation.decoding import Decoding
from textgym.agents.generation.episodes import play, reset
from textgym.agents.policies import Padded, Prompts
from textgym.integrations import KLPenalty, TopK, VectorTopK
from textgym.lab import Lab

TEXTS = ["the film was good . it was long .", "no . say no . yes .", "a long film .", "yes , a good one . the end ."]
DATA = [{"prompt": text, "references": " ".join(text.split()[:3])} for text in TEXTS]
SMALL = {"width": 8, "cutoffs": [4, 8]}
OWN = {
    "lstm": ("Translation", SMALL, {"shared_vocabulary": True}),
    "summed": ("Translation", SMALL, {"shared_vocabulary": True}),
    "seq2seq": ("Translation", SMALL, {}),
    "pointer": ("Summarization", SMALL, {}),
    "captioner": ("ImageCaptioning", SMALL, {}),
    "extractor": ("SentenceExtraction", {"width": 8}, {}),
}
PRETRAINED = ["gpt2", "llama", "gemma2", "mamba", "t5", "bart"]  # BART has a forced last token
DECODINGS = [{}, {"temperature": 0}, {"temperature": 1e6}, {"top_k": 500}, {"top_p": 0.9}, {"beam": 3}]
ROWS, LENGTH = 4, 6
pytestmark = pytest.mark.filterwarnings("ignore:In the data")


class Case:
    """A policy with random weights, and an env that bans the action which it likes best."""

    def __init__(self, kind, folder, photos):
        self.settings = {"data": DATA, "max_length": LENGTH, "reward": "long", "held_out": 0}
        if kind in OWN:
            task, shape, settings = OWN[kind]
            self.id = f"textgym/{task}-v0"
            self.settings |= settings | {"min_count": 1} | (photos if kind == "captioner" else {})
            self.policy = Reinforce(self.id, {"name": kind, **shape}, **self.settings).policy
            with torch.no_grad():
                for weight in self.policy.parameters():
                    weight.normal_(std=0.5, generator=torch.manual_seed(weight.numel()))
        else:
            need("transformers")
            import tiny_models

            self.id, self.policy = "textgym/Translation-v0", load_policy(f"hf:{tiny_models.save(folder, kind)}")
        vocab = self.policy.vocab
        self.settings["vocabulary"] = vocab
        taken = play(self.envs(), self.policy, np.arange(ROWS), lambda each, *_: each.sample(torch.manual_seed(0)))
        spelled = [getattr(vocab, "texts", vocab.words)[action].strip() for action in taken.completions.flat]
        words = [word for word in spelled if word.isalpha() or "sentence" in word]
        self.settings["banned"] = sorted(set(words[:2]))
        self.banned = vocab.ids_saying(self.settings["banned"])
        assert self.banned

    def envs(self, rows=ROWS, **settings):
        return gym.make_vec(self.id, rows, **self.settings | settings)

    def weights(self):
        return {name: weight.clone() for name, weight in self.policy.state_dict().items()}


class Alternating(gym.vector.VectorWrapper):
    """Each row may take the end token, and in turn the odd and the even actions."""

    def reset(self, **keywords):
        self.turn = np.arange(self.num_envs)
        return super().reset(**keywords)

    def step(self, actions):
        self.turn = self.turn + 1
        return super().step(actions)

    def action_masks(self):
        ids = np.arange(self.single_action_space.n)
        return (ids % 2 == self.turn[:, None] % 2) | (ids == self.unwrapped.vocab.eos_id)


@pytest.fixture(scope="module", params=[*OWN, *PRETRAINED])
def case(request, tmp_path_factory, photos):
    return Case(request.param, tmp_path_factory.mktemp("model"), photos)


@pytest.mark.parametrize("wrapper", [None, Alternating])
def test_stepped_and_replayed_log_probabilities_agree(case, wrapper):
    envs, stepped = wrapper(case.envs()) if wrapper else case.envs(), torch.zeros(ROWS, LENGTH)

    def choose(distribution, rows, step):
        actions, log_probs = distribution.sample(torch.manual_seed(step)), distribution.log_probs()
        assert log_probs.exp().sum(1) == pytest.approx(torch.ones(len(rows)), abs=1e-4)
        assert (log_probs[:, case.banned] == -torch.inf).all()
        assert log_probs[range(len(rows)), distribution.mode()] == pytest.approx(log_probs.amax(1), abs=1e-5)
        stepped[rows, step] = log_probs[range(len(rows)), actions]
        return actions

    episodes = play(envs, case.policy, np.arange(ROWS), choose)
    replayed = case.policy.log_probs(episodes.prompts, episodes.completions, episodes.constraint)
    torch.testing.assert_close(replayed, stepped[:, : replayed.shape[1]], atol=2e-4, rtol=1e-4)


@torch.no_grad()
def test_a_mask_on_each_row_scales_all_allowed_actions_alike(case):
    prompts = reset(case.envs(), np.zeros(ROWS, int), "cpu").select(torch.zeros(4000, dtype=torch.long))
    distribution = case.policy.distribution(case.policy.start(prompts))
    allowed = torch.arange(len(case.policy.vocab)) % 3 != 2
    expected = distribution.log_probs()[0].masked_fill(~allowed, -torch.inf).softmax(0)
    masked = distribution.masked(allowed.expand(len(prompts), -1))
    torch.testing.assert_close(masked.log_probs()[0].exp(), expected, atol=1e-5, rtol=1e-4)
    drawn = masked.sample(torch.manual_seed(0))
    assert np.bincount(drawn, minlength=len(allowed)) / len(drawn) == pytest.approx(expected.numpy(), abs=0.03)
    torch.testing.assert_close(masked.log_prob(drawn).exp(), expected[drawn], atol=1e-5, rtol=1e-4)


@torch.no_grad()
def test_rows_of_a_state_can_be_selected_and_assigned(case):
    policy, envs, action = case.policy, case.envs(), torch.tensor(case.banned[:1])
    prompts = reset(envs, np.arange(ROWS), "cpu")
    short = Prompts.observed({key: part[2:3] for key, part in envs.reset(options={"examples": 2})[0].items()}, "cpu")
    first = policy.start(prompts)
    state = policy.step(first.select(torch.tensor([3, 0, 0])), action.expand(3))
    state = policy.step(state.assign(torch.tensor([1]), policy.start(short)), action.expand(3))
    texts = Padded.of([[action.item()] * count for count in (3, 2, 3)], "cpu")
    expected = policy.forward(prompts.select(torch.tensor([3, 2, 0])), texts).log_probs()[[2, 4, 7]]
    torch.testing.assert_close(policy.distribution(state).log_probs().exp(), expected.exp(), atol=1e-4, rtol=1e-3)
    again = policy.distribution(policy.step(first, action.expand(ROWS))).log_probs()[2]  # selecting left it whole
    torch.testing.assert_close(again.exp(), expected[1].exp(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("decoding", DECODINGS, ids=str)
def test_banned_words_never_appear_and_evaluation_changes_nothing(case, decoding):
    policy, envs, weights, rules = case.policy, case.envs(), case.weights(), case.policy.rules
    config = envs.config.model_copy(update={"reward": lambda completion: 0})
    prompts = reset(envs, np.arange(ROWS), "cpu")
    completions = complete(policy, prompts, config.rules(), Decoding(**decoding), torch.manual_seed(0))
    assert not set(completions.flat.tolist()) & set(case.banned)
    assert evaluate_policy(policy, config, prior=policy, episodes=8, **decoding).get("kl", 0) == 0
    torch.testing.assert_close(case.weights(), weights, atol=0, rtol=0)
    assert policy.rules == rules


@pytest.mark.parametrize("wrapper", [None, Alternating])
def test_training_starts_at_no_kl_and_keeps_to_the_masks(case, wrapper, tmp_path):
    envs = wrapper(case.envs(8)) if wrapper else case.envs(8)
    agent = Reinforce(envs, case.policy.frozen_copy().requires_grad_(), kl=0.1)
    torch.testing.assert_close(agent.policy.state_dict(), case.weights(), atol=0, rtol=0)
    assert agent.learn(2).history[0]["kl"] == pytest.approx(0, abs=1e-4)
    for row, actions in enumerate(collect(agent, "samples").samples.completions.tolist()):
        assert not set(actions) & set(case.banned)
        for step, action in enumerate(actions if wrapper else ()):
            assert action % 2 == (row + step) % 2 or action == agent.policy.vocab.eos_id

    agent.save(tmp_path / "run")
    saved, prompts = load_policy(tmp_path / "run"), reset(envs, np.arange(8) % ROWS, "cpu")
    assert not set(complete(saved, prompts, saved.rules, Decoding(), torch.manual_seed(0)).flat.tolist()) & {
        *case.banned
    }


@pytest.mark.parametrize("wrapper", [None, Alternating])
def test_top_k_and_the_kl_penalty_follow_episodes_that_restart(case, wrapper):
    policy, weights, inner = case.policy, case.weights(), wrapper(case.envs()) if wrapper else case.envs()
    envs, penalty, random = VectorTopK(inner, 2, policy), KLPenalty(inner, 1, policy), np.random.default_rng(0)
    observation, rules = envs.reset(seed=0)[0], inner.unwrapped.config.rules()
    envs.step(np.zeros(ROWS, int))
    observation = envs.reset(options={"reset_mask": np.arange(ROWS) < 2})[0]
    for _ in range(2 * LENGTH):
        lengths, masks = observation["prefix_length"][:, 0], inner.action_masks() if wrapper else None
        prompts, ranks = Prompts.observed(observation, "cpu"), random.integers(2, size=ROWS) * envs.action_masks()[:, 1]
        texts = Padded.of(
            [[*prefix[:length], 0] for prefix, length in zip(observation["prefix"], lengths, strict=True)], "cpu"
        )
        allowed = policy.constraint(prompts, rules).along(texts)
        with torch.no_grad():
            last = texts.lengths.cumsum(0) - 1
            expected = (
                policy.forward(prompts, texts).select(last).masked(allowed if allowed.dim() == 1 else allowed[last])
            )
            best = expected.masked(None if masks is None else torch.tensor(masks)).log_probs().amax(1)
        assert observation["log_probs"][:, 0] == pytest.approx(best.clamp_min(-100).numpy(), abs=2e-4)
        assert not set(observation["candidates"].ravel()) & set(case.banned)
        words, log_probs = (observation[key][range(ROWS), ranks] for key in ("candidates", "log_probs"))
        plain = {key: part for key, part in observation.items() if key != "candidates"}
        assert penalty(plain, words, log_probs, masks)[log_probs > -80] == pytest.approx(0, abs=2e-4)
        observation = envs.step(ranks)[0]
    torch.testing.assert_close(case.weights(), weights, atol=0, rtol=0)


def test_a_single_envs_top_k_says_the_greedy_text(case):
    env = TopK(gym.make(case.id, **case.settings), 2, case.policy)
    env.reset(options={"examples": 1})
    while not (step := env.step(0))[2]:
        pass
    greedy = play(case.envs(1), case.policy, np.array([1]), lambda distribution, *_: distribution.mode())
    assert [step[4]["text"]] == greedy.texts


def test_the_lab_measures_under_the_envs_bans_and_changes_no_policy():
    policy, lab = load_policy("wikitext2"), Lab(prompts=2, samples=20, banned=["the", "<unk>"])
    weights = {name: weight.clone() for name, weight in policy.state_dict().items()}
    measured = lab.measure(policy, lambda completion: completion.words.count("the"), samples=50)
    assert (measured["reward"], measured["kl"]) == (0, 0)
    torch.testing.assert_close(policy.state_dict(), weights, atol=0, rtol=0)
    assert "the" in " ".join(policy.generate(["It"] * 20, seed=0)).split()


@pytest.mark.parametrize(
    ("masks", "settings", "message"),
    [
        (lambda self: np.zeros((2, 33278), bool), {}, "no action to take"),
        (lambda self: np.ones((2, 5), bool), {}, r"must have the shape \(2, 33278\)"),
        (lambda self: np.ones((2, 33278), bool), {"validate_every": 1}, "Validation makes envs of its own"),
    ],
)
def test_masks_that_cannot_hold_are_refused(masks, settings, message):
    wrapper = type("Masking", (gym.vector.VectorWrapper,), {"action_masks": masks})
    with pytest.raises(textgym.InputError, match=message):
        Reinforce(wrapper(gym.make_vec("textgym/SentenceCompletion-v0", 2)), **settings).learn(1)
