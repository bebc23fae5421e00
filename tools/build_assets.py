"""Make the package's assets from a trained prior: `python tools/build_assets.py runs/language-model`.

Needs Enchant with Hunspell's en_US dictionary.
"""

import shutil
import sys

from textgym.agents import Policy, load_policy
from textgym.rewards.spelling import REJECTED_FILE, hunspell_accepts, is_valid
from textgym.storage.saved_policies import ASSETS, BUILT_IN, policy_path

OPENINGS = 10_000
OPENING_LENGTHS = (2, 3, 4)


def sample_openings(prior: Policy, count: int) -> list[str]:
    """Distinct beginnings of the prior's sentences that start with a capital and hold only real words."""
    openings: dict[str, None] = {}
    for index, text in enumerate(prior.generate([""] * 12 * count, seed=0, max_length=max(OPENING_LENGTHS))):
        length = OPENING_LENGTHS[index % len(OPENING_LENGTHS)]
        words = text.split()[:length]
        if len(words) == length and words[0].istitle() and all(w.isalpha() and hunspell_accepts(w) for w in words):
            openings[" ".join(words)] = None
    return list(openings)[:count]


def main(run: str) -> None:
    shutil.copyfile(policy_path(run), policy_path(BUILT_IN))
    prior = load_policy(BUILT_IN)
    rejected = [word for word in prior.vocab.words if not is_valid(word, hunspell_accepts)]
    REJECTED_FILE.write_text("".join(f"{word}\n" for word in sorted(rejected)), encoding="utf-8")
    openings = sample_openings(prior, OPENINGS)
    tenths = {"train": range(8), "valid": [8], "test": [9]}
    for split, places in tenths.items():
        chosen = [opening for index, opening in enumerate(openings) if index % 10 in places]
        (ASSETS / f"openings-{split}.txt").write_text("".join(f"{text}\n" for text in chosen), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
