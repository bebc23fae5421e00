"""The policies with attention, against plain torch written from their papers; and search against enumeration."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from textgym import InputError
from textgym.agents.generation.completing import complete
from textgym.agents.generation.decoding import Decoding
from textgym.agents.objectives import TeacherForced
from textgym.agents.objectives.coverage import Coverage
from textgym.agents.policies import CaptionerConfig, PointerConfig, Seq2SeqConfig
from textgym.agents.policies.padded import Padded, Prompts
from textgym.text.rules import CompletionRules
from textgym.text.vocabulary import Vocabulary

WORDS = ["<eos>", *"abc"]
SHAPE = {"width": 6, "cutoffs": [2, 4], "dropout": 0.5}
POLICIES = {
    "seq2seq": (Seq2SeqConfig(**SHAPE, encoder_width=4), Vocabulary([*WORDS, "d"], source=Vocabulary("wxyz"))),
    "pointer": (PointerConfig(**SHAPE), Vocabulary(WORDS, copy_slots=1)),
    "dot pointer": (PointerConfig(**SHAPE, attention="dot"), Vocabulary(WORDS, copy_slots=1)),
    "captioner": (CaptionerConfig(**SHAPE, feature_width=5), Vocabulary([*WORDS, "d"])),
}
SOURCES, COMPLETIONS = [[], [1, 5, 3, 1], [2]], [[2, 5, 0], [5, 1, 1, 4, 3, 0], [0]]


def padded(sequences):
    return Padded.of(sequences, torch.device("cpu"))


def prompts(rows):
    words, features = padded([SOURCES[row] for row in rows]), torch.randn(3, 4, 5, generator=torch.manual_seed(1))
    return Prompts(words.ids, words.lengths, features[list(rows)])


@pytest.fixture(params=POLICIES)
def policy(request):
    config, vocab = POLICIES[request.param]
    policy = config.build(vocab)
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in policy.parameters():
            weight.normal_(std=0.7)
    return policy


def plain_steps(policy, row, completion):
    """One example's distribution, attention and coverage before each word."""
    layer, attend, name, width = policy.words, policy.attention, policy.config.name, policy.config.width
    tails = list(zip(layer.tables[1:], layer.biases[1:], layer.projections, strict=True))
    table = torch.cat([layer.tables[0][:2], *(narrow @ wide for narrow, _, wide in tails)])
    source = [*SOURCES[row], policy.vocab.for_prompts.eos_id]
    hidden = cell = output = torch.zeros(width)
    if name == "captioner":
        states = policy.regions(functional.layer_norm(prompts([row]).features[0], (5,))).relu()
    else:
        vectors = 5 * (table if policy.source_table is None else policy.source_table)[source]
        ahead, behind = policy.forwards(vectors)[0], policy.backwards(vectors.flip(0))[0].flip(0)
        states, hidden = torch.cat([ahead, behind], 1), policy.bridge(torch.cat([ahead[-1], behind[0]])).tanh()
        if name == "pointer" and SOURCES[row]:
            source, states, vectors = source[:-1], states[:-1], vectors[:-1]
    coverage = torch.zeros(len(states))

    def attention_from(hidden):
        covered = 0 if attend.coverage is None else coverage[:, None] * attend.coverage
        if attend.query is None:
            return (attend.keys(states) @ hidden[:, None] / width**0.5 + covered)[:, 0].softmax(0)
        return ((attend.keys(states) + attend.query(hidden) + covered).tanh() @ attend.direction).softmax(0)

    for word in [0, *completion[:-1]]:
        if name == "captioner":
            attention = attention_from(hidden)
            admit, keep, reveal, *two = (policy.word_gates(5 * table[word]) + policy.state_gates(hidden)).chunk(5)
            candidate = (torch.stack(two) + policy.from_image(attention @ states).view(2, -1)).amax(0)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate
            output = hidden = reveal.sigmoid() * cell.tanh()
        else:
            gates = policy.word_gates(5 * table[word]) + policy.state_gates(torch.cat([output, hidden]))
            admit, keep, reveal, candidate = gates.chunk(4)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = reveal.sigmoid() * cell.tanh()
            attention = attention_from(hidden)
            output = policy.values(attention @ states) + attention @ vectors + policy.from_hidden(hidden)
        output = functional.layer_norm(output, (width,))
        head = (layer.tables[0] @ output + layer.biases[0]).softmax(0)
        rare = [
            head[2 + n] * (narrow @ wide @ output + bias).softmax(0) for n, (narrow, bias, wide) in enumerate(tails)
        ]
        probs = torch.cat([head[:2], *rare])
        if name == "pointer":
            share = policy.switch(torch.cat([output, hidden])).sigmoid()
            probs = share * probs + (1 - share) * attention @ torch.eye(6)[source]
        yield probs, attention, coverage
        coverage = coverage + attention


