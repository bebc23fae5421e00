"""A reward in one file: textgym --import examples/new_reward.py train reward=alliteration"""

from itertools import pairwise
from typing import ClassVar

from pydantic import Field

from textgym.rewards import Completion, Term


class Alliteration(Term):
    """1 for each two neighbouring words that differ and begin alike."""

    name: ClassVar[str] = "alliteration"

    letters: int = Field(1, ge=1)

    def score(self, completion: Completion) -> float:
        words = [word.lower() for word in completion.words if word.isalpha()]
        return sum(one != other and one[: self.letters] == other[: self.letters] for one, other in pairwise(words))
