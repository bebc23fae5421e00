"""The transport loss, the OTRL agent, and recipes that pretrain."""

import itertools
import json
import signal

import gymnasium as gym
import numpy as np
import oracles
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import textgym
from textgym.agents import OTRL, MaximumLikelihood, Reinforce, SelfCritical, evaluate_policy, load_policy
from textgym.agents.objectives.transport import gumbel_softmax, ipot, transport_distance
from textgym.agents.training.order import Order
from textgym.agents.training.run_folder import RunFolder
from textgym.rewards import Transport
from textgym.storage.run_files import read_metrics

NUMBERS = {"eins": "one", "zwei": "two", "drei": "three", "vier": "four"}
PAIRS = [{"prompt": f"{a} {b}", "references": f"{NUMBERS[b]} {NUMBERS[a]}"} for a in NUMBERS for b in NUMBERS]
NAMES = [{"prompt": f"x {'y ' * (n % 3)}name N{n} z", "references": f"N{n} is here"} for n in range(100)]
RECIPE = """
env: {id: textgym/Translation-v0, data: {train: pairs.jsonl, valid: pairs.jsonl, test: pairs.jsonl}, max_length: 4}
policy: {width: 24}
pretrain: {objectives: {likelihood: }, updates: 80, lr: 0.02, patience: null}
objectives: {likelihood: , transport: {iterations: 5}, self_critical: }
updates: 100
batch_size: 8
kl: 0
by_length: true
validate_every: 10
patience: 2
select_by: rougeL
decoding: {beam: 2}
report: true
"""


def everything(rows, count):
    return torch.ones(rows, count, dtype=torch.bool)


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=4), st.integers(0, 99))
def test_ipot_nears_the_exact_distance_whatever_the_padding(sizes, seed):
    costs = 2 * torch.rand(len(sizes), 12, 12, generator=torch.manual_seed(seed))
    masks = [torch.arange(12) < torch.tensor(lengths)[:, None] for lengths in zip(*sizes, strict=True)]
    for plan, cost, (n, m) in zip(ipot(costs, *masks, 0.5, 300), costs, sizes, strict=True):
        assert plan[:n, :m].sum() == pytest.approx(plan.sum()) == 1
        assert (plan * cost).sum() == pytest.approx(oracles.earth_movers(cost[:n, :m].double().numpy()), abs=0.004)


def test_ipot_stays_finite():
    costs, mask = torch.tensor([[[1.2, 1.5], [0.1, 0.3]]]), everything(1, 2)
    assert (ipot(costs, mask, mask, 0.01, 50) * costs).sum() == pytest.approx(0.75)
    zeros = torch.zeros(1, 2, 3)
    assert transport_distance(zeros, zeros, mask, mask, 0.5, 50) == pytest.approx(1)
    assert transport_distance(zeros, zeros, ~mask, mask, 0.5, 50) == 0


def test_the_loss_of_certain_words_is_the_transport_rewards_distance():
    prior, texts = load_policy("wikitext2"), ["the film was a great success", "critics praised this movie ."]
    said, reference = (torch.tensor(prior.vocab.encode(text)) for text in texts)
    certain = gumbel_softmax(1e3 * torch.nn.functional.one_hot(said, len(prior.vocab)).float(), 0.5)
    vectors = prior.words.embed_mixtures(certain)[None], prior.words.embed(reference)[None]
    distance = transport_distance(*vectors, everything(1, 6), everything(1, 5), 0.5, 50).item()
    assert distance == pytest.approx(1 - textgym.score(Transport(form="paper"), texts[:1], texts[1:])[0], abs=0.01)


def test_the_loss_passes_a_gradient_check_with_the_plan_held_still():
    torch.manual_seed(0)
    vectors = [torch.randn(2, count, 3, dtype=torch.float64, requires_grad=True) for count in (4, 3)]
    masks = torch.tensor([[True] * 4, [True, True, False, False]]), everything(2, 3)
    assert torch.autograd.gradcheck(lambda *both: transport_distance(*both, *masks, 0.2, 400), vectors, atol=1e-4)


def test_the_gumbel_softmaxs_likeliest_word_is_a_sample():
    torch.manual_seed(0)
    probs = torch.tensor([0.6, 0.1, 0.3])
    drawn = gumbel_softmax(probs.log().expand(30_000, 3), 0.5).argmax(1)
    assert np.bincount(drawn) / len(drawn) == pytest.approx(probs.numpy(), abs=0.015)


@pytest.fixture(params=["seq2seq", "pointer", "captioner"])
def task(request, photos):
    """An env id and settings, in which the named policy is the default."""
    env, settings = {
        "seq2seq": ("Translation", {"data": PAIRS}),
        "pointer": ("DataToText", {"data": NAMES, "max_prompt_length": 6}),
        "captioner": ("ImageCaptioning", photos),
    }[request.param]
    return f"textgym/{env}-v0", {"reward": "rougeL", "max_length": 5, "num_envs": 32, **settings}


def greedy_reward(agent):
    return evaluate_policy(agent.policy, agent.task.env.config, temperature=0)["reward"]


@pytest.mark.parametrize("schedule", ["annealed", "two_phase"])
def test_every_policy_learns_by_otrl(task, schedule):
    settings = {"width": 32, "dropout": 0, "iterations": 5, "lr": 0.02, "lr_schedule": {0.3: 1, 0.6: 0.05}}
    agent = OTRL(task[0], schedule=schedule, **settings, **task[1]).learn(160)
    first, last = agent.history[0], agent.history[-1]
    assert ("loss/self_critical" in first, "loss/self_critical" in last) == (False, True)
    assert ("loss/likelihood" in last) == (schedule == "annealed")
    assert last["loss/transport"] < first["loss/transport"] / 2
    assert greedy_reward(agent) > 0.95


