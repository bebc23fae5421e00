"""Word vectors from a policy, a pretrained model, a GloVe or word2vec text file, or references."""

import functools
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Examples
from textgym.data.text_files import read_lines
from textgym.data.tokenized import Cached, cached
from textgym.errors import InputError
from textgym.storage.files import content_hash
from textgym.storage.hub import pretrained, pretrained_model
from textgym.storage.saved_policies import BUILT_IN, policy_path, vocabulary_of
from textgym.storage.tensor_files import read_tensors
from textgym.text.ragged import Ragged
from textgym.text.tokens import TokenVocabulary

VectorsOf = Callable[[Sequence[str]], Array]
"""A float32 row for each word; zeros for a word that has no vector."""

_WIDTH, _WINDOW, _MOST_WORDS = 64, 4, 50_000  # of vectors made from references
_DECIMAL = re.compile(r"-?\d+\.\d+(e[-+]\d+)?")


def vectors_file(source: str) -> Path:
    """The file behind the built-in prior's name, a run folder or a file's name."""
    path = Path(source).expanduser()
    if source == BUILT_IN or path.is_dir():
        return policy_path(source)
    if not path.is_file():
        raise InputError(
            f"There is no {path}. Give {BUILT_IN}, references, hf:NAME, a run folder or a file of word vectors."
        )
    return path


def stored_vectors(path: Path) -> VectorsOf:
    return _stored_vectors(path, content_hash(path))


@functools.lru_cache(maxsize=2)
def _stored_vectors(path: Path, version: str) -> VectorsOf:
    return _policy_vectors(path) if path.suffix == ".safetensors" else _text_vectors(path)


def _policy_vectors(path: Path) -> VectorsOf:
    """Its tokens' vectors; or the adaptive embedding at full width, less the head's last rows, which are gates."""
    weights, vocab = read_tensors(path)[0], vocabulary_of(path)
    if isinstance(vocab, TokenVocabulary):
        return _from_tokens(vocab.tokenizer, vocab.settings.get("unk_token"), weights["words._table.weight"])
    if "words.tables.0" not in weights:
        raise InputError(f"The policy in {path} has no word vectors.")
    tails = sum(name.startswith("words.projections.") for name in weights)
    head = weights["words.tables.0"]
    bands = [weights[f"words.tables.{tail + 1}"] @ weights[f"words.projections.{tail}"] for tail in range(tails)]
    return _from_table(vocab.ids, np.concatenate([head[: len(head) - tails], *bands]))


@functools.lru_cache(maxsize=2)
def model_vectors(name: str) -> VectorsOf:
    tokenizer = pretrained("AutoTokenizer", name)
    table = pretrained_model("AutoModel", name).get_input_embeddings().weight.numpy(force=True)
    return _from_tokens(tokenizer.backend_tokenizer, tokenizer.unk_token, table)


def _from_tokens(tokenizer: Any, unknown: str | None, table: Array) -> VectorsOf:
    """The mean of a word's tokens' input embeddings, less the mean of all embeddings."""
    table = table - table.mean(0)  # or else all words would be alike

    def vectors_of(words: Sequence[str]) -> Array:
        vectors = np.zeros((len(words), table.shape[1]), np.float32)
        for vector, word in zip(vectors, words, strict=True):
            encoding = tokenizer.encode(f" {word}", add_special_tokens=False)
            real = np.array(encoding.ids, np.int64)[np.array(encoding.attention_mask, bool)]  # it may be set to pad
            if len(real) and (unknown is None or tokenizer.token_to_id(unknown) not in real):
                vector[:] = table[real].mean(0)
        return vectors

    return vectors_of


def _from_table(rows: Mapping[str, int], table: Array) -> VectorsOf:
    with_zeros = np.concatenate([table, np.zeros_like(table[:1])], dtype=np.float32)
    return lambda wanted: with_zeros[[rows.get(word, rows.get(word.lower(), -1)) for word in wanted]]


