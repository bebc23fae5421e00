"""The Gymnasium contract, and the rules of an episode."""

import copy
import pickle
import subprocess
import sys
import warnings
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from helpers import SENTENCES, say, word_env

import textgym
from textgym import InputError
from textgym.envs.codecs.base import ActionCodec
from textgym.envs.config import config_of
from textgym.envs.core import Core


def likely_actions(generator, vocab, size):
    """Frequent words, so that stops, end tokens and matches all occur."""
    return generator.integers(min(len(vocab), 25), size=size)


def test_every_id_passes_the_checker_without_a_warning(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id).unwrapped)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED])
def test_vector_episodes_equal_single_ones(env_id, mode):
    native = gym.make_vec(env_id, 5, autoreset_mode=mode, max_length=7)
    singles = gym.make_vec(env_id, 5, "sync", vector_kwargs={"autoreset_mode": mode}, max_length=7)
    assert native.observation_space == singles.observation_space
    assert native.action_space == singles.action_space
    assert data_equivalence(native.reset(seed=3), singles.reset(seed=3), exact=True)
    generator, endings = np.random.default_rng(0), 0
    for _ in range(60):
        actions = likely_actions(generator, native.vocab, 5)
        (*ours, info), (*theirs, expected) = native.step(actions), singles.step(actions)
        assert data_equivalence(ours, theirs, exact=True)
        ended = ours[2]
        endings += ended.sum()
        if mode is AutoresetMode.SAME_STEP and ended.any():
            assert data_equivalence(list(info["final_obs"]), list(expected["final_obs"]), exact=True)
            info, expected = info["final_info"], expected["final_info"]
        assert data_equivalence({key: info[key] for key in expected}, expected, exact=True)
        if mode is AutoresetMode.DISABLED and ended.any():
            restarted = (envs.reset(options={"reset_mask": ended}) for envs in (native, singles))
            assert data_equivalence(*restarted, exact=True)
    assert endings > 30


FIELDS = {"answer": 1, "keywords": ["the"]}


@pytest.mark.parametrize("duplicate", [lambda env: pickle.loads(pickle.dumps(env)), copy.deepcopy])
@pytest.mark.parametrize("options", [None, {"prompt": "cat", "references": ["the , of Zyzzyva"], "fields": FIELDS}])
def test_a_copy_continues_mid_episode(env_id, duplicate, options):
    env = gym.make_vec(env_id, 3, max_length=9)
    env.reset(seed=1, options=options and options | ({"prompt": "3.png"} if "Captions" in env_id else {}))
    actions = likely_actions(np.random.default_rng(1), env.vocab, (30, 3))
    for action in actions[:3]:
        env.step(action)
    twin = duplicate(env)
    for action in actions[3:]:
        assert data_equivalence(env.step(action), twin.step(action))


def test_the_example_in_the_design():
    env = gym.make(SENTENCES, reward=[{"name": "bleu", "pay": "dense"}, {"name": "validity", "weight": 0.4}])
    vocab = env.unwrapped.vocab
    observation, _ = env.reset(seed=0, options={"prompt": "The film", "references": ["was a success."]})
    assert vocab.decode(observation["prompt"]) == "The film"
    assert observation["prompt_length"].tolist() == [2]
    steps = [env.step(word) for word in vocab.encode("was a success.")]
    assert sum(step[1] for step in steps) == pytest.approx(1)
    assert [step[2] for step in steps] == [False, False, False, True]
    assert all(type(share) is float for step in steps for share in step[4]["rewards"].values())
    assert steps[-1][4]["text"] == vocab.decode(steps[-1][0]["prefix"]) == "was a success ."
    with pytest.raises(InputError, match="'bleu' needs references"):
        env.reset()
    with pytest.raises(InputError, match="'bleu' needs references"):
        env.reset(options={"prompt": "The film"})


@pytest.mark.parametrize(
    ("words", "cause", "text"),
    [
        ("the <eos>", "end_token", "the"),
        ("the !", "stop_word", "the !"),
        ("a a a", "max_length", "a a a"),
        ("<eos>", "end_token", ""),
    ],
)
def test_every_ending_terminates_and_names_its_cause(words, cause, text):
    env = gym.make(SENTENCES, max_length=3)
    _, info = say(env, words)
    assert (info["ended_by"], info["text"]) == (cause, text)
    with pytest.raises(gym.error.ResetNeeded, match="has ended"):
        env.step(0)


@pytest.mark.parametrize("action", [-1, 33278, 1 << 40, 1 << 70, 1.5, "the", None])
def test_a_bad_action_changes_nothing(action):
    env = gym.make(SENTENCES).unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match="ction"):
        env.step(action)
    assert env.step(np.array(0))[0]["prefix_length"] == 1


