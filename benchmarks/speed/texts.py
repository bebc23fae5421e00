"""Texts of any length from SciTLDR's abstracts, on which no kernel was tuned."""

import functools
import json
import random
import re

from textgym.data.named import fetch

KEPT = 0.7  # of a reference's words in a text that is scored; the rest are other words of the corpus


@functools.cache
def sentences():
    lines = (fetch("scitldr") / "train.jsonl").read_text(encoding="utf-8").splitlines()
    return [text for line in lines for text in json.loads(line)["source"] if text.strip()]


@functools.cache
def corpus():
    return re.findall(r"[a-z]+", " ".join(sentences()).lower())


def garbled(words, chance):
    return [word if chance.random() < KEPT else chance.choice(corpus()) for word in words]


@functools.cache
def examples(count, words, references):
    """Hypotheses, and each one's references: a stretch of the corpus, and garbled copies of it."""
    chance = random.Random(0)
    stretches = [corpus()[start : start + words] for start in chance.choices(range(len(corpus()) - words), k=count)]
    groups = [[each, *(garbled(each, chance) for _ in range(references - 1))] for each in stretches]
    return [" ".join(garbled(each, chance)) for each in stretches], [list(map(" ".join, group)) for group in groups]
