"""A `constraint` in the env's masks, and in sampling, search and training."""

import itertools
import json
import re

import gymnasium as gym
import jsonschema
import numpy as np
import pytest
import regex
import tiny_models
from helpers import SENTENCES, collect
from hypothesis import given
from hypothesis import strategies as st

from textgym import InputError
from textgym.agents import GRPO, PPO, Reinforce, SelfCritical, load_policy
from textgym.integrations import VectorTopK

PROMPTED, PATTERN = "textgym/Prompted-v0", r"(Yes|No)(, I do)?[.!]( [0-9]\.[0-9])?"
SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "integer", "minimum": 0, "maximum": 99}, "name": {"enum": ["a:b", "é"]}},
    "required": ["id", "name"],
    "additionalProperties": False,
    "x-guidance": {"whitespace_flexible": False},
}
CONSTRAINTS = {
    "regex": (PATTERN, lambda text: re.fullmatch(PATTERN, text)),
    "json_schema": (SCHEMA, lambda text: jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text))),
    "grammar": (
        'start: "(" start ")" | "x"',
        lambda text: text == "(" * (len(text) // 2) + "x" + ")" * (len(text) // 2),
    ),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {
        "bytes": tiny_models.save_chat(tmp_path_factory.mktemp("bytes")),
        "metaspace": tiny_models.save_chat(tmp_path_factory.mktemp("metaspace"), "metaspace"),
        "mbart": tiny_models.save(tmp_path_factory.mktemp("mbart"), "mbart", generation={"forced_bos_token_id": 3}),
    }
    return {kind: f"hf:{folder}" for kind, folder in folders.items()}


def make(models, rows=3, **settings):
    return gym.make_vec(PROMPTED, rows, **{"vocabulary": models["bytes"], "data": ["Say"], "reward": [], **settings})


@pytest.mark.parametrize("decoding", [{"seed": 0}, {"seed": 0, "top_k": 3}, {"beam": 3}], ids=str)
@pytest.mark.parametrize(
    ("model", "kind"), [*itertools.product(["bytes"], CONSTRAINTS), ("metaspace", "regex"), ("mbart", "regex")]
)
def test_every_completion_conforms(models, model, kind, decoding):
    source, conforms = CONSTRAINTS[kind]
    settings = {"constraint": {kind: source}, "stop_words": [".", ":", "(("], "max_length": 60, **decoding}
    texts = load_policy(models[model]).generate([f"Say {number}" for number in range(24)], **settings)
    assert all(conforms(text) for text in texts if len(text) < 60), texts
    assert min(map(len, texts)) < 60


@given(seed=st.integers(0, 99))
def test_masks_are_those_of_a_partial_match(seed):
    """With characters as the actions, every way to write a text is the tokenizer's own."""
    envs = gym.make_vec(SENTENCES, 3, characters=True, vocabulary=None, reward=[], constraint={"regex": PATTERN})
    vocab, random, texts = envs.unwrapped.vocab, np.random.default_rng(seed), [""] * 3
    envs.reset(seed=seed)
    is_over = np.zeros(3, bool)
    for _ in range(16):
        masks = envs.unwrapped.action_masks()
        for text, mask in itertools.compress(zip(texts, masks, strict=True), ~is_over):
            expected = [bool(piece and regex.fullmatch(PATTERN, text + piece, partial=True)) for piece in vocab.texts]
            expected[vocab.eos_id] = bool(regex.fullmatch(PATTERN, text))
            assert mask.tolist() == expected
        observation, _, is_over, _, info = envs.step(np.array([random.choice(mask.nonzero()[0]) for mask in masks]))
        assert all(re.fullmatch(PATTERN, text) for text in info.get("text", np.full(3, ""))[is_over])
        texts = [*map(vocab.decode, observation["prefix"])]


def test_after_a_forbidden_action_only_the_end_is_allowed(models):
    envs = make(models, 1, constraint={"regex": "a+"})
    envs.reset()
    envs.step(np.array(envs.unwrapped.vocab.encode("b")))
    assert envs.unwrapped.action_masks().nonzero()[1].tolist() == [2, 3]


@pytest.mark.parametrize("agent", [GRPO, PPO, SelfCritical])
def test_training_conforms_and_its_kl_starts_at_0(models, agent):
    texts = []
    settings = {"data": ["Say", "Say no"], "batch_size": 8, "lr": 0.01, "banned": ["!"]}
    trainer = agent(
        PROMPTED,
        models["bytes"],
        reward=lambda completions: texts.extend(completions) or [*map(len, completions)],
        constraint={"regex": PATTERN},
        **settings,
    ).learn(3)
    assert trainer.history[0]["kl"] == pytest.approx(0, abs=1e-5)
    assert trainer.history[-1]["kl"] != 0
    assert all(re.fullmatch(PATTERN, text) and "!" not in text for text in texts + trainer.policy.generate(["a"] * 8))


def in_turn(prefix):
    return [] if len(prefix) == 4 else range(100 + len(prefix), 200, 4)


def test_a_function_constrains_words():
    agent = Reinforce(SENTENCES, constraint=in_turn, batch_size=4, stop_words=[])
    samples = collect(agent, "samples", "log_ratios")
    assert samples.kl == pytest.approx(0, abs=1e-4)
    for *words, end in samples.samples.completions.tolist():
        assert ([word % 4 for word in words], end) == ([0, 1, 2, 3], agent.policy.vocab.eos_id)
    envs = VectorTopK(gym.make_vec(SENTENCES, 2, constraint=in_turn), k=30)
    assert (envs.reset(seed=0)[0]["candidates"] % 4 == 0).all()
    assert envs.action_masks().sum(1).tolist() == [25, 25]


@pytest.mark.usefixtures("few_episodes")
def test_a_runs_function_is_code_that_needs_trust(cli, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text("def only(prefix):\n    return [] if prefix else [100]\n")
    assert cli("train", "constraint=own.py:only", "updates=1", "batch_size=4", "--out", "run").returncode == 0
    word = load_policy("wikitext2").vocab.words[100]
    assert cli("generate", "run", "--prompt", "The").stdout == f"The {word}\n"
    monkeypatch.setenv("TEXTGYM_CACHE", str(tmp_path / "someone else's"))
    (tmp_path / "own.py").write_text("open('ran', 'w')\n" + (tmp_path / "own.py").read_text())
    for command in (["generate", "run"], ["evaluate", "run"], ["train", "--out", "run", "--resume"]):
        assert "--trust" in cli(*command).stderr
    assert cli("generate", "run", "constraint=null").returncode == 0
    assert not (tmp_path / "ran").exists()
    assert cli("generate", "run", "--prompt", "The", "--trust").stdout == f"The {word}\n"


@pytest.mark.usefixtures("few_episodes")
def test_a_run_keeps_a_schema(models, cli, tmp_path):
    settings = {"data": ["Say"], "reward": {"name": "json_schema", "schema": SCHEMA}, "batch_size": 4}
    GRPO(PROMPTED, models["bytes"], constraint={"json_schema": SCHEMA}, **settings).learn(1).save(tmp_path / "run")
    assert json.loads(cli("evaluate", "run", "--json").stdout)["reward"] == 1
    assert CONSTRAINTS["json_schema"][1](*load_policy(tmp_path / "run").generate("Say"))


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"regex": r"[^\s\S]"}, "allows no text"),
        ({"regex": r"a[^\s\S]"}, "allows no text"),
        ({"grammar": "start: start"}, "allows no text"),
        ({"grammar": 'start: "a" start'}, "allows no text"),
        ({"json_schema": {"type": "integer", "minimum": 2, "maximum": 1}}, "cannot be used.*minimum"),
        ({"regex": "("}, "cannot be used"),
        ({"grammar": "start: missing"}, "cannot be used.*missing"),
        ({"pattern": "a"}, "Expected"),
        (r"\d+", "Expected"),
        (r"Answer: \d+", "Expected"),
        (lambda prefix: [], "no first action"),
        (lambda prefix: ["a"], "list of actions below"),
        (lambda prefix: prefix[0], "IndexError"),
    ],
)
def test_a_bad_constraint_is_refused_as_the_env_is_made(models, constraint, message):
    with pytest.raises(InputError, match=message):
        make(models, constraint=constraint)


def test_words_take_only_a_function():
    with pytest.raises(InputError, match="For words, give a function"):
        gym.make(SENTENCES, constraint={"regex": "a"})


def test_a_tag_that_is_a_special_token_can_be_demanded(models):
    [text] = load_policy(models["bytes"]).generate("Say", constraint={"regex": "<think>[a-c]</think>"})
    assert re.fullmatch("<think>[a-c]</think>", text)


@pytest.mark.usefixtures("hub")
def test_t5_conforms_or_says_what_it_cannot_write():
    policy, pattern = load_policy("hf:google/flan-t5-small"), r"(yes|no), it is [a-z]{2,5}\."
    assert all(re.fullmatch(pattern, text) for text in policy.generate(["Ice?"] * 3, constraint={"regex": pattern}))
    with pytest.raises(InputError, match="lacks a character"):
        policy.generate("Ice?", constraint={"regex": r"[ab] \{\}"})
