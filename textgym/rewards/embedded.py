"""What the terms that compare word vectors share."""

import os
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator

from textgym.compiled import Array, inlined_sum
from textgym.data.files import content_hash
from textgym.data.saved_policies import BUILT_IN, vocabulary_of
from textgym.data.word_vectors import reference_vectors, stored_vectors, vectors_file
from textgym.rewards.batch import Batch
from textgym.rewards.term import Term
from textgym.settings import NAMES_A_FILE
from textgym.text.vocabulary import UNK


def _found_from_anywhere(source: Any) -> Any:
    if source == BUILT_IN or not isinstance(source, str | os.PathLike):
        return source
    return str(vectors_file(os.fspath(source)).resolve())


class EmbeddedTerm(Term):
    needs_references: ClassVar[bool] = True

    embeddings: Annotated[str | None, BeforeValidator(_found_from_anywhere), NAMES_A_FILE] = None
    """`wikitext2`, a run folder, or a GloVe or word2vec text file.

    By default the built-in prior's; with another vocabulary or a `corpus=`, vectors made from the training references.
    """

    def details(self) -> dict[str, Any]:
        if self.embeddings is None:
            return super().details()
        path = vectors_file(self.embeddings)
        return super().details() | {"embeddings": f"{path.name}:{content_hash(path)[:8]}"}

    def unit_vectors(self, batch: Batch) -> Array:
        """A row for each word of the lexicon: of length 1, or zeros where the word has no vector."""
        lexicon = batch.examples.lexicon
        if self.embeddings is None and _has_own_words(batch):
            training = batch.training()
            key, vectors_of = "references", training.derived("vectors", lambda: reference_vectors(training))
        else:
            path = vectors_file(self.embeddings or BUILT_IN)
            key, vectors_of = content_hash(path), stored_vectors(path)

        def normalised(words: Sequence[str]) -> Array:
            vectors = vectors_of(words)
            if batch.in_env:
                vectors[[word == UNK for word in words]] = 0
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))[:, None]
            np.divide(vectors, lengths, out=vectors, where=lengths > 0, casting="same_kind")
            return vectors

        return lexicon.table(("vectors", key), normalised)


def _has_own_words(batch: Batch) -> bool:
    if batch.in_env:
        return batch.examples.lexicon.vocab != vocabulary_of(BUILT_IN)
    return batch.training() is not batch.examples


@inlined_sum
def similarity(vectors: Array, word: int, other: int) -> float:
    """The cosine; 1 for a word and itself, even if it has no vector."""
    if word == other:
        return 1.0
    total = np.float32(0)
    for axis in range(vectors.shape[1]):
        total += vectors[word, axis] * vectors[other, axis]
    return float(total)
