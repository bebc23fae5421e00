"""The LSTM policy's fast paths against plain torch, and decoding against enumeration."""

import itertools

import numpy as np
import pytest
import torch
from helpers import collect
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from textgym import InputError
from textgym.agents import LstmConfig, LstmPolicy, Reinforce, load_policy
from textgym.agents.generation.decoding import Decoding
from textgym.agents.generation.sampling import reshaped
from textgym.agents.policies.distributions import draw
from textgym.agents.policies.layers.linear import chosen_log_probs
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.training.config import TrainingConfig
from textgym.agents.training.text_task import TextTask
from textgym.data.streams import TextConfig
from textgym.storage.saved_policies import policy_path
from textgym.text.rules import CompletionRules
from textgym.text.vocabulary import Vocabulary

VOCAB = Vocabulary(["<eos>", *"abcdefg"])
PROMPTS, COMPLETIONS = [[], [1, 8, 3], [5]], [[2, 7, 0], [0], [*range(1, 9)] * 4]


def padded(sequences):
    return Padded.of(sequences, torch.device("cpu"))


@pytest.fixture(params=[(), (3, 6)], ids=["full", "adaptive"])
def policy(request):
    torch.manual_seed(0)
    policy = LstmPolicy(LstmConfig(width=8, cutoffs=request.param, dropout=0.5), VOCAB)
    with torch.no_grad():
        for weight in policy.parameters():
            weight.normal_(std=0.8)
    return policy


def plain_log_probs(policy, prompt, completion):
    """One example, by the textbook's formulas and autograd."""
    layer = policy.words
    tails = list(zip(layer.tables[1:], layer.biases[1:], layer.projections, strict=True))
    table = torch.cat([layer.tables[0][: layer.head_size], *(table @ wide for table, _, wide in tails)])
    hidden = table[[VOCAB.eos_id, *prompt, *completion[:-1]]]
    for lstm in policy.layers:
        hidden, _ = lstm(hidden)
    hidden = hidden[len(prompt) :]
    head = functional.linear(hidden, layer.tables[0], layer.biases[0]).log_softmax(1)
    parts = [head[:, : layer.head_size]]
    for gate, (table, bias, wide) in enumerate(tails, layer.head_size):
        parts.append(head[:, [gate]] + (hidden @ wide.T @ table.T + bias).log_softmax(1))
    return torch.cat(parts, 1)[range(len(completion)), completion]


def test_log_probs_and_gradients_equal_plain_autograds(policy):
    ours = policy.log_probs(padded(PROMPTS), padded(COMPLETIONS))[padded(COMPLETIONS).mask]
    plain = torch.cat([plain_log_probs(policy, *pair) for pair in zip(PROMPTS, COMPLETIONS, strict=True)])
    torch.testing.assert_close(ours, plain)
    weights, parameters = torch.randn(len(ours)), list(policy.parameters())
    gradients = (torch.autograd.grad(values @ weights, parameters) for values in (ours, plain))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_fused_softmax_passes_a_gradient_check():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((4, 3), (5, 3), (5,))]
    assert torch.autograd.gradcheck(lambda *inputs: chosen_log_probs(*inputs, torch.tensor([0, 4, 4, 2])), inputs)


@torch.no_grad()
def test_stepping_equals_teacher_forcing_despite_dropout_and_padding(policy):
    completions = [[2, 7, 0], [4, 4, 8], [1, 6, 3]]
    state, stepped = policy.start(Prompts.of(PROMPTS, "cpu")), []
    for ids in torch.tensor(completions).T:
        stepped.append(policy.distribution(state).log_probs()[range(3), ids])
        state = policy.step(state, ids)
    together = policy.log_probs(padded(PROMPTS), padded(completions))
    torch.testing.assert_close(torch.stack(stepped, 1), together)
    torch.testing.assert_close(policy.log_probs(padded(PROMPTS[2:]), padded(completions[2:]))[0], together[2])
    assert not torch.allclose(policy.log_probs(padded(PROMPTS), padded(completions), dropout=True), together)


@torch.no_grad()
def test_sampling_and_argmax_follow_the_distribution(policy):
    features = 2 * torch.randn(200, 8)
    probs = policy.words.distribution(features).log_probs().exp()
    assert probs.sum(1) == pytest.approx(torch.ones(200), abs=1e-5)
    assert torch.equal(policy.words.distribution(features).mode(), probs.argmax(1))
    drawn = policy.words.distribution(features.repeat(500, 1)).sample(torch.Generator().manual_seed(0))
    assert np.bincount(drawn, minlength=9) / len(drawn) == pytest.approx(probs.mean(0).numpy(), abs=0.005)


