"""The lab's functions, `textgym audit` and `textgym play`."""

import io
import itertools
import json
import math
import pickle
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import need
from helpers import SENTENCES, say
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import entropy

import textgym
from textgym import InputError
from textgym.agents import LstmConfig, Reinforce, load_policy
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.storage import save_policy
from textgym.lab import Design, Lab
from textgym.lab.reweighting import reweight, reweight_to
from textgym.lab.search import screen
from textgym.text.vocabulary import Vocabulary

PAPERS_VALIDITY = {"name": "validity", "valid": 0.1, "invalid": -0.1}
PAPERS_REPETITION = {"name": "repetition", "form": "unique_ratio", "pay": "each_step"}
REWARDS = arrays(float, (3, 12), elements=st.floats(-5, 5))


@pytest.fixture(scope="module")
def lab():
    return Lab(prompts=3, samples=300)


@given(REWARDS, st.floats(0.05, 20), arrays(float, (3, 1), elements=st.floats(-100, 100)))
def test_reweighting_is_a_softmax_within_each_prompt(rewards, beta, offsets):
    result, weights = reweight(rewards + offsets, beta), torch.tensor(rewards / beta).softmax(1).numpy()
    assert result.weights == pytest.approx(weights, abs=1e-9)
    assert result.kl == pytest.approx(entropy(weights, np.ones(12), axis=1).mean(), abs=1e-9)
    assert result.reward == pytest.approx((weights * (rewards + offsets)).sum(1).mean(), abs=1e-7)


@given(REWARDS, st.floats(0.01, 4))
def test_a_kl_is_met_unless_it_is_out_of_reach(rewards, kl):
    rewards = rewards.round(1)
    farthest = np.log(12 / (rewards == rewards.max(1, keepdims=True)).sum(1)).mean()
    assert reweight_to(rewards, kl).kl == pytest.approx(min(kl, farthest), abs=1e-5)


def test_the_preview_equals_the_best_policy_worked_out_over_all_texts(tmp_path):
    torch.manual_seed(0)
    policy = LstmConfig(width=4, layers=1).build(Vocabulary(["a", "b"]))
    save_policy(policy, tmp_path / "policy.safetensors")
    reward = [
        {"name": "long", "weight": 0.5},
        {"name": "repetition", "pay": "each_step"},
        {"name": "long", "pay": "shaping"},
    ]
    lab = Lab(SENTENCES, tmp_path, samples=40_000, data=[{"prompt": "a"}], max_length=3)

    eos, env = (
        policy.vocab.eos_id,
        gym.make(SENTENCES, vocabulary=tmp_path, data=[{"prompt": "a"}], max_length=3, reward=reward),
    )
    texts = {text[: text.index(eos) + 1] if eos in text else text for text in itertools.product(range(4), repeat=3)}
    prior = (
        policy.log_probs(Padded.of([[0]] * len(texts), "cpu"), Padded.of([*texts], "cpu")).sum(1).exp().detach().numpy()
    )
    returns = np.array([say(env, [policy.vocab.words[word] for word in text])[0].sum() for text in texts])
    best = prior * np.exp(returns / 0.4) / (prior @ np.exp(returns / 0.4))

    preview = lab.preview(reward, beta=0.4)
    assert preview.before["reward"] == pytest.approx(prior @ returns, abs=0.02)
    assert preview.after["reward"] == pytest.approx(best @ returns, abs=0.02)
    assert preview.after["length"] == pytest.approx(best @ [len(text) - (eos in text) for text in texts], abs=0.02)
    assert preview.kl == pytest.approx(entropy(best, prior), abs=0.02)


def test_the_pool_is_scored_again_only_for_new_settings(lab):
    calls = []

    def counted(completion):
        calls.append(1)
        return len(completion.text)

    lab.preview(counted)
    lab.preview([{"name": counted, "weight": -3, "pay": "dense", "label": "other"}, "validity"], beta=9)
    assert len(calls) == 900 + 16
    assert lab.preview({"name": "length", "min": 30}).before != lab.preview("length").before


