"""Running text as one stream of ids a split, for language modelling."""

from typing import Any

import numpy as np
from pydantic import Field

from textgym.compiled import Array
from textgym.data.corpus import scheme_for
from textgym.data.paragraphs import read_paragraphs
from textgym.data.records import Columns, is_plain
from textgym.data.sources import Source, reading_defaults, resolve
from textgym.data.tables import COLUMNS_ADVICE
from textgym.errors import InputError
from textgym.limits import MAX_VOCABULARY
from textgym.settings import Settings
from textgym.text.characters import CharacterVocabulary
from textgym.text.ragged import Ragged
from textgym.text.schemes import SCHEMES
from textgym.text.tokenizing import ChunkSplitter, chunk_splitter, tokenize
from textgym.text.vocabulary import EOS, Vocabulary
from textgym.text.writing import Writer, spaced

_FEWEST_WORDS = 100


class TextConfig(Settings):
    """Text to train a language model on."""

    data: Any
    """A named set, a text file, a folder, or a dict of files by split."""
    column: str = "text"
    """The field that holds the text in CSV, TSV and JSON files."""
    held_out: float = Field(0.05, ge=0, lt=0.5)
    """Where there is no valid split, this share of the text's end becomes it."""
    tokenized: bool = False
    """Whether the text is already cut into words."""
    lowercase: bool = False
    characters: bool = False
    """Model characters, not words."""
    min_count: int = Field(2, ge=1)
    """Rarer words become `<unk>`."""
    vocab_size: int | None = Field(None, ge=3, le=MAX_VOCABULARY)
    window: int = Field(48, ge=1)
    """How many words the gradient is carried back through."""


def load_streams(config: TextConfig, vocab: Vocabulary | None) -> tuple[dict[str, Array], Vocabulary]:
    """Each split's ids, `<eos>` after every line; and the vocabulary, built from the training text if not given."""
    scheme, config = scheme_for(config), config.model_copy(update=reading_defaults(config))
    sources = resolve(config.data, Columns(prompt=config.column), None)
    if config.characters or isinstance(vocab, CharacterVocabulary):
        split = chunk_splitter(True, config.lowercase)
        lines = {name: _lines(*_stream(source, split), config.tokenized) for name, source in sources.items()}
        alphabet = vocab if isinstance(vocab, CharacterVocabulary) else CharacterVocabulary.of(lines.get("train", ()))
        streams = {name: _ended(alphabet.encode_all(texts), alphabet.words) for name, texts in lines.items()}
        vocab = vocab or alphabet
    else:
        new = chunk_splitter(config.tokenized, (vocab or config).lowercase)
        split = new if vocab is None or config.tokenized else vocab.split_chunk
        streams = {name: _stream(source, split) for name, source in sources.items()}
    if config.held_out and "train" in streams and "valid" not in streams:
        ids, words = streams["train"]
        cut = int(len(ids) * (1 - config.held_out))
        streams |= {"train": (ids[:cut], words), "valid": (ids[cut:], words)}
    if vocab is None:
        if "train" not in streams:
            raise InputError("The text has no train split to build a vocabulary from.")
        ids, words = streams["train"]
        vocab = Vocabulary.by_frequency(
            words,
            np.bincount(ids, minlength=len(words)),
            min_count=config.min_count,
            size=config.vocab_size,
            readable=not config.tokenized,
            lowercase=config.lowercase,
            scheme=scheme,
        )
    return {name: vocab.ids_of(words)[ids] for name, (ids, words) in streams.items()}, vocab


def _stream(source: Source, split: ChunkSplitter) -> tuple[Array, list[str]]:
    try:
        plain = len(source.paths) == 1 and is_plain(source.paths[0], Columns())
        lines = read_paragraphs(source.paths[0]) if plain else source.read().prompts
    except InputError as error:
        cause, advised, _ = str(error).partition(COLUMNS_ADVICE)
        raise InputError(f"{cause}Name the text's with column=." if advised else cause) from None
    texts, words = tokenize(lines, split)
    if len(texts.values) < _FEWEST_WORDS:
        raise InputError(f"{source} holds {len(texts.values)} words; a language model needs {_FEWEST_WORDS}.")
    return _ended(texts, words if EOS in words else [*words, EOS])


def _ended(texts: Ragged, words: list[str]) -> tuple[Array, list[str]]:
    return np.insert(texts.values, texts.offsets[1:], words.index(EOS)), words


def _lines(ids: Array, words: list[str], tokenized: bool) -> list[str]:
    """A stream's lines as ordinary text."""
    write = Writer(words, SCHEMES["spaces"].ordinary if tokenized else spaced).write_one
    ends = np.flatnonzero(ids == words.index(EOS))
    return [write(line[:-1]) for line in np.split(ids, ends + 1)[:-1]]
