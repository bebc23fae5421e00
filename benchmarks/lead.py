"""ROUGE of a document's beginning as its summary: `python benchmarks/lead.py [KEY=VALUE]...`, with an env's keys."""

import re
import sys

from textgym.cli.arguments import parse_overrides
from textgym.data.corpus import load_corpus
from textgym.envs.config import config_of
from textgym.rewards import report

SOURCES = load_corpus(config_of("textgym/Summarization-v0", parse_overrides(sys.argv[1:]))).sources


def rouge(split, shorten):
    records = SOURCES[split].read()
    scores = report(list(map(shorten, records.prompts)), records.grouped(), ["rouge"])
    return [round(scores[name], 2) for name in ("rouge1", "rouge2", "rougeL")]


def first_words(count):
    return lambda text: " ".join(text.split()[:count])


def first_sentence(text):
    return re.split(r"(?<=[.!?])\s", text.strip(), maxsplit=1)[0]


count = max((10, 15, 20, 25, 30), key=lambda count: rouge("valid", first_words(count))[2])
print(f"first {count} words, the best count on valid:", rouge("test", first_words(count)))
print("first sentence:", rouge("test", first_sentence))
