"""Word vectors, the paper's transport distance, and next_word."""

import gzip
import random

import gymnasium as gym
import numpy as np
import oracles
import pytest
import torch
import yaml
from helpers import SENTENCES, say, word_env
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError, score
from textgym.agents import load_policy
from textgym.rewards import NextWord, Transport
from textgym.storage.run_config import read_run_config

WORDS = [f"w{number}" for number in range(40)]
VECTORS = dict(zip(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 5)).round(4), strict=True))
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items())
PAPER = {"name": "transport", "form": "paper"}
exact = oracles.transport(VECTORS)
texts = st.lists(st.sampled_from(WORDS[:4]) | st.sampled_from(WORDS), min_size=1, max_size=16).map(" ".join)


@pytest.fixture(scope="module")
def glove(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "glove.txt"
    path.write_text(GLOVE)
    return str(path)


def close(expected):
    return pytest.approx(expected, abs=1e-6)


def test_every_prefix_and_gain_equals_the_exact_solver(glove):
    term = Transport(embeddings=glove, form="paper")
    env = word_env(term, WORDS)

    @given(texts, st.lists(texts, min_size=1, max_size=3))
    def check(text, references):
        env.reset(options={"prompt": "", "references": references})
        said, total = [], 0
        for word in text.split():
            if len(said) % 3 == 2:
                assert total + env.unwrapped.gains([7])[0] == close(exact(" ".join([*said, "w7"]), references))
            said.append(word)
            total += env.step(WORDS.index(word))[1]
            assert total == close(exact(" ".join(said), references))
        assert score(term, [text, "w1 " * 30], [references, ["w2"]])[0] == close(total)

    check()


@pytest.mark.parametrize(("said", "wanted"), [(1000, 1000), (1000, 3), (2, 1000), (300, 271)])
def test_long_texts(glove, said, wanted):
    generator = random.Random(said)
    text, reference = (" ".join(generator.choices(WORDS, k=count)) for count in (said, wanted))
    assert score(Transport(embeddings=glove, form="paper"), [text], [reference]) == close([exact(text, [reference])])


def test_real_sentences_with_the_priors_vectors(corpus):
    corpus("wikitext2")
    prior = load_policy("wikitext2")
    with torch.no_grad():
        vectors = dict(zip(prior.vocab.words, prior.words.embed(torch.arange(len(prior.vocab))).numpy(), strict=True))
    env = gym.make("textgym/Continuation-v0", split="valid", reward=PAPER, max_length=200)
    examples = env.unwrapped.examples
    plain = [index for index in range(400) if "<unk>" not in examples[index].references[0]]
    for source, index in zip(plain[1:41], plain, strict=False):
        words, references = examples[source].references[0].split(), examples[index].references
        expected = [oracles.transport(vectors)(" ".join(words[: n + 1]), references) for n in range(len(words))]
        assert say(env, words, examples=index)[0].cumsum() == close(expected)


def test_a_case_on_which_iterative_solvers_overflow(tmp_path):
    """The costs are [[1.2, 1.5], [0.1, 0.3]]."""
    basis = np.array([[1, 0, 0], [0.8, 0.6, 0]])
    flat = [np.linalg.solve(basis[:, :2], cosines) for cosines in ([-0.2, -0.5], [0.9, 0.7])]
    rows = [*basis, *([*vector, np.sqrt(1 - vector @ vector)] for vector in flat)]
    path = tmp_path / "vectors.txt"
    path.write_text("".join(f"{word} {x} {y} {z}\n" for word, (x, y, z) in zip("cdab", rows, strict=True)))
    assert Transport(embeddings=path, form="paper").plan("a b", "c d").distance == close(0.75)


def test_many_equal_costs_do_not_stall_the_solver(glove):
    said, wanted = (" ".join(f"x{number}" for number in numbers) for numbers in (range(300), range(200, 401)))
    assert score(Transport(embeddings=glove, form="paper"), [said], [wanted]) == close([100 / 300])


def test_words_without_vectors_match_only_themselves(glove):
    assert score(Transport(embeddings=glove, form="paper"), ["new", "new", "w1 new"], ["new", "other", "w1 w1"]) == [
        1,
        0,
        0.5,
    ]


def test_the_plan_has_uniform_margins_and_the_scored_distance(glove):
    term, references = Transport(embeddings=glove, form="paper"), ["w9 w8", "w1 w3 w5"]
    plan = term.plan("w1 w2 w3 w4", references)
    assert (plan.words, plan.reference) == (["w1", "w2", "w3", "w4"], ["w1", "w3", "w5"])
    assert plan.mass.sum(1) == close([1 / 4] * 4)
    assert plan.mass.sum(0) == close([1 / 3] * 3)
    assert 1 - plan.distance == close(exact("w1 w2 w3 w4", references))
    env = word_env(term, WORDS)
    say(env, "w1 w2 w3 w4", prompt="", references=references)
    assert env.unwrapped.transport_plan().mass == close(plan.mass)


def test_next_word_sums_cosines_in_place(glove):
    def cosine(one, other):
        return exact(one, [other])

    env = word_env({"name": "next_word", "embeddings": glove}, WORDS)
    rewards, _ = say(env, "w1 w2 w3", prompt="", references=["w1 w5"])
    assert rewards == close([1, cosine("w2", "w5"), -0.5])
    assert say(env, "w1 w2 w3", prompt="", references=["w1 w5", "w1 w2 w3"])[0].sum() == close(3)


def test_next_word_pays_less_for_rambling_unless_overrun_is_0(glove):
    said, references = ["w1 w2", "w1 w2 w1 w2"], ["w1 w2"] * 2
    assert score(NextWord(embeddings=glove), said, references) == close([2, 1])
    assert score(NextWord(embeddings=glove, overrun=0), said, references) == close([2, 2])


def test_a_run_from_before_overrun_keeps_its_reward(tmp_path):
    now = NextWord().to_config()
    before = {key: value for key, value in now.items() if key != "overrun"}
    stored = {"format": 1, "env": {"reward": [before, now]}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    assert [term["overrun"] for term in read_run_config(tmp_path).keys["env"]["reward"]] == [0, 0.5]


def test_word2vec_text_compressed_and_lower_case_files(tmp_path):
    path = tmp_path / "vectors.vec.gz"
    path.write_bytes(gzip.compress(f"40 5\r\n{GLOVE}\n".encode()))
    assert score(Transport(embeddings=path, form="paper"), ["W1 w2"], ["w3"]) == close([exact("w1 w2", ["w3"])])


def test_a_damaged_vector_is_named(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("a 1 2\nb 1\n")
    with pytest.raises(InputError, match=r"glove\.txt, line 2"):
        score(Transport(embeddings=path, form="paper"), ["a"], ["b"])
    with pytest.raises(InputError, match="There is no"):
        Transport(embeddings=tmp_path / "absent.txt")


def test_vectors_from_references_put_words_of_like_contexts_together(corpus):
    corpus("multi30k")
    env = gym.make(SENTENCES, data="multi30k", vocabulary=None, split="test", reward=PAPER)
    near, far = (say(env, word, prompt="", references=["blue"])[0].sum() for word in ("red", "runs"))
    assert near > 0.6 > 0.3 > far


def test_vectors_from_a_small_corpus():
    corpus = ["the cat eats fish", "the dog eats fish", "rain falls down"]
    assert score(PAPER, ["cat", "cat"], ["dog", "rain"], corpus=corpus) == close([1, 0])


def test_a_pretrained_models_embeddings_know_synonyms(hub):
    term = Transport(embeddings="hf:distilbert/distilgpt2", form="paper")
    near, far, long_word = score(term, ["huge", "river", "antidisestablishment"], ["enormous"] * 3)
    assert near > 0.5 > 0.2 > max(far, long_word)
    assert "embeddings=hf:distilbert/distilgpt2" in term.signature