@torch.no_grad()
def test_banned_words_are_never_said_even_a_whole_band(policy):
    policy.follow(CompletionRules(banned=["a", "c", "d", "e", "g"]))
    words = policy.log_probs(padded([[]] * 9), padded([[word] for word in range(9)]))
    assert words.exp().sum().item() == pytest.approx(1, abs=1e-5)
    assert set(" ".join(policy.generate([""] * 300, seed=0)).split()) == {"b", "f", "<unk>"}


@torch.no_grad()
def test_beam_search_runs_from_greedy_to_exhaustive(policy):
    prompts = ["", "a", "b c", "g g g"]
    assert (
        policy.generate(prompts, beam=1) == policy.generate(prompts, temperature=0) == policy.generate(prompts, top_k=1)
    )
    endings = [[*ids, 0][:3] for size in range(4) for ids in itertools.product(range(1, 9), repeat=size)]
    for prompt, found in zip(prompts, policy.generate(prompts, beam=81, max_length=3), strict=True):
        totals = policy.log_probs(padded([VOCAB.encode(prompt)] * len(endings)), padded(endings)).sum(1)
        assert found == VOCAB.decode(endings[totals.argmax()])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"top_k": 2}, [0, 5, 3]),
        ({"top_p": 0.6}, [0, 5, 3]),
        ({"top_p": 0.4}, [0, 1, 0]),
        ({"temperature": 0.5}, [4, 25, 9]),
    ],
    ids=str,
)
def test_reshaped_distributions(settings, expected):
    probs = reshaped(torch.tensor([[0.2, 0.5, 0.3]]).log(), Decoding(**settings)).softmax(1)[0]
    assert probs.numpy() == pytest.approx(np.array(expected) / sum(expected))


def test_generation_is_seeded_and_checks_its_settings():
    prior = load_policy("wikitext2")
    texts = prior.generate(["The film"] * 8, seed=0)
    assert texts == prior.generate(["The film"] * 8, seed=0)
    assert len(set(texts)) == 8
    assert not any({".", "!", "?"} & set(text.split()[:-1]) for text in texts)
    assert prior.generate([]) == []
    with pytest.raises(InputError, match="Did you mean 'temperature'"):
        prior.generate(["The"], temprature=2)


def test_the_priors_perplexity_and_size(corpus):
    corpus("wikitext2")
    prior = load_policy("wikitext2")
    task = TextTask(TextConfig(data="wikitext2"), TrainingConfig(), prior.vocab)
    assert [len(task.streams[split]) for split in ("train", "valid", "test")] == [2_088_628, 217_646, 245_569]
    assert task.perplexity(prior, "test") < 100.3
    assert policy_path("wikitext2").stat().st_size < 16e6


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05)])
@pytest.mark.parametrize("layers", [1, 3])
def test_gradients_from_a_rollouts_kept_softmaxes_are_autograds(layers, precision, tolerance):
    agent = Reinforce(
        "textgym/Reverse-v0",
        {"width": 12, "layers": layers, "cutoffs": [4, 8]},
        batch_size=70,
        banned=["ant"],
        device="cpu",
    )
    with torch.autocast("cpu", enabled=precision == "bfloat16"):
        samples = collect(agent, "samples").samples
    policy, recalled = agent.policy, samples.log_probs
    read, factors = policy.log_probs(samples.prompts, samples.completions), torch.randn(recalled.shape)
    torch.testing.assert_close(recalled, read, atol=tolerance, rtol=0)
    ours, theirs = (torch.autograd.grad((each * factors).sum(), list(policy.parameters())) for each in (recalled, read))
    for own, other in zip(ours, theirs, strict=True):
        assert (own - other).norm() <= tolerance * other.norm()


@given(st.lists(st.sampled_from([0, 0, 0, 1e-9, 0.3, 5]), min_size=1, max_size=40).filter(any), st.integers(1, 20))
def test_a_draw_is_the_inverse_of_the_cumulative_distribution(weights, copies):
    probs = torch.tensor(weights * copies).float().expand(50, -1)
    drawn = draw(probs, torch.Generator().manual_seed(0))
    shares = torch.empty(50, 1).uniform_(1e-30, 1, generator=torch.Generator().manual_seed(0))
    cumulative = probs.double().cumsum(1)
    assert drawn.tolist() == torch.searchsorted(cumulative, shares * cumulative[:, -1:])[:, 0].tolist()