def test_bad_actions_of_a_vector_env_change_nothing():
    envs = gym.make_vec(SENTENCES, 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0)
    for actions in ([0, envs.vocab.pad_id], [0], [0.0, 1.0]):
        with pytest.raises(InputError, match="ction"):
            envs.step(actions)
    assert envs.step([0, 0])[0]["prefix_length"].tolist() == [[1], [1]]


def test_without_autoreset_a_finished_row_ignores_its_action_and_pays_nothing():
    envs = gym.make_vec(SENTENCES, 2, autoreset_mode="Disabled", reward="long")
    envs.reset(seed=0)
    envs.step([envs.vocab.eos_id, 0])
    observation, rewards, ended, _, _ = envs.step([envs.vocab.pad_id, 0])
    assert (rewards.tolist(), ended.tolist()) == ([0, 1], [True, False])
    assert observation["prefix_length"].tolist() == [[1], [2]]


@pytest.mark.parametrize("count", [1, 2, 12, 97])
def test_a_seeded_pass_visits_each_example_once(count):
    prompts = [f"w{number}" for number in range(count)]
    env = word_env("long", prompts, prompts)
    seen = [env.reset(seed=5)[0]["prompt"][0], *(env.reset()[0]["prompt"][0] for _ in range(count - 1))]
    assert sorted(seen) == list(range(count))
    envs = gym.make_vec(SENTENCES, count, data=prompts, vocabulary=prompts, reward="long")
    assert sorted(envs.reset(seed=9)[0]["prompt"][:, 0]) == list(range(count))


def test_trainers_can_choose_examples_and_read_their_references():
    envs = gym.make_vec("textgym/Reverse-v0", 3)
    observation, _ = envs.reset(options={"examples": [4, 4, 9]})
    assert [envs.vocab.decode(row) for row in observation["prompt"]] == [envs.examples[i].prompt for i in (4, 4, 9)]
    assert envs.examples[9].references == [" ".join(envs.examples[9].prompt.split()[::-1])]
    for examples in ([0, 1, len(envs.examples)], [0, 1, -1], [0, 1], [0.5, 1, 2]):
        with pytest.raises(InputError, match="example"):
            envs.reset(options={"examples": examples})


def test_a_given_prompt_in_one_row_leaves_the_others_playing():
    mixed, plain = (gym.make_vec("textgym/Reverse-v0", 2, max_length=4) for _ in range(2))
    for envs in (mixed, plain):
        envs.reset(seed=0)
        envs.step([1, 1])
    mixed.reset(options={"reset_mask": np.array([True, False]), "prompt": "cat", "references": "dog"})
    dog = mixed.vocab.ids["dog"]
    assert mixed.step([dog, 2])[1].tolist() == [1, plain.step([dog, 2])[1][1]]
    for action in np.random.default_rng(0).integers(10, size=(20, 2)):
        assert mixed.step(action)[1][1] == plain.step(action)[1][1]


def test_each_row_can_have_its_own_prompt_and_unknown_words_are_reported():
    envs = gym.make_vec(SENTENCES, 2)
    observation, info = envs.reset(options={"prompt": ["The Zyzzyva", "It"]})
    assert [envs.vocab.decode(row) for row in observation["prompt"]] == ["The <unk>", "It"]
    assert list(info["unknown_words"]) == [["Zyzzyva"], []]
    with pytest.raises(InputError, match="max_prompt_length"):
        envs.reset(options={"prompt": "the " * 65})


def test_gains_are_the_rewards_that_dense_pay_would_give():
    reward = [{"name": name, "pay": "dense"} for name in ("rougeL", "repetition", "length", "cider", "chrf")]
    envs = gym.make_vec("textgym/Reverse-v0", 4, reward=reward, autoreset_mode="Disabled")
    envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(len(envs.vocab), size=(12, 4)):
        gains = envs.gains(np.arange(len(envs.vocab)))
        assert envs.step(actions)[1] == pytest.approx(gains[np.arange(4), actions], abs=1e-12)
    with pytest.raises(InputError, match="out of range"):
        envs.reset(seed=0), envs.gains([99])


def test_banned_words_show_in_the_mask_and_stay_legal():
    env = gym.make(SENTENCES, banned=["<unk>", "no"])
    assert np.flatnonzero(~env.unwrapped.action_masks()).tolist() == sorted(env.unwrapped.vocab.encode("<unk> no"))
    assert say(env, "<unk> .")[1]["text"] == "<unk> ."
    assert gym.make_vec(SENTENCES, 3, banned="no").action_masks().sum(1).tolist() == [33277] * 3