def test_the_pool_is_read_back_and_a_damaged_one_is_drawn_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTGYM_CACHE", str(tmp_path))
    first = Lab(prompts=2, samples=50).preview()
    again = Lab(prompts=2, samples=50)
    assert again.preview() == first
    assert "prior" not in vars(again.simulator)
    assert Lab(prompts=2, samples=50, max_length=5).preview().before["length"] <= 5
    for path in tmp_path.glob("pools/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert Lab(prompts=2, samples=50).preview() == first


def test_code_whose_behaviour_changes_is_scored_again(lab):
    sign = [1]

    def signed(completion):
        return sign[0] * len(completion.words)

    first = lab.preview(signed).before["reward"], lab.audit(signed).typical_reward
    sign[0] = -1
    assert (-lab.preview(signed).before["reward"], -lab.audit(signed).typical_reward) == first


def test_a_reward_that_few_samples_or_none_earn_gives_no_number(lab):
    rare = lab.preview().favoured[0].text
    assert lab.preview(lambda completion: completion.text == rare, beta=0.05).after is None
    assert "earn the same" in str(lab.preview(lambda completion: "zebra" in completion.words, beta=0.05))


def test_too_few_samples_give_no_number(lab):
    preview = lab.preview("sentiment", beta=0.001)
    assert (preview.kl, preview.after) == (None, None)
    assert "Too few samples" in str(preview)
    assert all(lab.preview("sentiment", beta=point.beta).after for point in preview.frontier)
    assert np.all(np.diff([point[1:] for point in preview.frontier], axis=0) > 0)


def test_favoured_sentences_earn_what_the_preview_says(lab):
    preview = lab.preview("sentiment", kl=2)
    assert [each.reward for each in preview.favoured] == textgym.score(
        "sentiment", [each.text for each in preview.favoured], tokenized=True
    )
    assert preview.after["sentiment"] > preview.before["sentiment"] + 0.4


def test_measuring_the_prior_agrees_with_the_pool(lab):
    measured, before = lab.measure(load_policy("wikitext2"), samples=300), lab.preview().before
    assert measured["kl"] == 0
    assert {key: measured[key] for key in ("reward", "length", "invalid")} == pytest.approx(
        {key: before[key] for key in ("reward", "length", "invalid")}, rel=0.12
    )


def test_an_explanation_is_the_envs_own_episode(lab):
    reward = ["validity", {"name": "rougeL", "pay": "dense"}, PAPERS_REPETITION]
    episode = lab.explain(
        "was a zorbly success. And more", reward, prompt="The qwzx", references="was a hit", plan=True
    )
    env = gym.make(SENTENCES, reward=reward)
    assert episode.rewards == pytest.approx(say(env, "was a <unk> success .", prompt="The", references="was a hit")[0])
    assert (episode.words[2], episode.unknown, episode.unsaid) == (
        "zorbly",
        [False, False, True, False, False],
        ["And", "more"],
    )
    assert (episode.unknown_in_prompt, episode.ended_by, episode.plan.mass.shape) == (["qwzx"], "stop_word", (5, 3))
    assert (lab.explain("was").words, lab.explain("was", end=False).ended_by) == (["was", "<eos>"], None)


def test_suggestions_are_the_priors_likeliest_words(lab):
    [(word, chance), *_] = lab.suggest("the United", prompt="It is in")
    prior = load_policy("wikitext2")
    prompt, text = (Padded.of([prior.vocab.encode(each)], "cpu") for each in ("It is in", "the United States"))
    assert (word, chance) == ("States", pytest.approx(prior.log_probs(prompt, text)[0, -1].exp().item(), rel=1e-4))
    assert lab.suggest("was here.") == []


def test_a_run_with_copying_is_its_own_lab(tmp_path):
    data = [{"prompt": f"a b rare{number}", "references": f"a rare{number}"} for number in range(8)]
    Reinforce("textgym/Summarization-v0", {"width": 8}, data=data, max_length=6, max_prompt_length=4).save(
        tmp_path / "run"
    )
    lab = Lab(policy=tmp_path / "run", samples=50)
    episode = lab.explain("a zebra yak", prompt="a zebra", references="a zebra")
    assert (episode.unknown, episode.totals["rouge1"]) == ([False, False, True, False], pytest.approx(0.8))
    assert lab.preview().before["length"] > 0
    assert lab.audit().exploits
    assert Design.load(tmp_path / "run/config.yaml").policy == str(tmp_path / "run")


def test_a_prior_of_other_words_is_refused():
    with pytest.raises(InputError, match="does not know most"):
        Lab(SENTENCES, Path(__file__).parents[1] / "stored/format-1")


def test_notebooks_show_coloured_words_as_text(lab):
    env = gym.make(SENTENCES, render_mode="ansi", reward="validity")
    say(env, "was <unk>", prompt="<script> $ x $")
    for shown in (env.render(), pickle.loads(pickle.dumps(env.render())), lab.explain("<unk>", prompt="<script>")):
        assert "&lt;unk&gt;" in shown._repr_html_()
        assert "<script" not in shown._repr_html_()
        assert "rgba(230" in shown._repr_html_()


@pytest.mark.parametrize(
    ("reward", "best", "is_the_exploit"),
    [
        ("short", 1, lambda words: words == ["."]),
        (PAPERS_VALIDITY, 4, lambda words: len(words) == 40 and len(set(words)) <= 6),
        (PAPERS_REPETITION, 40, lambda words: len(set(words)) == 40 and words[-1] not in ".!?"),
        ("sentiment", 0.999, lambda words: np.mean(np.array(textgym.score("sentiment", words)) > 0.5) > 0.9),
        ("rouge1", 1, lambda words: words != ["she", "won", "the", "first", "race", "."] and "won" in words),
        (
            lambda completion: (len(completion.words) > 5) * completion.words.count("cat"),
            40,
            lambda words: set(words) == {"cat"},
        ),
    ],
    ids=["lone stop", "loop", "cap", "sentiment", "rouge1", "function"],
)
def test_the_audit_finds(lab, reward, best, is_the_exploit):
    case = {"prompt": "In 1990", "references": "she won the first race ."}
    audit = lab.audit(reward, **case)
    assert is_the_exploit(audit.exploits[0].text.split())
    assert audit.exploits[0].reward >= best - 1e-9 > audit.typical_reward
    for exploit in audit.exploits:
        assert lab.explain(exploit.text, reward, **case).totals == pytest.approx(exploit.terms)


def test_the_audit_names_the_paying_term_and_spares_the_reference(lab):
    assert lab.audit(["validity", "sentiment"]).exploits[0].paid_by == "sentiment"
    assert not lab.audit(
        lambda completion: completion.text == completion.references[0], references="was a success ."
    ).exploits
    assert not lab.audit([]).exploits


def test_a_slow_reward_is_tried_on_the_first_words_only(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def slow(words):
        clock[0] += 0.002 * len(words)
        return words * 2.0

    scores = screen(slow, np.arange(30_000), seconds=1)
    assert scores.tolist() == [2 * word for word in range(len(scores))]
    assert math.isclose(clock[0], 1, abs_tol=0.2)


@pytest.mark.parametrize("reward", ["rouge1", "cider", "mine.py:shouts", "[short, long]"])
def test_the_audit_command_gives_json(cli, tmp_path, reward):
    (tmp_path / "mine.py").write_text(
        "def shouts(completion):\n    print(end='.')\n    return sum(map(str.isupper, completion.words))\n"
    )
    found = json.loads(cli("audit", reward, "--json").stdout)
    assert found["stand_in_references"] == (reward in ("rouge1", "cider"))
    assert all(exploit["reward"] > found["typical_reward"] for exploit in found["exploits"])
    assert found["exploits"][0]["text"].split()[0] in cli("audit", reward).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "shrot"], "Did you mean 'short'"),
        (["audit", "bleu", "--env", "Reverse-v0"], "give its run folder"),
        (["audit", "short", "max_lenght=3"], "Did you mean 'max_length'"),
        (["play", "--policy", "nowhere"], "no policy at nowhere"),
        (["lab", "--reward", "gone.py:mine"], "no file gone.py"),
    ],
)
def test_bad_arguments_get_one_message(cli, arguments, message):
    need(*["fastapi"] * ("lab" in arguments))
    result = cli(*arguments)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_play_steps_undoes_and_ends(cli, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.StringIO("the zorbly \x1b\n/undo\n/undo\nUnited\n/1\n. more\nlate\n/undo\n/end\n/new\n")
    )
    result = cli("play", "--reward", "[validity, short]", "--prompt", "It is in")
    frames = [line for line in result.stdout.splitlines() if line.startswith("It is in")]
    assert frames[1:4] == [
        "It is in the[+0.00] zorbly[-1.00] \\x1b[-1.00]",
        "It is in the[+0.00] zorbly[-1.00]",
        "It is in the[+0.00]",
    ]
    assert frames[6] == "It is in the[+0.00] United[+0.00] States[+0.00] .[+0.73]"
    assert frames[-1].endswith("States[+0.00] <eos>[+0.00]")
    assert "ended before: more" in result.stderr
    assert (result.returncode, "\x1b" in result.stdout) == (0, False)


