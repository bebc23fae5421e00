"""Kills, full and read-only disks, broken downloads and crowds of processes. The slow ones run with `-m soak`."""

import dataclasses
import errno
import hashlib
import http.server
import json
import multiprocessing
import os
import random
import resource
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

import textgym
from textgym import InputError
from textgym.agents import MaximumLikelihood, evaluate_policy, load_policy
from textgym.data.named import NAMED_SETS, fetch
from textgym.storage.run_files import claimed, read_metrics
from textgym.text.lexicon import Lexicon
from textgym.text.vocabulary import Vocabulary

SENTENCES = "textgym/SentenceCompletion-v0"
TEXTGYM = [sys.executable, "-m", "textgym"]
RECIPE = """
env: {id: textgym/Reverse-v0, vocab_size: 6, max_prompt_length: 4}
policy: {width: 48, layers: 1}
pretrain: {objectives: {likelihood: }, updates: 60}
objectives: {reinforce: }
updates: 120
batch_size: 8
validate_every: 50
save_every: 0
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return "recipe.yaml"


def outcome(folder):
    history = [{key: row[key] for key in row if key != "words_per_second"} for row in read_metrics(folder)]
    return history, {name: weight.tolist() for name, weight in load_policy(folder).state_dict().items()}


@pytest.mark.soak
def test_fifty_kills_at_random_moments_lose_nothing(tmp_path, recipe):
    def start(folder):
        resume = ["--resume"] * (tmp_path / folder / "config.yaml").exists()
        command = [*TEXTGYM, "train", recipe, "--out", folder, *resume]
        return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def last_change():
        return [folder.stat().st_mtime_ns for folder in (tmp_path, *tmp_path.glob("run*"), *tmp_path.glob("run*/pre*"))]

    whole, moments, kills, runs = start("whole"), random.Random(0), 0, 0
    assert (whole.communicate(), whole.returncode)[1] == 0
    while True:
        before, process = last_change(), start(f"run{runs}")
        while last_change() == before and process.poll() is None:  # until it writes, a kill could harm nothing
            time.sleep(0.001)
        try:
            output, _ = process.communicate(timeout=0.8 * moments.random() ** 2 if kills < 50 else None)
        except subprocess.TimeoutExpired:
            process.kill(), process.communicate()
            kills += 1
            continue
        assert process.returncode == 0, output
        assert outcome(tmp_path / f"run{runs}") == outcome(tmp_path / "whole")
        assert not list((tmp_path / f"run{runs}").rglob(".*"))
        if kills == 50:
            return
        runs += 1


def test_a_run_that_died_before_its_config_can_be_started_again(cli, tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("metrics.jsonl", ".config.yaml.0123.partial"):
        (tmp_path / "run" / name).touch()
    assert cli("train", "env=Reverse-v0", "policy={width: 4}", "updates=1", "--out", "run").returncode == 0


def test_two_processes_never_train_in_one_folder(cli, tmp_path):
    small = "env=Reverse-v0", "policy={width: 4}", "updates=1"
    with claimed([Path("runs/sentence-completion")]):
        assert "Another process" in cli("train", *small, "--out", "runs/sentence-completion").stderr
        assert "sentence-completion-2" in cli("train", *small).stdout


def test_a_full_disk_keeps_the_last_checkpoint(cli, tmp_path, recipe):
    short = recipe, "pretrain=null", "validate_every=null"
    cli("train", *short, "updates=2", "--out", "run")
    saved, limits = outcome(tmp_path / "run")[1], resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        failed = cli("train", "updates=4", "--out", "run", "--resume")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failed.returncode == 2
    assert failed.stderr.endswith(f"--resume\nError: run/checkpoint.safetensors: {os.strerror(errno.EFBIG)}.\n")
    assert outcome(tmp_path / "run")[1] == saved
    assert cli("train", "--out", "run", "--resume").returncode == 0
    cli("train", *short, "updates=4", "--out", "whole")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(
    ("damaged", "cause"), [(lambda body: body[:20], "Error"), (lambda body: body.upper(), "its hash is not")]
)
def test_a_broken_download_leaves_nothing_and_can_be_repeated(tmp_path, monkeypatch, damaged, cause):
    body = b'{"prompt": "one two", "references": "two one"}\n'
    answers = [damaged(body), body]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200), self.send_header("Content-Length", str(len(body))), self.end_headers()
            self.wfile.write(answers.pop(0))

    monkeypatch.setenv("TEXTGYM_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        where = {"address": f"http://127.0.0.1:{server.server_port}", "hashes": {"a": hashlib.sha256(body).hexdigest()}}
        monkeypatch.setitem(NAMED_SETS, "tiny", dataclasses.replace(NAMED_SETS["e2e"], **where))
        with pytest.raises(InputError, match=f"Could not download a .*{cause}.*Try again"):
            fetch("tiny")
        assert not list((tmp_path / "tiny").iterdir())
        assert (fetch("tiny") / "a").read_bytes() == body
        server.shutdown()


PLAYING = """
import json, sys, zlib, gymnasium as gym, numpy as np, textgym
envs = gym.make_vec(sys.argv[1], 64, **json.loads(sys.argv[2]))
observations, _ = envs.reset(seed=0)
actions = np.random.default_rng(0).integers(len(envs.vocab), size=(50, 64))
print(sum(envs.step(row)[1].sum() for row in actions), [zlib.crc32(part.tobytes()) for part in observations.values()])
"""


@pytest.mark.soak
def test_eight_processes_on_cold_caches_agree(tmp_path):
    names, words = [f"{number}.png" for number in range(3000)], np.random.default_rng(0).zipf(1.5, (3000, 20)) % 500
    lines = (f"{name}#0\t{' '.join(f'w{word}' for word in row)}\n" for name, row in zip(names, words, strict=True))
    (tmp_path / "captions.txt").write_text("".join(lines))
    np.savez(tmp_path / "features.npz", **dict(zip(names, words + 1.0, strict=True)))
    settings = json.dumps({"data": "captions.txt", "features": "features.npz", "reward": "rougeL"})
    command = [sys.executable, "-W", "ignore", "-c", PLAYING, "textgym/ImageCaptioning-v0", settings]

    def outputs(count, cache):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "TEXTGYM_CACHE": str(tmp_path / cache)}
        processes = [
            subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE) for _ in range(count)
        ]
        return {(process.communicate()[0], process.returncode) for process in processes}

    [(output, status)] = outputs(8, "shared") | outputs(1, "shared") | outputs(1, "own")
    assert (status, float(output.split()[0]) > 0) == (0, True)


@pytest.mark.soak
def test_training_needs_to_write_nothing_but_its_run(tmp_path):
    """Files stand where cache folders would go, which stops root too."""
    site = tmp_path / "site"
    shutil.copytree(Path(textgym.__file__).parent, site / "textgym", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("TEXTGYM", "NUMBA", "XDG"))}
    variables |= {"HOME": os.devnull, "PYTHONPATH": str(site)}
    trained = subprocess.run(
        [*TEXTGYM, "train", "updates=2"], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert trained.returncode == 0, trained.stderr
    assert len(read_metrics(tmp_path / "runs/sentence-completion")) == 2
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_envs_in_other_processes_pay_what_the_batched_core_pays(method):
    assert method in multiprocessing.get_all_start_methods()
    settings = {"reward": ["rougeL", "repetition", "transport"], "max_length": 5, "max_prompt_length": 4}
    workers = {"vectorization_mode": "async", "vector_kwargs": {"context": method}}
    actions, rewards = np.random.default_rng(0).integers(12, size=(30, 2)), []
    for keywords in ({}, workers):
        envs = gym.make_vec("textgym/Reverse-v0", 2, **settings, **keywords)
        envs.reset(seed=0)
        rewards.append([envs.step(row)[1] for row in actions])
        envs.close()
    assert np.any(rewards[0])
    np.testing.assert_allclose(*rewards)


@pytest.mark.soak
@pytest.mark.parametrize(
    ("env_id", "settings", "millions"),
    [
        (SENTENCES, {}, 10),
        ("textgym/Reverse-v0", {"reward": ["bleu", "rougeL", "chrf", "cider", "transport"]}, 10),
        ("textgym/Reverse-v0", {"characters": True, "max_prompt_length": 64}, 1),
    ],
)
def test_millions_of_random_steps_keep_memory_flat(env_id, settings, millions):
    envs, random, used = gym.make_vec(env_id, 1000, **settings), np.random.default_rng(0), []
    envs.reset(seed=0)
    for _ in range(100):
        for _ in range(10 * millions):
            envs.step(random.integers(len(envs.vocab), size=1000))
        used.append(psutil.Process().memory_info().rss)
    assert max(used[50:]) - max(used[:50]) < 20e6


def test_a_pruned_lexicon_keeps_the_datas_own_unk():
    lexicon = Lexicon(Vocabulary(["a"]))
    ids = lexicon.add(["<unk>", "b", "<eos>"]).tolist()
    assert lexicon.first(6).add(["<unk>", "b", "<eos>"]).tolist() == ids == [3, 4, 5]


@pytest.mark.filterwarnings("ignore:In the data")
def test_pruning_the_lexicon_changes_no_result(monkeypatch):
    data = [{"prompt": "a b", "references": f"ab a{letter} b"} for letter in "abc"]
    reward = [{"name": name, "pay": "dense"} for name in ("chrf", "cider", "transport", "rouge1", "repetition")]
    settings = {"data": data, "characters": True, "reward": reward, "max_length": 14}
    policy = MaximumLikelihood("textgym/Reverse-v0", {"width": 8}, **settings).policy

    def played():
        envs, sizes = gym.make_vec("textgym/Reverse-v0", 8, **settings), []
        envs.reset(seed=0, options={"prompt": "b", "references": "abba ba"})
        for row in np.random.default_rng(0).choice(
            [0, 1, 2, 3, envs.vocab.eos_id], (150, 8), p=[0.2, 0.3, 0.3, 0.15, 0.05]
        ):
            _, rewards, _, _, info = envs.step(row)
            sizes.append(len(envs.examples.lexicon.words))
            yield rewards.round(9).tolist(), list(info.get("text", ()))
        yield evaluate_policy(policy, envs.config, episodes=600)
        yield max(sizes)

    *expected, grown = played()
    monkeypatch.setattr("textgym.data.corpus._SPARE_WORDS", 5)
    *results, pruned = played()
    assert results == expected
    assert pruned < grown / 2


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: gym.make("textgym/Reverse-v0", vocab_size=10**9), "vocab_size"),
        (lambda: gym.make(SENTENCES, vocabulary=["a"] * (1 + 2**22)), "at most 4,194,304 words"),
        (lambda: gym.make_vec(SENTENCES, 2**20, max_length=20_000), "fewer envs"),
        (
            lambda: gym.make_vec("textgym/Reverse-v0", 2**16, max_length=4000, max_prompt_length=9, reward="transport"),
            "fewer envs",
        ),
        (lambda: textgym.score("transport", ["a"], ["a " * 4001]), "at most 4,000 words"),
        (lambda: textgym.score("bleu", ["a " * 20_001], ["a"]), "limit is 20,000"),
        (lambda: textgym.score("bleu", ["a"], [["a"] * 1001]), "at most 1,000 references"),
    ],
)
def test_input_past_a_limit_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


LAUGHS = "a0: &a0 [bleu]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(30)) + "reward: *a30"


@pytest.mark.parametrize(
    ("text", "message"),
    [(LAUGHS, "aliases"), ("reward: &a [*a]", "holds itself"), ("- " * 5000, "too deeply"), ("#" * 2**21, "at most")],
    ids=["aliases", "circle", "depth", "size"],
)
def test_a_config_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "env.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        gym.make(SENTENCES, config=tmp_path / "env.yaml")


def test_a_run_opens_however_many_records_it_was_given(cli, monkeypatch):
    monkeypatch.setattr("textgym.settings.MAX_YAML_BYTES", 2000)
    data = [{"prompt": f"a {number}", "references": "b"} for number in range(100)]
    MaximumLikelihood("textgym/Reverse-v0", {"width": 4}, data=data).save("run")
    assert cli("generate", "run", "--prompt", "a").returncode == 0


@pytest.mark.parametrize("bad", [-1, 12, 2**31, 2**63 - 1])
def test_no_public_call_passes_on_an_id_out_of_range(bad):
    envs, ids = gym.make_vec("textgym/Reverse-v0", 2), np.array([0, bad])
    envs.reset(seed=0)
    calls = [envs.step, envs.gains, envs.words_for, lambda ids: envs.vocab.decode(ids + (bad == 12))]
    if bad != 12:
        calls += [lambda ids: envs.reset(options={"examples": ids}), envs.examples.take, envs.examples.prompts.take]
        calls += [lambda ids: envs.transport_plan(bad)]
    for call in calls:
        with pytest.raises((ValueError, IndexError)):
            call(ids)
    assert not envs.words_said().lengths.any()
