"""Rewards that read an example's columns: the built-in checkers, and functions with TRL's signature."""

import asyncio
import functools
import json
from decimal import Decimal

import gymnasium as gym
import numpy as np
import pytest
from helpers import SENTENCES, say, word_env
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError, score
from textgym.integrations import trl_reward

ROWS = [
    {"prompt": "The film", "answer": "good", "meta": {"level": 1}},
    {"prompt": "The book", "answer": None, "meta": {"level": 2}, "extra": [1, 2]},
]
WORDS = ["dog", "dogs", "Ice", "cream", "ice", "ran", "."]


def checked(reward, text, answer):
    return score(reward, [text], fields=[{"answer": answer}])[0]


@pytest.mark.parametrize(
    ("text", "answer", "right"),
    [
        ("6 times 7 is 42.", 42, 1),
        ("42, or maybe 41", "42", 0),
        ("It costs $1,250.50!", "1250.5", 1),
        ("So 48/2 = 24.\n#### 72", "She sold 48/2 = <<48/2=24>>24.\n#### 72", 1),
        ("3/4", 0.75, 1),
        ("10-3", -3, 0),
        ("x = −3", -3, 1),
        ("1, 2,3", 3, 1),
        ("about .5", "1/2", 1),
        ("1e3", 1000, 1),
        ("0.00001", 1e-5, 1),
        ("1/0", 1, 0),
        ("9" * 5000, 1, 0),
        ("", 0, 0),
        ("0", 0, 1),
        ("7", [6, 7], 1),
        (r"\boxed{\frac{1}{2}}", r"So $\boxed{\dfrac{3}{2}}$ of 7.", 0),
        ("2", r"\frac12", 0),
        ("-0.5", r"-\frac{1}{2}", 1),
        ("答案是-5", "-5", 1),
        ("18 dollars", "$18 a day", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_number_reads_the_last_one(text, answer, right):
    assert checked("number", text, answer) == right


@given(st.decimals(-(10**9), 10**9, places=3))
def test_number_agrees_with_decimal(value):
    assert checked("number", f"It is {value:,}.", str(value)) == 1
    assert checked("number", f"It is {value:,}.", str(value + Decimal("0.001"))) == 0
    assert checked({"name": "number", "tolerance": 0.001}, f"{value}", str(value + Decimal("0.001"))) == 1


def test_a_checker_judges_a_tag_or_a_pattern():
    tagged, marked = {"name": "number", "tag": "answer"}, {"name": "exact_match", "within": "#### (.*)"}
    texts = ["<answer>1</answer><answer>2</answer> 3", "2", "<answer>2", "<answer></answer>2"]
    assert [checked(tagged, text, 2) for text in texts] == [1, 0, 0, 0]
    assert [checked(marked, text, "a b") for text in ["x\n#### a  b \ny", "a b", "#### A b"]] == [1, 0, 0]
    assert checked({"name": "exact_match", "ignore_case": True}, " STRASSE\n", ["weg", "Straße"]) == 1
    assert score("exact_match", ["a", "b"], ["a", "c"]) == [1, 0]


def test_regex_and_json_schema():
    texts = [" ab1 ", "xab1", "ab"]
    assert score({"name": "regex", "pattern": r"ab\d"}, texts) == [1, 1, 0]
    assert score({"name": "regex", "pattern": r"ab\d", "whole": True}, texts) == [1, 0, 0]
    schema = {"type": "object", "properties": {"id": {"type": "number"}}, "required": ["id"]}
    texts = [' {"id": 1}\n', '{"id": "1"}', '{"id": NaN}', '{"id": 1} and', "[" * 5000, ""]
    assert score({"name": "json_schema", "schema": schema}, texts) == [1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("reward", "fields", "message"),
    [
        ({"name": "regex", "pattern": "("}, {}, "not a regular expression"),
        ({"name": "json_schema", "schema": {"type": "thing"}}, {}, "not a JSON schema"),
        ({"name": "json_schema", "schema": {"$ref": "other.json"}}, {}, "refers to other.json"),
        ("number", {"solution": 1}, "needs a column 'answer'.*only 'solution'"),
        ("number", {"answer": "none"}, "'none' is not one number"),
        *(("number", {"answer": each}, "is not one number") for each in (r"2\sqrt{3}", r"2\pi", "2,5", "1 250")),
        ("keywords", {"keywords": {"a": 1}}, "the column 'keywords' must hold text"),
        (lambda completion: completion.fields["answer"], {"id": 1}, "no column 'answer', only 'id'"),
        (lambda completions, answer: [0], {"id": 1}, "needs a column 'answer'"),
        (lambda completions: [0, 1], {}, "gave 2 values for 1 completions"),
        (lambda completions: 0.5, {}, "gave 0.5 for 1 completions"),
        (lambda completions: ["1"], {}, "must give a number or None"),
        (lambda completions: [float("nan")], {}, "finite number"),
        (lambda completions: 1 / 0, {}, "ZeroDivisionError.*test_checkers.py"),
    ],
)
def test_a_fault_gets_one_message(reward, fields, message):
    with pytest.raises(InputError, match=message):
        score(reward, ["1"], fields=[fields])


def test_keywords_in_every_form():
    text = "The Dogs ate ice cream in the dog's park."
    cells = [["dog", "ice cream", "cat", "cream ice"], "dog, ice cream, cat, cream ice", "['dog' 'park' 'a' 'b']"]
    assert score("keywords", [text] * 3, fields=[{"Keywords": cell} for cell in cells]) == [0.5] * 3
    assert score({"name": "keywords", "words": "dogs parks", "stem": False}, [text]) == [0.5]
    assert score({"name": "keywords", "words": "dog park", "every": True}, [text, "dog"]) == [1, 0]
    assert score({"name": "keywords", "words": ["学校", "明天"]}, ["他没有去学校。"]) == [0.5]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=12))
def test_dense_keywords_follow_the_text(words):
    rows = [{"prompt": "", "keywords": ["dog", "ice cream", "cat"]}]
    env = word_env({"name": "keywords", "pay": "dense"}, WORDS, rows)
    env.reset(seed=0)
    total = 0
    for end, word in enumerate(words, 1):
        action, text = env.unwrapped.vocab.ids[word], " ".join(words[:end]).lower()
        gain = env.unwrapped.gains(range(len(WORDS)))[action]
        total += (reward := env.step(action)[1])
        assert (total, gain) == pytest.approx(((("dog" in text) + ("ice cream" in text)) / 3, reward))


@pytest.mark.parametrize("form", ["list", "jsonl", "csv"])
def test_a_function_sees_fields_and_the_ending(form, tmp_path):
    data, seen = ROWS, []
    if form != "list":
        lines = map(json.dumps, ROWS) if form == "jsonl" else ["Prompt;Answer", "The film;good", "The book;"]
        (data := tmp_path / f"rows.{form}").write_text("\n".join(lines))
    env = gym.make(SENTENCES, data=data, max_length=2, reward=lambda each: seen.append(each) or 0)
    for text in (["."], ["a", "a"], ["<eos>"]):
        say(env, text, examples=0)
    assert [each.ended_by for each in seen] == ["stop_word", "max_length", "end_token"]
    assert seen[0].fields["answer"] == "good"
    assert form == "csv" or seen[0].fields == {"answer": "good", "meta": {"level": 1}}
    say(env, ".", prompt="Own", fields={"answer": 3})
    assert seen[-1].fields == {"answer": 3}


def test_rows_that_differ_only_in_a_field_are_other_data():
    envs = [word_env("exact_match", ["a", "b"], [{"prompt": "", "answer": answer}]) for answer in "ab"]
    assert [say(env, "a <eos>")[0].sum() for env in envs] == [1, 0]


def test_a_missing_column_is_named_at_the_first_reset():
    with pytest.raises(InputError, match=r"needs a column 'keywords', and the data has none, only 'answer', 'meta'"):
        gym.make(SENTENCES, data=ROWS, reward="keywords").reset()


@pytest.mark.parametrize(
    ("answers", "message"), [(["1", "yes"], "at the prompt Q1: .*'yes'"), ([None, ""], "is blank")]
)
def test_unusable_answers_are_named_at_the_first_reset(answers, message):
    rows = [{"prompt": f"Q{number}", "answer": answer} for number, answer in enumerate(answers)]
    with pytest.raises(InputError, match=message):
        word_env("number", ["Q0", "Q1"], rows).reset(options={"examples": 0})


def test_a_reward_gets_its_own_copy_and_none_for_a_gap():
    rows = [{"prompt": "", "nums": [[1, 2, 3]], "gap": float("nan")}]
    env = word_env(lambda completions, nums, gap: [nums[0][0].pop() * (gap == [None])], ["a"], rows)
    assert [say(env, "<eos>")[0].sum() for _ in range(2)] == [3, 3]
    assert checked("exact_match", "42", 42.0) == 1


def test_a_batch_function_gets_trls_arguments_once():
    calls = []

    def reward(prompts, completions, answer, **columns):
        calls.append({"prompts": prompts, "completions": completions, "answer": answer, **columns})
        return [None if each is None else 2.0 for each in answer]

    envs = gym.make_vec(SENTENCES, 2, data=ROWS, reward=[reward, {"name": "repetition"}])
    envs.reset(options={"examples": [0, 1]})
    vocab = envs.unwrapped.vocab
    actions = np.array([vocab.encode("was . a a"), vocab.encode("a a a .")])
    rewards, info = envs.unwrapped.play(actions)
    [call] = calls
    assert (call["prompts"], call["completions"]) == (["The film", "The book"], ["was .", "a a a ."])
    assert (call["answer"], call["extra"], call["meta"][1]) == (["good", None], [None, [1, 2]], {"level": 2})
    assert call["completion_ids"] == [actions[0, :2].tolist(), actions[1].tolist()]
    assert info["rewards"]["reward"].tolist() == [[0, 2, 0, 0], [0, 0, 0, 0]]
    stepped = gym.make_vec(SENTENCES, 2, data=ROWS, reward=envs.unwrapped.reward, autoreset_mode="Disabled")
    stepped.reset(options={"examples": [0, 1]})
    assert np.stack([stepped.step(step)[1] for step in actions.T], 1) == pytest.approx(rewards)


def test_batch_functions_of_every_kind():
    async def waited(completions, **columns):
        await asyncio.sleep(0)
        return [*map(len, completions)]

    class Judge:
        def __call__(self, completions):
            return np.full(len(completions), len(completions))

    scaled = functools.partial(lambda completions, factor, Level=None: [factor * Level[0]], factor=3)
    assert score(waited, ["abc"]) == [3]
    assert score(scaled, ["a"], fields=[{"level": 2}]) == [6]
    assert score(Judge(), ["a " * 9000, "b", "c"]) == [3, 3, 3]


def test_trl_reward_passes_none_on():
    def odd(completions, answer, trainer_state, **columns):
        return [trainer_state if each == "3" else None for each in answer]

    batch = {"prompts": ["?"] * 3, "completions": ["2", "4", "3"], "answer": ["2", None, "3"], "trainer_state": 5}
    assert trl_reward("number")(**batch) == [1, None, 1]
    assert trl_reward(odd)(**batch) == [None, None, 5]
    assert trl_reward(["number", {"name": odd, "weight": 2}])(**batch) == [1, None, 11]
    assert trl_reward(lambda completion: completion.fields["answer"] == completion.text)(**batch) == [1, 0, 1]
