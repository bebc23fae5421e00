"""The reference rewards against the standard tools: from text, and at every prefix in an env."""

import json
import random

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import SENTENCES, say, word_env
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from textgym import InputError, score

WORDS = ["a", "b", "ab", "cat", "Cat", "я", "für", ".", "猫", "antidisestablishmentarianism"]
CORPUS = [["a b ab cat", "a b a b"], ["cat a b ."], ["я für . a", "猫 a b ab"], ["b"], ["Cat cat a b ab cat"]]
RECORDS = [{"prompt": "", "references": references} for references in CORPUS]
METRICS = [
    ({"name": "bleu"}, oracles.bleu()),
    *(
        ({"name": "bleu", **settings}, oracles.bleu(**settings))
        for settings in (
            {"order": 1},
            {"order": 6, "smooth": "none"},
            {"smooth": "floor"},
            {"smooth": "floor", "smooth_value": 0.3, "order": 2},
            {"smooth": "add-k"},
            {"smooth": "add-k", "smooth_value": 2, "effective_order": False},
            {"effective_order": False},
        )
    ),
    ({"name": "chrf"}, oracles.chrf()),
    ({"name": "chrf", "order": 3, "beta": 1}, oracles.chrf(3, 1)),
    *(({"name": name}, oracles.rouge(name)) for name in ("rouge1", "rouge2", "rougeL")),
    ({"name": "rougeL", "form": "coco"}, oracles.coco_rouge),
    ({"name": "cider", "end_token": False}, oracles.cider(CORPUS)),
]
METRICS = [(term | {"tokenize": "none"}, oracle) for term, oracle in METRICS]  # test_agreement.py has the tokenisers
each_metric = pytest.mark.parametrize(("term", "oracle"), METRICS, ids=[str(term) for term, _ in METRICS])


def texts(min_size):
    words = st.sampled_from(WORDS[:3]) | st.sampled_from(WORDS)
    return st.lists(words, min_size=min_size, max_size=14).map(" ".join)


pairs = st.tuples(texts(0), st.lists(texts(1), min_size=1, max_size=4))


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def prefixes(text):
    words = text.split()
    return [" ".join(words[: count + 1]) for count in range(len(words))]


@each_metric
@given(st.lists(pairs, min_size=1, max_size=4))
def test_scores_of_text_equal_the_standard_tools(term, oracle, batch):
    hypotheses, references = zip(*batch, strict=True)
    assert score(term, hypotheses, references, corpus=CORPUS) == close([oracle(*pair) for pair in batch])


@each_metric
def test_every_prefix_and_every_gain_in_an_env(term, oracle):
    env = word_env(term | {"pay": "dense"}, WORDS, RECORDS)

    @given(pairs)
    def check(pair):
        text, references = pair
        env.reset(options={"prompt": "", "references": references})
        total = 0
        for prefix in prefixes(text):
            before = prefix.split()[:-1]
            expected = [oracle(" ".join([*before, word]), references) for word in WORDS[:3]]
            assert total + env.unwrapped.gains([0, 1, 2]) == close(expected)
            total += env.step(WORDS.index(prefix.split()[-1]))[1]
            assert total == close(oracle(prefix, references))

    check()


@each_metric
def test_rows_of_a_vector_env_forget_their_last_episode(term, oracle):
    settings = {"data": RECORDS, "vocabulary": WORDS, "max_length": 9, "autoreset_mode": "SameStep"}
    envs = gym.make_vec(SENTENCES, 7, reward=term | {"pay": "dense"}, **settings)
    envs.reset(seed=0)
    generator, totals, checked = np.random.default_rng(0), np.zeros(7), 0
    for _ in range(60):
        examples = envs.example_indices
        _, rewards, ended, _, info = envs.step(generator.integers(len(WORDS) + 1, size=7))
        totals += rewards
        for row in np.flatnonzero(ended):
            text = " ".join(envs.vocab.words[i] for i in info["final_obs"][row]["prefix"] if i < len(WORDS))
            assert totals[row] == close(oracle(text, CORPUS[examples[row]]))
            totals[row], checked = 0, checked + 1
    assert checked > 50


