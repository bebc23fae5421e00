"""Each command from its start to its end, and the lab's calls. benchmarks/lab_page.py times the lab's page."""

import csv
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import texts
from envs import A_TENTH, SCRATCH
from timing import Case, Done

from textgym.lab import Lab

_FIRST_STEP = "import gymnasium; e = gymnasium.make('textgym:textgym/SentenceCompletion-v0'); e.reset(); e.step(0)"
# A process's peak starts at its parent's size, so a small process stands between.
_WATCH = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def command(line, *needs, typed="", cold=None):
    """`needs` write its files. `cold` names a variable that is set to an empty folder for each call."""
    for need in needs:
        need()

    def run():
        with tempfile.TemporaryDirectory() as empty:
            arguments = [sys.executable, "-S", "-c", _WATCH, sys.executable, *shlex.split(line.replace("EMPTY", empty))]
            variables = os.environ | ({cold: empty} if cold else {})
            done = subprocess.run(
                arguments, cwd=SCRATCH.name, env=variables, input=typed, capture_output=True, text=True
            )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return Done(1, megabytes=int(done.stdout) / 1000)

    return run


def write_texts(count):
    hypotheses, groups = texts.examples(count, 20, 1)
    for name, lines in (("hyp", hypotheses), ("ref", [group[0] for group in groups])):
        Path(SCRATCH.name, f"{name}.txt").write_text("\n".join(lines) + "\n")


def write_pairs(name, count):
    chance, words = random.Random(0), texts.corpus()
    sentences = (" ".join(chance.choices(words, k=chance.randint(6, 22))) + "." for _ in range(2 * count))
    pairs = zip(sentences, sentences, strict=True)
    with Path(SCRATCH.name, name).open("w", newline="") as file:
        if name.endswith(".csv"):
            csv.writer(file).writerows([("prompt", "references"), *pairs])
        else:
            file.writelines(json.dumps({"prompt": prompt, "references": text}) + "\n" for prompt, text in pairs)


def write_run():
    if not Path(SCRATCH.name, "run").exists():
        command("-m textgym train updates=2 --out run")()


def in_lab(call):
    lab = Lab()
    lab.preview()
    return lambda: call(lab) and 1


def cases():
    for count in (1000, 100_000):
        for name in ("bleu", "chrf"):
            files = partial(write_texts, count)
            ours = partial(command, f"-m textgym score {name} --hyp hyp.txt --ref ref.txt", files)
            theirs = partial(command, f"-m sacrebleu ref.txt -i hyp.txt -m {name}")
            yield Case(f"`textgym score {name}`, {count:,} lines", "command", ours, "sacrebleu's command", theirs)
    first_step = "-c " + shlex.quote(_FIRST_STEP)
    yield Case("A new process's first step", "command", partial(command, first_step))
    yield Case(
        "A new process's first step, with no compiled kernels",
        "command",
        partial(command, first_step, cold="NUMBA_CACHE_DIR"),
    )
    for line in (
        "--help",
        "list",
        "generate wikitext2",
        "evaluate wikitext2",
        "plot run",
        "audit sentiment",
        "play",
        "train --out EMPTY",
        "compare ppo grpo updates=5 --seeds 1 --out EMPTY",
    ):
        ours = partial(command, f"-m textgym {line}", write_run, typed="was a success.\n")
        yield Case(f"`textgym {line.removesuffix(' --out EMPTY')}`", "command", ours)
    for suffix in ("csv", "jsonl"):
        large, small = (
            partial(
                command,
                f"-m textgym prepare {count}.{suffix}",
                partial(write_pairs, f"{count}.{suffix}", count),
                cold="TEXTGYM_CACHE",
            )
            for count in (1_000_000, 100_000)
        )
        yield Case(f"`textgym prepare`, a million pairs as .{suffix}", "", large, A_TENTH, small)
    for name, call in {
        "explain": lambda lab: lab.explain("was a success in the United States."),
        "suggest": lambda lab: lab.suggest("was a success in"),
        "preview": lambda lab: lab.preview(beta=0.3),
        "audit": lambda lab: lab.audit(),
    }.items():
        yield Case(f"`Lab.{name}`", "call", partial(in_lab, call))
