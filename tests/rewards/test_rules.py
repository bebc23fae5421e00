"""The rule rewards, the ways to pay, and users' own terms."""

import pickle
from importlib.resources import files
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from helpers import SENTENCES, say, word_env
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError, score
from textgym.rewards import Bleu, Length, Long, Repetition, Short, Term, Validity, parse_reward
from textgym.rewards.spelling import hunspell_accepts, in_english, is_valid
from textgym.storage.saved_policies import vocabulary_of

WORDS = ["the", "good", "bad", "not", "@-@", ",", ".", "!"]
RULES = ["validity", "short", "long", "length", "repetition", "sentiment"]
sentences = st.lists(st.sampled_from(WORDS), max_size=12)


class PerWord(Term):
    values: tuple[float, ...] = (0.1, -0.2, 1)

    def score(self, completion):
        return sum(self.values[: len(completion.words)])


@pytest.mark.parametrize("name", RULES)
def test_the_four_ways_to_pay(name):
    pays = ("final", "dense", "shaping", "each_step")
    env = word_env(
        [{"name": name, "pay": pay, "gamma": 0.9, "weight": 2, "label": pay} for pay in pays], WORDS, max_length=12
    )

    @given(sentences)
    def check(words):
        actions = [*words, "<eos>"][:12]
        env.reset()
        steps = [env.step(env.unwrapped.vocab.ids[word]) for word in actions]
        paid = {pay: np.array([step[4]["rewards"][pay] for step in steps]) for pay in pays}
        prefixes = [" ".join(words[: count + 1]) for count in range(len(actions))]
        scores = 2 * np.array(score(name, prefixes, tokenized=True))
        assert paid["each_step"] == pytest.approx(scores)
        assert paid["dense"].cumsum() == pytest.approx(scores)
        assert paid["final"] == pytest.approx([0] * (len(actions) - 1) + [scores[-1]])
        assert paid["shaping"] @ 0.9 ** np.arange(len(actions)) == pytest.approx(0, abs=1e-9)
        assert paid["shaping"][:-1] == pytest.approx((0.9 * scores - np.r_[0, scores[:-1]])[:-1])
        assert [step[1] for step in steps] == pytest.approx(sum(paid.values()))

    check()


@given(sentences, st.integers(1, 3))
def test_repetition_counts_ngrams_said_before(words, order):
    ngrams = [tuple(words[start : start + order]) for start in range(len(words) - order + 1)]
    text = [" ".join(words)]
    assert score(Repetition(order=order), text) == [len(set(ngrams)) - len(ngrams)]
    assert score(Repetition(order=order, form="unique_ratio"), text) == [len(set(ngrams)) / max(len(ngrams), 1)]


def test_lengths():
    texts = ["", ".", "a b .", "a b c d e f"]
    assert score(Short(decay=0.5), texts) == [0, 1, 0.25, 0]
    assert score(Long(), texts) == [0, 0, 2, 6]
    assert score(Length(min=2, max=4), texts) == [-1, -0.5, 0, -0.5]
    with pytest.raises(InputError, match="must not exceed"):
        Length(min=5, max=4)


def test_the_papers_mix():
    paper = 0.1 * Short(decay=1) + 0.4 * Validity(valid=0.1, invalid=-0.1)
    env = gym.make(SENTENCES, reward=paper + 0.5 * Repetition(form="unique_ratio", pay="each_step"))
    expected = [0.04 + 0.5, 0.04 + 0.25, -0.04 + 0.5 * 2 / 3, 0.1 + 0.04 + 0.5 * 3 / 4]
    assert say(env, "the the <unk> .")[0] == pytest.approx(expected)


def test_the_default_reward_pays_neither_for_silence_nor_for_rambling():
    env = gym.make(SENTENCES)
    ordinary = "was released in the spring and sold well , although critics found its story too slow for a comedy ."
    rambling = [word for word in env.unwrapped.vocab.words if word.isalpha() and word.islower()][:40]
    worse = [say(env, text)[0].sum() for text in ("<eos>", ".", rambling, "The New Jersey " * 7 + ".")]
    assert max(worse) < say(env, ordinary)[0].sum() - 0.2


@pytest.mark.parametrize("word", ["the", "London", ",", ".", "?", "1995", "1st", "'s", "'t", "didn", '"'])
def test_valid_words(word):
    assert score("validity", [word]) == [0]


@pytest.mark.parametrize("word", ["<unk>", "<eos>", "@-@", "@,@", "=", "colour", "Valkyria"])
def test_invalid_words(word):
    assert score("validity", [word]) == [-1]


def test_frozen_verdicts_are_hunspells_and_other_words_ask_it(hunspell):
    words = vocabulary_of("wikitext2").words
    assert [word for word in words if is_valid(word, in_english) != is_valid(word, hunspell_accepts)] == []
    assert score("validity", ["aardvarks", "london", "qwzx"]) == [0, 0, -1]


