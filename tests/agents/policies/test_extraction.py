"""Sentences as actions, and the extractor-abstractor."""

import json

import gymnasium as gym
import numpy as np
import pytest

import textgym
from textgym import InputError

ID = "textgym/SentenceExtraction-v0"
DOCUMENT = {"prompt": "Rain fell. The zebra won the race! Nobody came", "references": "The zebra won. Rain."}


def documents(count):
    random, animals = np.random.default_rng(0), ["cat", "dog", "eel", "fox", "hen", "owl"]
    for _ in range(count):
        winner, *others = random.permutation(animals)[:3]
        sentences = random.permutation(
            [f"the {winner} clearly won today .", *(f"a {other} slept ." for other in others)]
        )
        yield {"prompt": " ".join(sentences), "references": f"{winner} won ."}


def test_picks_say_their_sentences_once():
    env = gym.make(ID, data=[DOCUMENT], max_length=6)
    ids = env.unwrapped.vocab.ids
    assert "!" in env.unwrapped.prompt_vocab  # rare as it is, a policy must see where sentences end
    env.reset()
    steps = [
        env.step(ids[name])
        for name in ("<sentence:1>", "<sentence:1>", "<sentence:7>", "<unk>", "<sentence:2>", "<eos>")
    ]
    assert steps[-1][4]["text"] == "the zebra won the race! nobody came"
    assert [step[1] for step in steps[1:4]] == [0, 0, 0]
    [expected] = textgym.score(
        ["rougeL", "rouge1"], ["the zebra won the race ! nobody came"], ["the zebra won . rain ."]
    )
    assert sum(step[1] for step in steps) == pytest.approx(expected)


def test_references_align_with_the_sentences_of_highest_recall():
    envs = gym.make_vec(ID, 1, data=[DOCUMENT])
    envs.reset()
    actions, lengths = envs.reference_actions(np.zeros(1, int))
    assert [envs.vocab.words[action] for action in actions[0, : lengths[0]]] == [
        "<sentence:1>",
        "<sentence:0>",
        "<eos>",
    ]
    pairs = gym.make("textgym/Summarization-v0", data=[DOCUMENT], aligned=True).unwrapped.examples
    assert list(pairs) == [("the zebra won the race!", ["the zebra won."]), ("rain fell.", ["rain."])]


def test_the_pipeline_learns_to_pick_and_rewrite(cli, tmp_path):
    (tmp_path / "docs.jsonl").write_text("\n".join(map(json.dumps, documents(300))))
    small = "data=docs.jsonl", "width=24", "held_out=0.1", "pretrain.lr=0.02", "precision=float32", "report=false"
    assert (
        cli(
            "train", "abstractor", *small, "pretrain.epochs=12", "updates=1", "encoder_width=8", "--out", "rewrites"
        ).returncode
        == 0
    )
    from_scratch = "pretrain.updates=0", "updates=60", "lr=0.01"
    trained = cli("train", "extractor", *small, *from_scratch, "abstractor=rewrites", "--out", "picks")
    assert trained.returncode == 0, trained.stderr
    assert json.loads(cli("evaluate", "picks", "--json").stdout)["rougeL"] > 95
    assert cli("generate", "picks", "--prompt", "A cat slept. The owl clearly won today.").stdout == "owl won .\n"


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [(ID, {"keep": "last"}, "keep=first"), ("textgym/Reverse-v0", {"abstractor": "x"}, "sentences=")],
)
def test_settings_that_do_not_go_together_are_refused(env_id, settings, message):
    with pytest.raises(InputError, match=message):
        gym.make(env_id, **settings)
