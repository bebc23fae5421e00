"""The comparison methods: each one's limit, what it says, and that it learns."""

from dataclasses import replace
from unittest import mock

import gymnasium as gym
import numpy as np
import oracles
import pytest
import torch
from helpers import SENTENCES, collect, loss_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from textgym import InputError
from textgym.agents import Trainer
from textgym.agents.objectives import OBJECTIVES
from textgym.agents.objectives.raml import corrupted
from textgym.agents.objectives.selection import copied
from textgym.agents.policies.padded import Padded
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.recipes import Recipe, recipe_with

REVERSE = {"id": "textgym/Reverse-v0", "vocab_size": 7, "max_prompt_length": 3, "max_length": 4}
IDS = st.lists(st.integers(0, 3), max_size=9)


def trainer(objectives, policy=None, env=None, **keys):
    policy = policy or {"name": "seq2seq", "width": 24, "dropout": 0}
    return Trainer(*trainer_parts(Recipe(env=REVERSE | (env or {}), policy=policy, objectives=objectives, **keys)))


def gradient(learner, name, **settings):
    objective, weights = OBJECTIVES[name](**settings), list(learner.policy.parameters())
    loss = loss_of(objective, collect(learner, *objective.needs), objective.make_head(learner.policy))
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights, materialize_grads=True)])


def right_start(said):
    pairs = zip(said.words, said.references[0].split(), strict=False)
    matched = next((at for at, (word, wanted) in enumerate(pairs) if word != wanted), None)
    return (
        min(len(said.words), len(said.references[0].split())) - len(said.words) / 2
        if matched is None
        else matched - len(said.words)
    )


def exact_share(learner):
    examples = list(learner.task.env.examples)
    texts = learner.policy.generate([example.prompt for example in examples], temperature=0)
    return np.mean([text == example.references[0] for text, example in zip(texts, examples, strict=True)])


@pytest.mark.parametrize("policy", ["lstm", "seq2seq", "pointer"])
@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("scheduled_sampling", {"own_words": 0}),
        ("raml", {"temperature": 1e-6}),
        ("mixer", {"forced": 1, "likelihood_share": 1}),
        ("spg", {"own_words": 0, "penalty": 0}),
        ("erpo", {"own_words": 0, "reward_words": 0}),
    ],
)
def test_a_methods_limit_is_likelihood_training(name, limit, policy):
    learner = trainer({name: {}}, {"name": policy, "width": 8, "dropout": 0}, {"reward": right_start}, batch_size=16)
    expected = gradient(learner, "likelihood")
    torch.testing.assert_close(gradient(learner, name, **limit), expected, atol=1e-6, rtol=1e-4)
    away = {
        "scheduled_sampling": {"own_words": 0.5},
        "mixer": {"forced": 0.3},
        "erpo": {"own_words": 1},
        "raml": {"temperature": 9},
    }.get(name, {})
    assert not torch.allclose(gradient(learner, name, **away), expected, atol=1e-5)


@pytest.mark.parametrize(
    "objectives",
    [
        {"scheduled_sampling": {}},
        {"raml": {"temperature": 0.1}},
        {"mixer": {}},
        {"spg": {"penalty": 0}},
        {"erpo": {"penalty": 0}},
        {"likelihood": {}, "seq2seq_ot": {"weight": 0.1, "iterations": 10}},
    ],
    ids=lambda objectives: list(objectives)[-1],
)
def test_a_method_learns_to_reverse(objectives):
    env = {"reward": right_start} if "spg" in objectives else {}  # ROUGE-L would gain from any of the words first
    learner = trainer(objectives, env=env, lr=0.02, lr_schedule={0.5: 1, 1: 0}, batch_size=32)
    assert exact_share(learner) < 0.1
    assert exact_share(learner.learn(150)) > 0.8


def test_seq2seq_ot_is_the_distance_to_the_reference_and_to_the_source():
    learner = trainer(
        {"seq2seq_ot": {}},
        batch_size=1,
        env={"data": [{"prompt": "a b b", "references": "c d"}], "shared_vocabulary": False},
    )
    rollout, policy = collect(learner, "teacher_forced"), learner.policy
    with torch.no_grad():
        predicted = rollout.teacher_forced.distribution.logits().softmax(1)[:2] @ policy.words.tables[0]
        texts = policy.words.embed(rollout.targets.flat[:2]), policy.source_table[rollout.prompts.flat]
        reference, source = (
            oracles.earth_movers(cdist(predicted.double().numpy(), each.double().numpy(), "cosine")) for each in texts
        )
        loss = OBJECTIVES["seq2seq_ot"](soft_copy=0.5, iterations=2000).loss(rollout, None)
    assert loss.item() == pytest.approx(reference + 0.5 * source, abs=1e-3)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 4))