@each_metric
@pytest.mark.parametrize("size", [63, 64, 65, 129, 1000])
def test_long_texts(term, oracle, size):
    generator = random.Random(size)
    text, *references = (" ".join(generator.choices(WORDS[:9], k=count)) for count in (size, size, size - 7))
    expected = oracle(text, references)
    assert score(term, [text, "a"], [references, ["a"]], corpus=CORPUS)[0] == close(expected)
    env = word_env(term | {"pay": "dense"}, WORDS, RECORDS, max_length=size)
    totals = say(env, text, prompt="", references=references)[0].cumsum()
    assert totals[[size // 3, -1]] == close([oracle(prefixes(text)[size // 3], references), expected])


def test_all_of_the_coco_captions_at_every_prefix(corpus):
    folder = corpus("coco_oracle")
    captions, by_image = (json.loads((folder / f"{name}.json").read_text()) for name in ("hypotheses", "references"))
    hypotheses = [caption for (caption,) in captions.values()]
    references = [by_image[image] for image in captions]
    assert np.mean(score("cider", hypotheses, references, tokenized=True)) == close(0.5997905185)
    assert np.mean(score({"name": "rougeL", "form": "coco"}, hypotheses, references)) == close(0.3962526936)
    whole_set = Cider().compute_score(dict(enumerate(references)), {i: [text] for i, text in enumerate(hypotheses)})
    assert score("cider", hypotheses, references, tokenized=True) == close(list(whole_set[1]))

    metrics = [METRICS[0], *METRICS[8:9], *METRICS[10:14], (METRICS[-1][0], oracles.cider(references))]
    records = [{"prompt": "", "references": group} for group in references]
    words = dict.fromkeys(word for text in hypotheses + sum(references, []) for word in text.split())  # noqa: RUF017
    env = word_env([term | {"pay": "each_step"} for term, _ in metrics], words, records)
    for index, text in enumerate(hypotheses):
        env.reset(options={"examples": index})
        for prefix in prefixes(text):
            paid = env.step(env.unwrapped.vocab.ids[prefix.split()[-1]])[4]["rewards"]
            assert list(paid.values()) == close([oracle(prefix, references[index]) for _, oracle in metrics])


@pytest.mark.parametrize(
    ("name", "text", "reference", "expected"),
    [
        ("bleu", "let it go", "let it go", 1),
        ("bleu", "let go it", "let it go", 0.39685),
        ("bleu", "a", "a quick brown fox jumped over the lazy dog", 3.3546e-4),
        ("bleu", "yes", "no", 0),
        ("rouge1", "я иду на работу", "я иду на работу", 1),
        ("rougeL", "für", "fär", 0),
        ("bleu", ".", ".", 1),
        ("rouge1", "<unk>", "<unk>", 1),
    ],
)
def test_known_values(name, text, reference, expected):
    assert score(name, [text], [reference]) == [pytest.approx(expected, rel=1e-4) if 0 < expected < 1 else expected]


def test_cider_does_not_change_with_its_batch():
    corpus = ["a man rides a horse", "two dogs play in snow", "a cat sits on grass"]
    alone = score("cider", ["a man rides a bike"], corpus[:1], corpus=corpus)
    assert alone == pytest.approx([6.5864], abs=1e-4)
    assert score("cider", ["two dogs", "a man rides a bike"], corpus[1::-1], corpus=corpus)[1:] == alone
    assert score("cider", corpus[:1], corpus[:1], corpus=corpus) == close([10])
    with pytest.raises(InputError, match="corpus="):
        score("cider", corpus[:1], corpus[:1])


def test_cider_counts_the_end_token_in_training_only():
    corpus = ["a man with a dog", "two cats play in snow", "birds fly over the sea"]
    assert score("cider", ["a man with a"], corpus[:1], corpus=corpus) == pytest.approx([8.1743], abs=1e-4)
    records = [{"prompt": "", "references": text} for text in corpus]
    ended = oracles.cider([[f"{text} END"] for text in corpus])
    for pay in ("final", "dense"):
        env = word_env({"name": "cider", "pay": pay}, ["a", "man", "with"], records, max_length=5)
        assert say(env, "a man with a <eos>", examples=0)[0].sum() == pytest.approx(6.3666, abs=1e-4)
        capped = say(env, "a man with a a", examples=0)[0].sum()
        assert capped == close(ended("a man with a a", ["a man with a dog END"]))


REFERENCE_REWARDS = ["bleu", "rouge1", "rouge2", "rougeL", "chrf", "cider", "transport", "next_word"]
STEMS_ONLY = {"name": "meteor", "synonyms": False}


@pytest.mark.parametrize("term", [*REFERENCE_REWARDS, STEMS_ONLY], ids=str)
def test_nothing_and_unknown_words_earn_nothing(term):
    assert score(term, ["", " "], ["a b", "b"]) == [0, 0]
    env = word_env(term, WORDS, RECORDS)
    assert say(env, "<eos>")[0].sum() == 0
    assert say(env, "<unk> <unk> <eos>", prompt="", references=["<unk> <unk> unseen"])[0].sum() == 0


def test_a_reference_word_outside_the_vocabulary_keeps_its_identity():
    env = word_env("chrf", ["cat"])
    total = say(env, "cat <eos>", prompt="", references=["cats dogs"])[0].sum()
    assert total == close(oracles.chrf()("cat", ["cats dogs"]))


def test_the_reference_index_grows(monkeypatch):
    monkeypatch.setattr("textgym.rewards.ngrams._FIRST_ARENA", 16)
    hypotheses = ["a b ab", "cat a", "猫 a b", "b", "Cat cat"]
    expected = [oracles.bleu()(*pair) for pair in zip(hypotheses, CORPUS, strict=True)]
    assert score("bleu", hypotheses, CORPUS) == close(expected)


def test_meteor_equals_nltk(wordnet):
    from nltk.translate.meteor_score import meteor_score

    words = ["car", "auto", "cars", "Running", "runs", "the", "big", "large"]
    sentences = st.lists(st.sampled_from(words), min_size=1, max_size=8)
    env = word_env({"name": "meteor", "pay": "dense"}, words)

    @given(sentences, st.lists(sentences, min_size=1, max_size=3))
    def check(words, references):
        joined = [" ".join(reference) for reference in references]
        expected = [meteor_score(references, words[: count + 1]) for count in range(len(words))]
        assert say(env, words, prompt="", references=joined)[0].cumsum() == close(expected)
        assert score("meteor", [" ".join(words)], [joined]) == close(expected[-1:])

    check()
    assert score("meteor", ["car"], ["auto"]) == [0.5]
    assert score(STEMS_ONLY, ["car"], ["auto"]) == [0]


@pytest.mark.parametrize(
    ("hypotheses", "references", "message"),
    [
        (["a"], None, "needs references"),
        (["a", "b"], [["a"], []], "hypothesis 2 has none"),
        (["a", "b"], [["a"], ["b", " "]], "hypothesis 2 is empty"),
        (["a", "b"], [["a"]], "2 hypotheses but references has 1"),
        ("a", ["a"], "not one string"),
        ([["a"]], ["a"], "must be strings"),
        (["a"], [None], "must be strings"),
        (["a " * 20_001], ["a"], "limit is 20,000"),
        (["a"], [["a"] * 1001], "at most 1,000"),
    ],
    ids=range(9),
)
def test_bad_texts_are_refused(hypotheses, references, message):
    with pytest.raises(InputError, match=message):
        score("bleu", hypotheses, references)


def test_no_hypotheses_give_no_scores():
    assert score("bleu", [], []) == []
