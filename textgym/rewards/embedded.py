"""What the terms that compare word vectors share."""

import os
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from textgym.compiled import Array, inlined_sum, unsigned
from textgym.data.word_vectors import model_vectors, reference_vectors, stored_vectors, vectors_file
from textgym.rewards.batch import Batch
from textgym.rewards.term import Term
from textgym.settings import NAMES_A_FILE
from textgym.storage.files import content_hash
from textgym.storage.hub import HUB_PREFIX, found_from_anywhere, hub_name
from textgym.storage.saved_policies import BUILT_IN, vocabulary_of
from textgym.text.growing import SHARED
from textgym.text.vocabulary import UNK

FROM_REFERENCES = "references"


class Vectors(NamedTuple):
    """For each word of a lexicon."""

    rows: Array
    """float32, as they are stored."""
    scales: Array
    """1 over a row's length, or 0 where the word has no vector."""


def _found_from_anywhere(source: Any) -> Any:
    if source in (BUILT_IN, FROM_REFERENCES) or not isinstance(source, str | os.PathLike):
        return source
    if name := hub_name(source):
        return HUB_PREFIX + found_from_anywhere(name)
    return str(vectors_file(os.fspath(source)).resolve())


class EmbeddedTerm(Term):
    needs_references: ClassVar[bool] = True

    embeddings: Annotated[str | None, BeforeValidator(_found_from_anywhere), NAMES_A_FILE] = None
    """`wikitext2`, `references`, `hf:NAME`, a run folder, or a GloVe or word2vec text file.

    By default the built-in prior's; with another vocabulary or a `corpus=`, vectors made from the training references.
    """

    def details(self) -> dict[str, Any]:
        if self.embeddings in (None, FROM_REFERENCES) or hub_name(self.embeddings):
            return super().details()
        path = vectors_file(str(self.embeddings))
        return super().details() | {"embeddings": f"{path.name}:{content_hash(path)[:8]}"}

    def vectors(self, batch: Batch) -> Vectors:
        lexicon, source = batch.examples.lexicon, self.embeddings
        if source == FROM_REFERENCES or (source is None and _has_own_words(batch)):
            training = batch.training()
            key, vectors_of = FROM_REFERENCES, training.derived("vectors", lambda: reference_vectors(training))
        elif name := hub_name(source):
            key, vectors_of = name, model_vectors(name)
        else:
            path = vectors_file(source or BUILT_IN)
            key, vectors_of = content_hash(path), stored_vectors(path)

        def scales_of(words: Sequence[str]) -> Array:
            new = rows[len(rows) - len(words) :]
            lengths = np.sqrt(np.einsum("ij,ij->i", new, new, dtype=np.float64))
            lengths[[batch.in_env and word == UNK for word in words]] = 0
            scales: Array = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
            return scales

        with SHARED:
            rows = lexicon.table(("vectors", key), vectors_of)
            return Vectors(rows, lexicon.table(("scales", key), scales_of))


def _has_own_words(batch: Batch) -> bool:
    if batch.in_env:
        return batch.examples.lexicon.vocab != vocabulary_of(BUILT_IN)
    return batch.training() is not batch.examples


@inlined_sum
def cosine(vectors: Array, scales: Array, word: int, other: int) -> float:
    """1 for a word and itself, even if it has no vector."""
    if word == other:
        return 1.0
    first, second, total = unsigned(word), unsigned(other), 0.0
    for axis in range(unsigned(vectors.shape[1])):
        total += np.float64(vectors[first, axis]) * np.float64(vectors[second, axis])
    return float(total * scales[first] * scales[second])


@inlined_sum
def cosines(vectors: Array, scales: Array, word: int, others: Array, found: Array) -> None:
    """`cosine` with each of the others. Four at a time share the word's loads, and wait for memory together."""
    own, last = unsigned(word), len(others) - 1
    for start in range(0, len(others), 4):
        a, b = unsigned(others[unsigned(start)]), unsigned(others[unsigned(min(start + 1, last))])
        c, d = unsigned(others[unsigned(min(start + 2, last))]), unsigned(others[unsigned(min(start + 3, last))])
        with_a = with_b = with_c = with_d = 0.0
        for axis in range(unsigned(vectors.shape[1])):
            value = np.float64(vectors[own, axis])
            with_a += value * vectors[a, axis]
            with_b += value * vectors[b, axis]
            with_c += value * vectors[c, axis]
            with_d += value * vectors[d, axis]
        found[unsigned(start)], found[unsigned(min(start + 1, last))] = with_a, with_b
        found[unsigned(min(start + 2, last))], found[unsigned(min(start + 3, last))] = with_c, with_d
    for place in range(unsigned(len(others))):
        other = others[place]
        found[place] = 1.0 if other == word else found[place] * scales[own] * scales[unsigned(other)]