def test_a_corruption_is_one_short_span_before_the_last_action(lengths, longest):
    changed = corrupted(Padded.of([[0] * length for length in lengths], "cpu"), torch.tensor([7]), longest) == 7
    for row, length in zip(changed.tolist(), lengths, strict=True):
        places = np.flatnonzero(row)
        assert (length > 1) <= len(places) <= longest
        assert not len(places) or (places[-1] < length - 1 and places[-1] - places[0] + 1 == len(places))


def test_the_reward_draws_words_by_the_envs_gains():
    data = [{"prompt": "x", "references": "a b"}]
    learner = trainer({"erpo": {}}, env={"data": data, "vocabulary": list("abxy"), "reward": "rouge1"}, batch_size=1)
    rollout, ids = collect(learner, "targets", "envs"), learner.policy.vocab.ids
    learner.task.envs.step(np.array([ids["a"]]))
    [logits] = OBJECTIVES["erpo"](sharpness=3).gain_logits(rollout, torch.tensor([0]), 1, torch.tensor([ids["a"]]))
    # From 2/3, "b" gains 1/3, ending nothing, and any other word -1/6; a repeat and an early end cost 1.
    expected = {"a": -9, "b": 0, "x": -3, "y": -3, "<eos>": -8, "<unk>": -3}
    assert dict(zip(ids, logits.tolist(), strict=True)) == pytest.approx(expected, abs=1e-4)


def test_q_learning_rests_at_the_prior_and_finds_the_reweighted_one():
    task = {"data": [{"prompt": "a"}], "vocabulary": ["a", "b"], "max_length": 2, "tokenized": True}
    policy = {"name": "lstm", "width": 8, "layers": 1}
    assert gradient(trainer({"q_learning": {}}, policy, task | {"reward": []}), "q_learning").abs().max() < 1e-7

    task["reward"] = lambda said: said.words == ["b", "a"]
    learner = trainer(
        {"q_learning": {"scale": 2, "discount": 1}},
        policy,
        task,
        lr=0.02,
        lr_schedule={0: 1, 1: 0},
        head_lr=0.01,
        batch_size=128,
    ).learn(400)
    chance, learned = (
        each.log_probs(Padded.of([[0]], "cpu"), Padded.of([[1, 0]], "cpu")).sum().exp().item()
        for each in (learner.task.prior, learner.policy)
    )
    assert learned == pytest.approx(chance * np.e**2 / (chance * np.e**2 + 1 - chance), abs=0.05)
    history = trainer({"q_learning": {"variant": "q", "scale": 5}}, policy, task, lr=0.02).learn(100).history
    assert history[-1]["reward"] > 0.4 > history[0]["reward"]


def test_q_learning_pays_the_kl_cost():
    """The best policy is then the prior reweighted by exp(scale * reward / (1 + scale * kl))."""
    task = {"data": [{"prompt": "a"}], "vocabulary": ["a", "b"], "max_length": 1, "tokenized": True}
    task["reward"] = lambda completion: completion.words == ["b"]
    rates = {"lr": 0.02, "lr_schedule": {0: 1, 1: 0}, "head_lr": 0.01}
    learner = trainer({"q_learning": {"scale": 2}}, {"name": "lstm", "width": 8}, task, kl=0.5, **rates).learn(300)
    chance, learned = (
        each.log_probs(Padded.of([[0]], "cpu"), Padded.of([[1]], "cpu")).exp().item()
        for each in (learner.task.prior, learner.policy)
    )
    assert learned == pytest.approx(chance * np.e / (chance * np.e + 1 - chance), abs=0.03)


