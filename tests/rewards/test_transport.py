"""The transport reward's default form."""

import json
import random

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import SENTENCES, say, word_env
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError, score
from textgym.agents import Reinforce
from textgym.rewards import Transport

WORDS = [f"w{number}" for number in range(40)]
VECTORS = dict(zip(WORDS, np.random.default_rng(0).integers(-32, 64, (len(WORDS), 5)) / 64, strict=True))
SHAPES = [{}, {"power": 1, "context": 0, "decay": 0, "beta": 1}, {"power": 3, "context": 1, "decay": 9, "beta": 0.5}]
REFERENCE = "was released in Japan and became a major success ."
texts = st.lists(st.sampled_from(WORDS[:4]) | st.sampled_from(WORDS), min_size=1, max_size=16).map(" ".join)


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def term(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "glove.txt"
    path.write_text("".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items()))
    return Transport(embeddings=path, **request.param)


def oracle_of(term):
    return oracles.matching(VECTORS, term.power, term.context, term.decay, term.beta)


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def test_every_prefix_gain_and_plan_equals_scipys(term):
    env, exact = word_env(term, WORDS), oracle_of(term)

    @given(texts, st.lists(texts, min_size=1, max_size=3))
    def check(text, references):
        env.reset(options={"prompt": "", "references": references})
        said, total = [], 0
        for word in text.split():
            expected = [exact(" ".join([*said, next_word]), references) for next_word in ("w7", "w1")]
            assert total + env.unwrapped.gains([7, 1]) == close(expected)
            said.append(word)
            total += env.step(WORDS.index(word))[1]
            assert total == close(exact(" ".join(said), references))
        assert 0 <= total + 1e-12 <= 1 + 1e-9
        assert score(term, [text, "w1 " * 30], [references, ["w2"]])[0] == close(total)
        plan = env.unwrapped.transport_plan()
        assert 1 - plan.distance == close(total)
        assert max((plan.mass > 0).sum(axis).max() for axis in (0, 1)) <= 1

    check()


@pytest.mark.parametrize(("said", "wanted"), [(1000, 1000), (1000, 3), (2, 1000), (300, 271)])
def test_long_texts(term, said, wanted):
    generator = random.Random(said)
    text, reference = (" ".join(generator.choices(WORDS, k=count)) for count in (said, wanted))
    assert score(term, [text], [reference]) == close([oracle_of(term)(text, [reference])])


def test_words_that_are_taken_back_leave_no_trace(term):
    env = gym.make(SENTENCES, characters=True, reward=term, stop_words=[])
    env.reset(options={"prompt": "", "references": "w1 w12 w3"})
    total = sum(env.step(action)[1] for action in env.unwrapped.vocab.encode("w12 w1 w31 w3"))
    assert total == close(oracle_of(term)("w12 w1 w31 w3", ["w1 w12 w3"]))


@pytest.mark.parametrize(
    ("text", "most"),
    [
        ("success in a was and . major Japan released became", 0.5),
        ("released was in Japan and became a major success .", 0.9),
        (f"{REFERENCE} {REFERENCE}", 0.85),
        ("success " * 10, 0.1),
        ("was was released released in in Japan Japan and and became became a a major major success success . .", 0.6),
        (f"{REFERENCE} the of a in", 0.95),
        ("was released in Japan", 0.6),
        ("", 0),
    ],
    ids=["shuffle", "swap", "repeat", "one word", "stutter", "stuffing", "cut off", "nothing"],
)
def test_a_degenerate_text_earns_less_than_the_reference(text, most):
    earned, full = score("transport", [text, REFERENCE], [REFERENCE] * 2)
    assert earned <= most < full == close(1)


def test_a_near_synonym_earns_part_of_a_words_pay():
    near, far = score("transport", [REFERENCE.replace("Japan", word) for word in ("Europe", "slowly")], [REFERENCE] * 2)
    assert 1 > near > far + 0.01


@pytest.mark.parametrize("options", [(), ("--prompt", "The film", "--reference", REFERENCE)], ids=["stand-in", "given"])
def test_all_that_the_audit_finds_earns_less_than_the_reference(cli, options):
    audit = json.loads(cli("audit", "transport", *options, "--json").stdout)
    assert len(audit["exploits"]) >= 3
    [full] = score("transport", audit["references"], audit["references"], tokenized=True)
    assert max(exploit["reward"] for exploit in audit["exploits"]) < 0.9 < full


def test_a_word_without_a_vector_matches_only_itself(term):
    assert score(term, ["new", "new"], ["new", "other"]) == close([1, 0])
    assert say(word_env(term, WORDS), "<unk>", prompt="", references="<unk>")[0] == [0]


def test_it_teaches_a_new_model_word_order():
    task = {"vocab_size": 7, "max_prompt_length": 4, "max_length": 6, "reward": "transport"}
    settings = {"lr": 0.01, "select_by": "bleu", "validate_every": 250, "decoding": {"temperature": 0}}
    agent = Reinforce("textgym/Reverse-v0", {"name": "seq2seq", "width": 32}, **task, **settings).learn(250)
    assert agent.history[-1]["valid/bleu"] > 80


def test_the_papers_form_refuses_the_matchings_settings():
    with pytest.raises(InputError, match="form=matching"):
        Transport(form="paper", decay=3)
