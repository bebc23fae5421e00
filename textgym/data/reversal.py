"""Generated examples whose reference is the prompt backwards."""

import numpy as np

from textgym.errors import InputError

_WORDS = "ant bee cat dog eel fox goat hen ibis jay koi lynx mole newt owl pig quail rat seal toad"
_DRAWS = 20_000


def reversal_records(words: int, longest: int) -> dict[str, list[dict[str, str]]]:
    """Distinct prompts of 1 to `longest` words, a tenth each for the valid and test splits."""
    if words < 2:
        raise InputError("vocab_size must be at least 4: two words to reverse, <eos> and <unk>.")
    names = np.array([*_WORDS.split(), *(f"word{number}" for number in range(words))][:words])
    random = np.random.default_rng(0)
    lengths = random.integers(1, longest + 1, _DRAWS)
    drawn = dict.fromkeys(tuple(names[random.integers(words, size=length)]) for length in lengths)
    records = [{"prompt": " ".join(prompt), "references": " ".join(prompt[::-1])} for prompt in drawn]
    tenths = {"valid": 8, "test": 9}
    splits = {split: records[place::10] or records for split, place in tenths.items()}
    return {"train": [record for place, record in enumerate(records) if place % 10 < 8], **splits}