def test_a_bare_key_that_two_sections_hold_is_refused_with_both():
    with pytest.raises(InputError, match=r"objectives\.likelihood\.weight or objectives\.transport\.weight"):
        recipe_with("translation-otrl", {"weight": 2})

    class Clipping(OBJECTIVES["likelihood"]):
        clip: float = 1

    with mock.patch.dict(OBJECTIVES, likelihood=Clipping):
        with pytest.raises(InputError, match=r"training\.clip or objectives\.likelihood\.clip"):
            recipe_with("translation-otrl", {"clip": 2})
        assert recipe_with("translation-otrl", {"training.clip": 2}).clip == 2
    assert recipe_with("translation", {"max_length": 9, "clip": 3}).env["max_length"] == 9


def test_summed_vectors_learn_the_next_word_with_no_prior(tmp_path):
    (tmp_path / "vectors.txt").write_text("a 1 0 0\nb 0 1 0\nc 0 0 1\n")
    data = [{"prompt": prompt, "references": rest} for prompt, rest in (("a", "b c"), ("c", "a a"))]
    task = {"data": data, "max_length": 2, "reward": {"name": "next_word", "embeddings": tmp_path / "vectors.txt"}}
    learner = trainer({"reinforce": {}}, {"name": "summed", "width": 32}, task, lr=0.01, entropy=0.2).learn(200)
    assert learner.policy.generate(["a", "c"], temperature=0) == ["b c", "a a"]


def test_characters_are_judged_as_words():
    env = gym.make(SENTENCES, characters=True, reward=[{"name": "rouge1", "pay": "dense"}], max_length=30)
    vocab = env.unwrapped.vocab
    observation, _ = env.reset(options={"prompt": "It  is", "references": "a cat."})
    assert (len(vocab), vocab.decode(observation["prompt"])) == (97, "It is")
    steps = [env.step(action) for action in vocab.encode(" a cats.")]
    assert np.cumsum([step[1] for step in steps]) == pytest.approx([0, 2 / 3, 2 / 3, 1 / 2, 1 / 2, 1, 1 / 2, 1 / 2])
    assert (steps[-1][2], steps[-1][4]["text"]) == (True, " a cats.")


def test_a_character_model_is_trained_on_text_and_then_acts(cli, tmp_path):
    (tmp_path / "text.txt").write_text("The cät sat. The dog ran!\n\n" * 200)
    small = "width=32", "updates=120", "batch_size=16", "window=16", "lr=0.03"
    assert cli("train", "character-model", "data=text.txt", *small, "--out", "chars").returncode == 0
    assert cli("generate", "chars", "--prompt", "The c", "--temperature", 0).stdout == "The cät sat.\n"
    assert cli("train", "policy=chars", "reward=short", "updates=2", "--out", "run").returncode == 0


def test_copied_spans_are_tagged_the_first_time():
    assert copied([1, 2, 3, 9, 1, 2, 3, 2, 4], [4, 1, 2, 3]) == [*[True] * 3, *[False] * 4, True, True]


@given(IDS, IDS)
def test_only_the_references_words_are_tagged_and_each_shared_one_somewhere(prompt, reference):
    assert {word for word, tag in zip(prompt, copied(prompt, reference), strict=True) if tag} == {*prompt} & {
        *reference
    }


def test_a_selector_learns_and_masks_the_copying():
    random = np.random.default_rng(0)
    pairs = [random.integers(1000, size=2) for _ in range(200)]
    data = [{"prompt": f"skip s{other} take t{word}", "references": f"t{word}"} for word, other in pairs]
    env = {
        "id": "textgym/Summarization-v0",
        "data": data,
        "max_prompt_length": 4,
        "max_length": 1,
        "vocab_size": 4,
        "tokenized": True,
    }
    recipe = Recipe(
        env=env, policy={"name": "pointer", "width": 8, "selector": True}, objectives={"selection": {}}, lr=0.02
    )
    policy = Trainer(*trainer_parts(recipe)).learn(30).policy
    prompts = policy.take_prompts(["skip zebra take yak"])[0]
    assert (policy.selector(prompts) > 0).tolist() == [[False, False, False, True]]
    with torch.no_grad():
        policy.switch.bias.fill_(-20)  # it always copies
        state = policy.start(replace(prompts, copyable=policy.selector(prompts) > 0))
        assert policy.distribution(state).log_probs()[0, prompts.ids[0, 3]].exp() == pytest.approx(1, abs=1e-4)
    assert policy.generate("skip zebra take yak", beam=2, select=0.5) == ["yak"]
    with pytest.raises(InputError, match="selector=true"):
        trainer({"selection": {}}).learn(1)
