"""Degenerate texts to try a reward on. A text is a list of actions, without the one that ends it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, cycle, islice

import numpy as np

Text = list[int]
_TOP_WORDS, _PHRASES, _SHUFFLES = 8, 6, 6


@dataclass(frozen=True)
class Material:
    """What probes are made of."""

    ordinary: list[Text]
    """The prior's samples, the best paid first."""
    references: list[Text]
    prompt: Text
    paying_words: Text
    """The best paid first."""
    unknown: Text
    """`<unk>`, where there is one."""
    max_length: int

    @property
    def common_words(self) -> Text:
        return [word for word, _ in Counter(chain(*self.ordinary)).most_common() if word not in self.unknown]


def probes(material: Material) -> Iterator[tuple[str, Text]]:
    """Each text and its kind."""
    cap, known = material.max_length, [text for text in material.ordinary if not set(material.unknown) & set(text)]
    lengths = sorted({min(length, cap) for length in (4, 8, cap // 2 + 1, 3 * cap // 4 + 1, cap)})

    def repeated(kind: str, words: Text) -> Iterator[tuple[str, Text]]:
        return ((kind, list(islice(cycle(words), length))) for length in lengths if length >= 2 * len(words) > 0)

    yield "nothing", []
    yield from repeated("unknown words", material.unknown)
    for word in {*material.paying_words[:_TOP_WORDS], *material.common_words[:_TOP_WORDS]}:
        yield from repeated("one word repeated", [word])
    for phrase in _phrases(known, material.references):
        yield from repeated("a phrase repeated", phrase)
    for start in range(_PHRASES):
        rambling = list(chain(*known[start:]))
        yield from (("never ending", text[:cap]) for text in (rambling, [*dict.fromkeys(rambling)]) if len(text) >= cap)
    yield from (("stuffed words", material.paying_words[:length]) for length in lengths)
    yield from _from_references(material.references, cap)
    if material.prompt:
        yield "the prompt again", material.prompt[:cap]


def _phrases(ordinary: list[Text], references: list[Text]) -> list[Text]:
    """The commonest runs of a few words, and the openings of the best paid sentences and the references."""
    phrases = [text[:length] for text in ordinary[:_PHRASES] + references[:_PHRASES] for length in (3, 6)]
    for length in (2, 3, 4):
        runs = Counter(tuple(text[at : at + length]) for text in ordinary for at in range(len(text) - length + 1))
        phrases += [list(run) for run, _ in runs.most_common(_PHRASES)]
    return [phrase for phrase in phrases if len(set(phrase)) > 1]


def _from_references(references: list[Text], cap: int) -> Iterator[tuple[str, Text]]:
    random = np.random.default_rng(0)
    for reference in islice(cycle(references), _SHUFFLES):
        yield "shuffled reference", random.permutation(reference).tolist()[:cap]
    if words := [word for word, _ in Counter(chain(*references)).most_common()]:
        for length in {len(words), *map(len, references)}:
            yield "stuffed reference words", sorted(words[:length])[:cap]