def test_teacher_forcing_and_its_gradients_equal_the_papers_formulas(policy):
    steps = [step for row, said in enumerate(COMPLETIONS) for step in plain_steps(policy, row, said)]
    plain = torch.stack([probs for probs, _, _ in steps]).log()
    forced = policy.forward(prompts(range(3)), padded(COMPLETIONS))
    rollout = SimpleNamespace(teacher_forced=TeacherForced(padded(COMPLETIONS), forced, None), usual_words=1)
    pairs = [
        (forced.log_prob(padded(COMPLETIONS).flat), plain[range(len(plain)), padded(COMPLETIONS).flat]),
        (forced.logits().log_softmax(1), plain),
        (Coverage().loss(rollout, None)[None], sum(torch.minimum(*step[1:]).sum() for step in steps)[None]),
    ]
    losses = 0
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
        losses = losses + (torch.stack([ours, theirs]) * torch.randn(ours.shape)).flatten(1).sum(1)
    gradients = (torch.autograd.grad(loss, list(policy.parameters()), retain_graph=True) for loss in losses)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_stepping_sampling_and_argmax_follow_the_same_distribution(policy):
    copies = 20_000
    state = policy.start(prompts([1] * copies + [2]))
    for word, (probs, _, _) in zip(COMPLETIONS[1], plain_steps(policy, 1, COMPLETIONS[1]), strict=True):
        distribution = policy.distribution(state)
        torch.testing.assert_close(distribution.log_probs()[0].exp(), probs)
        assert distribution.mode()[0] == probs.argmax()
        assert np.bincount(distribution.sample(), minlength=6) / copies == pytest.approx(probs.numpy(), abs=0.015)
        state = policy.step(state, torch.full((copies + 1,), word))


def test_dropout_acts_only_when_asked(policy):
    said = prompts(range(3)), padded(COMPLETIONS)
    assert torch.equal(policy.log_probs(*said), policy.log_probs(*said))
    assert not torch.allclose(policy.log_probs(*said), policy.log_probs(*said, dropout=True))


def test_a_beam_of_one_is_greedy(policy):
    greedy, searched = (
        complete(policy, prompts(range(3)), policy.rules, Decoding(**how)) for how in ({"temperature": 0}, {"beam": 1})
    )
    assert greedy.tolist() == searched.tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"length_penalty": 3},
        {"min_length": 3, "no_repeat": 1, "no_unknown": True},
        {"length_penalty": 6, "no_repeat": 2},
        {"length_penalty": 5, "coverage_penalty": 0.3},
    ],
    ids=str,
)
@torch.no_grad()
def test_a_wide_beam_is_exhaustive(policy, settings):
    decoding = Decoding(beam=500, **settings)

    def allowed(ids, row):
        words, order = [word for word in ids if word], decoding.no_repeat or 9
        ngrams = [tuple(ids[start : start + order]) for start in range(len(ids) - order + 1)]
        unused_slot = policy.vocab.copy_slots and 5 in ids and 5 not in SOURCES[row]
        barred = decoding.no_unknown and (policy.vocab.unk_id in ids or unused_slot)
        return len(words) >= decoding.min_length and len(set(ngrams)) == len(ngrams) and not barred

    every = [[*ids, 0][:4] for size in range(5) for ids in itertools.product(range(1, 6), repeat=size)]
    for row, found in enumerate(complete(policy, prompts(range(3)), CompletionRules(max_length=4), decoding).tolist()):
        endings = padded([ids for ids in every if allowed(ids, row)])
        forced = policy.forward(prompts([row] * len(endings)), endings)
        attention = endings.spread(forced.attention).sum(1)
        scores = (
            endings.spread(forced.log_prob(endings.flat)).sum(1)
            / ((5 + endings.lengths) / 6) ** decoding.length_penalty
        )
        scores -= decoding.coverage_penalty * (attention - 1).relu().sum(1)
        assert found == endings.tolist()[scores.argmax()]


def test_a_pointer_copies_unknown_words_but_never_banned_ones():
    policy = PointerConfig(width=4).build(Vocabulary(WORDS, copy_slots=2))
    policy.switch.bias.data.fill_(-50)
    policy.follow(CompletionRules(banned=["b"]))
    assert set(" ".join(policy.generate(["Zyzzyva a b Ærø"] * 50, seed=0)).split()) == {"Zyzzyva", "a", "Ærø"}


def test_search_settings_need_a_beam():
    with pytest.raises(InputError, match="Add beam="):
        Decoding(min_length=3)


@pytest.mark.parametrize("left", [[0, 1, 5], [0, 4, 5]])
def test_a_mask_after_bans_equals_the_two_at_once(policy, left):
    unmasked, words = policy.distribution(policy.start(prompts([1]))), torch.arange(6)
    unbanned, allowed = words != 0, torch.isin(words, torch.tensor(left))[None]
    in_turn, at_once = unmasked.masked(unbanned).masked(allowed), unmasked.masked(unbanned & allowed)
    torch.testing.assert_close(in_turn.log_probs(), at_once.log_probs())
    assert in_turn.log_probs()[0, 0] == -torch.inf