def test_rendering_shows_each_words_reward_and_no_control_characters():
    env = gym.make(SENTENCES, render_mode="ansi", reward="validity")
    say(env, "was <unk>", prompt="It \x07")
    assert env.render() == "\x1b[1mIt \\x07\x1b[0m was[+0.00] \x1b[31m<unk>[-1.00]\x1b[0m\nreturn -1.000"
    envs = gym.make_vec(SENTENCES, 2, render_mode="ansi", reward="long")
    envs.reset(seed=0), envs.step([0, 0])
    assert all("the[+1.00]" in frame for frame in envs.render())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_lenght": 3}, "Did you mean 'max_length'"),
        ({"reward": "validty"}, "Did you mean 'validity'"),
        ({"reward": {"name": "length", "mx": 3}}, "Did you mean 'max'"),
        ({"reward": {"name": "length", "pay": "often"}}, "pay: Input should be 'final'"),
        ({"reward": {"name": "length", "weight": float("nan")}}, "weight"),
        ({"max_length": 10**6}, "max_length"),
        ({"split": "tset"}, "Did you mean 'test'"),
        ({"banned": [False, True]}, "quote"),
        ({"banned": ["Zyzzyva"]}, "not in the vocabulary"),
        ({"data": "wikitxt2"}, "Did you mean 'wikitext2'"),
        ({"data": ["The"], "split": "test"}, "no test split"),
        ({"data": []}, "no examples"),
    ],
    ids=str,
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        gym.make(SENTENCES, **settings)


def test_the_built_in_splits_share_no_opening():
    splits = [
        {example.prompt for example in gym.make(SENTENCES, split=split).unwrapped.examples}
        for split in ("train", "valid", "test")
    ]
    assert len(set.union(*splits)) == sum(map(len, splits)) == 10_000


def test_a_users_yaml_file_is_an_id(tmp_path):
    (tmp_path / "env.yaml").write_text("data: [the cat]\nreward: long\nmax_length: 2\n")
    textgym.register("mine/Tiny-v0", tmp_path / "env.yaml", max_length=3)
    assert say(gym.make("mine/Tiny-v0"), "cat cat the")[0].sum() == 3
    assert gym.make_vec("mine/Tiny-v0", 2).config.max_length == 3
    (tmp_path / "env.yaml").write_text("data: [the cat]\nreward: long\nbanned: [no, on]\n")
    with pytest.raises(InputError, match=r"env\.yaml: banned: .*quote"):
        gym.make("mine/Tiny-v0")


def test_terms_score_the_unfinished_words_of_another_codec():
    class Letters(ActionCodec):
        letters: ClassVar = "ab_"

        def __init__(self, corpus, actions, counts, prompts):
            super().__init__(corpus, actions, counts, prompts)
            self.words, self.lengths = np.zeros_like(actions), np.zeros_like(counts)

        def decode(self, rows, known):
            for row in np.flatnonzero(rows):
                typed = "".join(self.letters[action] for action in self._actions[row, : self._counts[row]])
                ids = self._lexicon.add(typed.replace("_", " ").split())
                known[:, row] = np.minimum(known[:, row], max(len(ids) - 1, 0))
                self.words[row, : len(ids)], self.lengths[row] = ids, len(ids)

    reward = [{"name": name, "pay": "dense"} for name in ("bleu", "rougeL", "chrf", "repetition")]
    data = [{"prompt": "", "references": "ab a ab bb"}]
    core = Core(config_of(SENTENCES, {"reward": reward, "data": data, "vocabulary": list("ab_")}), 1, Letters)
    core.restart(np.ones(1, bool))
    total, typed = 0, "ab_a_ab_bbb_ab"
    for count, letter in enumerate(typed, 1):
        total += core.step(np.array([Letters.letters.index(letter)]))[0][-1, 0]
        assert [total] == pytest.approx(textgym.score(reward, [typed[:count].replace("_", " ")], ["ab a ab bb"]))


def test_an_env_needs_no_torch_enchant_or_nltk_data(tmp_path):
    program = """
import sys
sys.modules["enchant"] = None
import textgym, gymnasium as gym
assert not {"torch", "nltk", "numba"} & set(sys.modules)
for name in ("SentenceCompletion", "PositiveSentence"):
    env = gym.make(f"textgym:textgym/{name}-v0")
    env.reset(options={"prompt": "The Zyzzyva"})
    for word in env.unwrapped.vocab.encode("is good."):
        env.step(word)
assert "torch" not in sys.modules
for reward, advice in (("validity", "hunspell-en-us"), ("meteor", "nltk.downloader wordnet")):
    import nltk
    nltk.data.path.clear()
    try:
        textgym.score(reward, ["Zyzzyva"], ["Zyzzyva"])
    except textgym.InputError as error:
        assert advice in str(error)
    else:
        sys.exit(f"{reward} did not say what is missing")
"""
    result = subprocess.run(
        [sys.executable, "-c", program], env={"HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