def _text_vectors(path: Path) -> VectorsOf:
    """A word and its numbers on each line. Only the lines of words in use are parsed."""
    lines = read_lines(path)
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if len(filled) > 1 and (header := lines[filled[0]].split())[0].isdecimal() and len(header) == 2:
        del filled[0]  # word2vec's count and width
    elif len(filled) > 1 and _is_column_numbers(lines[filled[0]].split(), len(lines[filled[1]].split()) - 1):
        del filled[0]
    width = len(lines[filled[0]].split()) - 1 if filled else 0
    if width < 1:
        raise InputError(f"{path} holds no word vectors. Each line needs a word and its numbers, parted by spaces.")
    line_of = {lines[number].split(None, 1)[0]: number for number in reversed(filled)}
    if all(map(_DECIMAL.fullmatch, line_of)):
        raise InputError(f"{path} holds numbers but no words. Start each line with its word.")
    if all(len(word) > 1 and word[0] == word[-1] in "\"'" for word in line_of):
        line_of = {word[1:-1].replace('""', '"'): number for word, number in line_of.items()}
    elif '""""' in line_of:  # how a CSV writer spells a quotation mark
        line_of.setdefault('"', line_of['""""'])

    def parse(number: int) -> Array:
        try:
            vector = np.array(lines[number].split()[1:], np.float32)
        except ValueError:
            vector = np.zeros(0, np.float32)
        if len(vector) != width or not np.isfinite(vector).all():
            raise InputError(f"{path}, line {number + 1}: expected a word and {width} numbers, parted by spaces.")
        return vector

    def vectors_of(words: Sequence[str]) -> Array:
        vectors = np.zeros((len(words), width), np.float32)
        for row, word in enumerate(words):
            if (number := line_of.get(word, line_of.get(word.lower()))) is not None:
                vectors[row] = parse(number)
        return vectors

    parse(filled[0])
    return vectors_of


def _is_column_numbers(fields: list[str], width: int) -> bool:
    """Whether this is the header that pandas writes, with or without a name for the words."""
    names = [field.strip('"').lower() for field in fields]
    return names[-width:] == list(map(str, range(width))) and names[:-width] in ([], [""], ["word"], ["token"])


def reference_vectors(training: Examples) -> VectorsOf:
    """PPMI of the references' most frequent words, reduced by SVD (Levy et al. 2015), and cached by content."""
    if not len(training.references):
        raise InputError(f"{training.origin} has no references to make word vectors from. Set embeddings=.")
    words, counts = training.lexicon.words, np.bincount(training.references.values)
    kept = sorted(np.flatnonzero(counts).tolist(), key=lambda word: (-counts[word], words[word]))[:_MOST_WORDS]
    ranks = np.full(len(counts), -1, np.int32)
    ranks[kept] = np.arange(len(kept))
    texts = training.references.mapped(ranks)
    content = [hashlib.sha256(array.data).hexdigest() for array in (texts.values, texts.offsets)]
    arrays, _ = cached(("ppmi", _WIDTH, _WINDOW, content), lambda: _factorised_ppmi(texts, len(kept)))
    return _from_table({words[word]: row for row, word in enumerate(kept)}, arrays["vectors"])


def _factorised_ppmi(texts: Ragged, size: int) -> Cached:
    from scipy import sparse
    from scipy.sparse.linalg import svds

    ids, owners = texts.values, np.repeat(np.arange(len(texts), dtype=np.int32), texts.lengths)
    counts = sparse.csr_array((size, size))
    for gap in range(1, _WINDOW + 1):
        near = (owners[:-gap] == owners[gap:]) & (ids[:-gap] >= 0) & (ids[gap:] >= 0)
        counts += sparse.csr_array((np.full(near.sum(), 1 / gap), (ids[:-gap][near], ids[gap:][near])), (size, size))
    ppmi = (counts + counts.T).tocoo()
    totals = ppmi.sum(1)
    contexts = totals**0.75  # smoothed, so that rare contexts do not dominate
    ppmi.data = np.log(ppmi.data * contexts.sum() / (totals[ppmi.row] * contexts[ppmi.col])).clip(min=0)
    if size <= 4 * _WIDTH:
        left, strengths, _ = np.linalg.svd(ppmi.toarray())
    elif ppmi.data.any():
        left, strengths, _ = svds(ppmi.tocsr(), _WIDTH, v0=np.random.default_rng(0).normal(size=size))
    else:
        left, strengths = np.zeros((size, 1)), np.zeros(1)
    vectors = (left * strengths**0.5)[:, :_WIDTH] * (totals > 0)[:, None]
    return {"vectors": vectors.astype(np.float32)}, {}