@pytest.mark.parametrize("agent_class", [Reinforce, SelfCritical])
def test_every_policy_improves_by_reinforcement(task, agent_class):
    start = MaximumLikelihood(task[0], width=32, lr=0.01, **task[1]).learn(15).policy
    history = agent_class(task[0], start, lr=0.005, kl=0.01, **task[1]).learn(70).history
    assert history[0]["kl"] == pytest.approx(0, abs=1e-4)
    rewards = [metrics["reward"] for metrics in history]
    assert np.mean(rewards[-5:]) > np.mean(rewards[:5]) + 0.1


def test_a_saved_pointer_says_names_that_it_has_never_seen(tmp_path):
    agent = MaximumLikelihood("textgym/DataToText-v0", data=NAMES, width=32, lr=0.01, precision="bfloat16")
    agent.learn(80).save(tmp_path / "run")
    assert load_policy(tmp_path / "run").generate("x y name Zyzzyva z", beam=3) == ["zyzzyva is here"]


@pytest.mark.parametrize("by_length", [None, (64, 64)])
def test_an_epoch_visits_each_reference_once(by_length):
    data = [{"prompt": "a " * (1 + n % 9), "references": ["b " * (1 + n % 5)] * (1 + n % 2)} for n in range(400)]
    examples = gym.make("textgym/Translation-v0", data=data).unwrapped.examples
    order = Order(examples, 10, 0, by_length)
    batches = [order[update] for update in range(order.updates_per_epoch)]
    visited = sorted(pair for batch in batches for pair in zip(*batch, strict=True))
    assert visited == [(n, each) for n in range(400) for each in range(1 + n % 2)]
    spread = np.mean([np.ptp([n % 9 + 2 * (n % 5) for n in chosen]) for chosen, _ in batches])
    assert (spread < 1) == bool(by_length)


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "pairs.jsonl").write_text("".join(f"{json.dumps(pair)}\n" for pair in PAIRS))
    (tmp_path / "both.yaml").write_text(RECIPE)
    return "both.yaml"


def test_one_command_pretrains_stops_early_and_reports(cli, tmp_path, recipe):
    assert "On the test split" in cli("train", recipe, "--out", "run").stdout
    assert (len(read_metrics(tmp_path / "run" / "pretrained")), len(read_metrics(tmp_path / "run"))) == (80, 30)
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert report["rougeL"] == 100
    assert json.loads(cli("evaluate", "run", "--json").stdout) | {"start": report["start"]} == report
    assert report["start"]["rougeL"] == 100
    outputs = map(json.loads, (tmp_path / "run" / "outputs.jsonl").read_text().splitlines())
    assert [{"prompt": each["prompt"], "references": each["text"]} for each in outputs] == PAIRS
    (tmp_path / "prompts.txt").write_text("eins zwei\ndrei vier\n")
    assert cli("generate", "run", "--file", "prompts.txt").stdout == "two one\nfour three\n"
    assert cli("train", "--out", "run", "--resume").returncode == 0
    assert len(read_metrics(tmp_path / "run")) == 30
    assert cli("train", recipe, "policy=run/pretrained", "updates=1", "--out", "more").returncode == 0
    assert not (tmp_path / "more" / "pretrained").exists()


@pytest.mark.parametrize("stop_at", [25, 80, 85])
def test_a_run_stopped_in_either_stage_resumes_to_the_same_weights(cli, tmp_path, recipe, monkeypatch, stop_at):
    append, updates = RunFolder.append_metrics, itertools.count(1)

    def interrupt(*arguments):
        append(*arguments)
        if next(updates) == stop_at:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(RunFolder, "append_metrics", interrupt)
    recipe = recipe, "width=24", "pretrain.lr=0.02", "env.data.test=pairs.jsonl"
    assert cli("train", *recipe, "--out", "broken").returncode == 130
    assert "lr differs" in cli("train", *recipe, "lr=0.3", "--out", "broken", "--resume").stderr
    assert cli("train", *recipe, "--out", "broken", "--resume").returncode == 0
    assert cli("train", *recipe, "--out", "whole").returncode == 0
    torch.testing.assert_close(
        *(load_policy(tmp_path / run).state_dict() for run in ("broken", "whole")), atol=0, rtol=0
    )


def test_new_data_is_measured_whole_and_a_failed_start_leaves_no_folder(cli, tmp_path, recipe):
    assert cli("train", recipe, "held_out=0.2", "updates=0", "--out", "run").returncode == 0
    assert json.loads(cli("evaluate", "run", "data=pairs.jsonl", "--json").stdout)["episodes"] == len(PAIRS)
    assert "trained on" in cli("evaluate", "run", "held_out=0.3").stderr
    (tmp_path / "mine.py").write_text("def broken(completion):\n    return 1 / 0\n")
    assert "mine.py, line 2" in cli("train", recipe, "reward=mine.py:broken", "--out", "bad").stderr
    assert not (tmp_path / "bad").exists()


def test_training_that_makes_a_policy_worse_keeps_its_start(cli, tmp_path, recipe):
    assert cli("train", recipe, "lr=1", "--out", "run").returncode == 0
    assert read_metrics(tmp_path / "run")[-1]["valid/rougeL"] < 100
    assert json.loads((tmp_path / "run" / "report.json").read_text())["rougeL"] == 100
