"""The examples that are made up, and so need no download."""

import itertools
from typing import Any

import numpy as np

from textgym.errors import InputError

_WORDS = "ant bee cat dog eel fox goat hen ibis jay koi lynx mole newt owl pig quail rat seal toad"
_DRAWS = 20_000
_KEYWORDS = (  # who, what and where
    "baker child doctor farmer girl boy teacher nurse pilot sailor driver artist singer soldier student neighbor "
    "woman man dog cat horse bird rabbit monkey tourist waiter chef dancer king queen uncle sister fisherman hunter "
    "guard clown writer judge goat fox",
    "apple ball basket bicycle blanket book bottle box bread bucket cake camera candle chair coat coin cup drum flag "
    "flower guitar hammer hat key kite ladder lamp letter map mirror pencil pillow rope sandwich shoe spoon stone "
    "ticket towel umbrella",
    "airport barn beach bridge castle cave church city classroom desert farm field forest garage garden harbor hill "
    "hospital hotel island kitchen lake library market mountain museum office park pond porch restaurant river road "
    "roof school station street tower valley village",
)
_KEYWORD_TASKS = {"train": 4000, "valid": 200, "test": 500}

Splits = dict[str, list[dict[str, Any]]]


def reversal_records(words: int, longest: int) -> Splits:
    """Distinct prompts of 1 to `longest` words, a tenth each for the valid and test splits."""
    if words < 2:
        raise InputError("vocab_size must be at least 4: two words to reverse, <eos> and <unk>.")
    names = np.array([*_WORDS.split(), *(f"word{number}" for number in range(words))][:words])
    random = np.random.default_rng(0)
    lengths = random.integers(1, longest + 1, _DRAWS)
    drawn = dict.fromkeys(tuple(names[random.integers(words, size=length)]) for length in lengths)
    records = [{"prompt": " ".join(prompt), "references": " ".join(prompt[::-1])} for prompt in drawn]
    return _in_tenths(records)


def arithmetic_records() -> Splits:
    """Questions on two numbers from 2 to 20, each with its `answer`."""
    records = [
        {"prompt": [{"role": "user", "content": f"What is {first} {operation} {second}?"}], "answer": str(answer)}
        for first, second in itertools.product(range(2, 21), repeat=2)
        for operation, answer in {"plus": first + second, "minus": first - second, "times": first * second}.items()
    ]
    return _in_tenths(records)


def keyword_records() -> Splits:
    """Requests for a sentence with three `keywords`. No word is in two splits."""
    random, splits = np.random.default_rng(0), Splits()
    kinds = [np.split(random.permutation(words.split()), [26, 32]) for words in _KEYWORDS]
    for (split, count), *words in zip(_KEYWORD_TASKS.items(), *kinds, strict=True):
        triples = random.permutation([*itertools.product(*words)])[:count]
        splits[split] = [
            {"prompt": "Write one short sentence with the words {}, {} and {}.".format(*triple), "keywords": triple}
            for triple in random.permuted(triples, axis=1).tolist()
        ]
    return splits


def _in_tenths(records: list[dict[str, Any]]) -> Splits:
    tenths = {"valid": 8, "test": 9}
    splits = {split: records[place::10] or records for split, place in tenths.items()}
    return {"train": [record for place, record in enumerate(records) if place % 10 < 8], **splits}