def test_a_users_word_list(tmp_path):
    (tmp_path / "words.txt").write_text("\ufeffZorp\r\n\r\nblip\r\n")
    for words in (["Zorp", "blip"], tmp_path / "words.txt", str(tmp_path / "words.txt")):
        assert score(Validity(words=words), ["zorp Blip .", "the"]) == [0, -1]
    assert Validity(words=["a"]).signature != Validity(words=["b"]).signature
    with pytest.raises(InputError, match="There is no file"):
        Validity(words="absent.txt")


def test_sentiment_is_nltks_vader_on_ordinary_text(monkeypatch):
    import nltk
    from nltk.sentiment.vader import SentimentIntensityAnalyzer

    monkeypatch.setattr(nltk.data, "path", [str(files("vaderSentiment"))])
    vader = SentimentIntensityAnalyzer("vader_lexicon.txt")

    @given(st.lists(st.sampled_from(["good", "BAD", "great!!", "not", "but", "very", "sad,", ":)", "-nice", "ok?!?"])))
    def check(words):
        assert score("sentiment", [" ".join(words)]) == [vader.polarity_scores(" ".join(words))["compound"]]

    check()
    negated = vader.polarity_scores("I don't love it!")["compound"]
    assert score("sentiment", ["I don 't love it !"], tokenized=True) == [negated]
    assert negated < 0


def test_a_term_class_pays_word_by_word_also_at_the_cap():
    env = word_env(PerWord(pay="dense"), WORDS, max_length=3)
    rewards, info = say(env, "the the the")
    assert rewards == pytest.approx([0.1, -0.2, 1])
    assert list(info["rewards"]) == ["perword"]


def test_a_term_class_can_score_whole_batches():
    class FirstId(Term):
        name: ClassVar = "first_id"

        def scorer(self, batch):
            return lambda due, known, scores: np.copyto(scores, batch.words[:, 0], where=due)

    assert say(word_env({"name": "first_id", "weight": 2}, WORDS), "bad the <eos>")[0].tolist() == [0, 0, 4]


def test_a_plain_function_sees_text_words_prompt_and_references():
    seen = []

    def spy(completion):
        seen.append((completion.text, completion.words, completion.prompt, completion.references))
        return True

    rewards, info = say(word_env(spy, WORDS), "not bad <eos>", prompt="the Zyzzyva", references=["good"])
    assert score(spy, ["a  b"], [["c", "d"]], prompts=["e f"]) == [1]
    assert seen == [("not bad", ["not", "bad"], "the Zyzzyva", ["good"]), ("a  b", ["a", "b"], "e f", ["c", "d"])]
    assert (rewards.tolist(), info["rewards"]) == ([0, 0, 1], {"spy": 1.0})


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None, "1", [1, 2]], ids=str)
def test_a_function_must_give_a_finite_number(value):
    def broken(completion):
        return value

    with pytest.raises(InputError, match=r"'broken' gave .* for 'good'"):
        say(word_env(["long", broken], WORDS), "good <eos>")
    with pytest.raises(InputError, match=r"'broken' gave .* for 'good'"):
        score(["long", broken], ["good"])


def test_code_by_name_survives_yaml_and_pickling(tmp_path):
    (tmp_path / "mine.py").write_text("def letters(completion):\n    return len(completion.text)\n")
    reward = parse_reward([{"name": f"{tmp_path}/mine.py:letters", "weight": 2}, PerWord(values=[5])])
    assert score(parse_reward(reward.to_config()), ["abc"]) == [11]
    env = pickle.loads(pickle.dumps(word_env(f"{tmp_path}/mine.py:letters", WORDS)))
    assert say(env, "good <eos>")[0].sum() == 4
    for name, message in {"mine.py:leters": "Did you mean 'letters'", "other.py:f": "no file"}.items():
        with pytest.raises(InputError, match=message):
            parse_reward(f"{tmp_path}/{name}")


def test_sums_signatures_and_repeated_names():
    reward = sum([0.4 * Validity(), Bleu(pay="dense")]) - Bleu(order=2) * 3
    listed = [
        {"name": "validity", "weight": 0.4},
        {"name": "bleu", "pay": "dense"},
        {"name": "bleu", "order": 2, "weight": -3},
    ]
    assert reward == parse_reward(listed) == parse_reward(reward.to_config())
    assert reward.keys == ("validity", "bleu", "bleu_2")
    assert str(reward).endswith(
        "-3 * bleu(pay=final, tokenize=13a/unspaced, lowercase=False, order=2, smooth=exp, effective_order=True)"
    )


def test_short_pays_for_a_stop_that_closing_marks_follow_where_actions_are_pieces():
    env = gym.make("textgym/Reverse-v0", data=["a"], characters=True, reward="short", tokenized=False)
    assert say(env, [*'ab.")', "<eos>"])[0].sum() == pytest.approx(0.9)
