"""Time and peak memory to load a million pairs of raw text, made by shuffling the words of WikiText-2's sentences."""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym

import textgym  # noqa: F401 (registers the ids)

PAIRS = 1_000_000
LOAD = """
import json, sys, time, warnings
started = time.perf_counter()
import gymnasium as gym, textgym
warnings.simplefilter("ignore")
settings = {"data": json.loads(sys.argv[1]), "vocabulary": None, "reward": "bleu"}
envs = gym.make_vec("textgym/Continuation-v0", 256, vectorization_mode=sys.argv[2], **settings)
envs.reset(seed=0), envs.step([0] * 256)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6
print(f"{time.perf_counter() - started:.1f} s, {peak:.2f} GB")
"""


def write_pairs(folder):
    env = gym.make("textgym/Continuation-v0", reward="bleu").unwrapped
    words = " ".join(example.references[0] for example in env.examples).replace(" ,", ",").split()

    def sentence():
        return " ".join(random.choices(words, k=random.randint(6, 22))) + "."

    pairs = [(sentence(), sentence()) for _ in range(PAIRS)]
    for name, texts in zip(("source.txt", "target.txt"), zip(*pairs, strict=True), strict=True):
        (folder / name).write_text("\n".join(texts), encoding="utf-8")
    lines = (json.dumps({"prompt": prompt, "references": [reference]}) for prompt, reference in pairs)
    (folder / "pairs.jsonl").write_text("\n".join(lines))
    with (folder / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("prompt", "references"), *pairs])


def main():
    random.seed(0)
    sources = {
        "parallel text": {"prompt": "source.txt", "references": "target.txt"},
        "JSON Lines": "pairs.jsonl",
        "CSV": "pairs.csv",
    }
    with tempfile.TemporaryDirectory() as folder:
        write_pairs(Path(folder))
        print("| format | first time | afterwards | 256 separate envs |\n| --- | --- | --- | --- |")
        for name, data in sources.items():
            commands = (
                [sys.executable, "-c", LOAD, json.dumps(data), mode] for mode in ("vector_entry_point",) * 2 + ("sync",)
            )
            variables = os.environ | {"TEXTGYM_CACHE": folder}
            results = [subprocess.check_output(each, cwd=folder, env=variables, text=True).strip() for each in commands]
            print(f"| {name} | {' | '.join(results)} |", flush=True)


if __name__ == "__main__":
    main()