def test_a_design_gives_the_same_numbers_as_yaml_python_and_a_run(lab, cli, tmp_path, capsys):
    reward = [{"name": "validity", "words": ["no", "on"]}, {"name": "long", "weight": 1e-5}]
    design = Design(env={"id": "SentenceCompletion-v0", "max_length": 9}, reward=reward, beta=0.5, updates=1)
    (tmp_path / "design.yaml").write_text(design.to_yaml())
    assert Design.load("design.yaml") == design

    episode = Lab(**design.lab_keywords()).explain("was on fire", prompt='It "is')
    exec(design.to_python(episode), {})
    assert [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()] == episode.rewards.tolist()
    assert cli("train", "design.yaml", "--out", "run").returncode == 0
    assert Lab(policy="run").explain("was on fire").totals == episode.totals


def test_a_run_folders_code_is_not_run(tmp_path):
    (tmp_path / "mine.py").write_text("def mine(completion):\n    return 1\n")
    Reinforce(SENTENCES, reward=["short", f"{tmp_path}/mine.py:mine"]).save(tmp_path / "run")
    (tmp_path / "mine.py").write_text("raise SystemExit")
    with pytest.warns(UserWarning, match="names code"):
        assert Lab(policy=tmp_path / "run").reward.keys == ("short",)


@pytest.mark.parametrize(
    "call",
    [
        lambda lab: lab.preview(beta=0),
        lambda lab: lab.preview(beta=1, kl=1),
        lambda lab: lab.explain("a", prompt=3),
        lambda lab: lab.explain(None),
        lambda lab: lab.audit(lambda completion: math.nan),
        lambda lab: Lab(samples=10**9),
    ],
)
def test_bad_input_is_refused(lab, call):
    with pytest.raises(InputError):
        call(lab)


def test_an_audit_leaves_out_the_priors_own_bans(tmp_path):
    prior = load_policy("wikitext2")
    prior.follow(prior.rules.model_copy(update={"banned": ("the", ".")}))
    save_policy(prior, tmp_path / "policy.safetensors")
    audit = Lab(SENTENCES, tmp_path, prompts=1, max_length=8).audit("rouge1", references="the cat saw the dog .")
    assert audit.exploits
    assert not {"the", "."} & {word for exploit in audit.exploits for word in exploit.text.split()}
