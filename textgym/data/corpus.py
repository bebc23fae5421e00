"""A task's data: its splits, vocabulary and lexicon, loaded once however many envs use them."""

import copy
import os
import string
import weakref
from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from textgym.data.examples import Example, Examples
from textgym.data.features import ImageConfig
from textgym.data.generated import arithmetic_records, keyword_records, reversal_records
from textgym.data.records import Column, Columns
from textgym.data.sources import Source, reading_defaults, resolve, split_name, with_held_out
from textgym.data.tokenized import Tokenized, cut_sentences, tokenize_source
from textgym.errors import InputError
from textgym.limits import MAX_VOCABULARY
from textgym.storage.hub import vocabulary_for
from textgym.storage.saved_policies import ASSETS, vocabulary_of
from textgym.text.characters import CharacterVocabulary
from textgym.text.conversations import as_prompt, no_template
from textgym.text.growing import SHARED, made_once
from textgym.text.lexicon import Lexicon
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged
from textgym.text.rules import SENTENCE_STOPS, PromptWindow
from textgym.text.schemes import SCHEMES, SchemeName
from textgym.text.sentences import SentenceVocabulary
from textgym.text.tokenizers import language_code
from textgym.text.tokenizing import chunk_splitter, tokenize
from textgym.text.vocabulary import Vocabulary

BUILT_IN_DATA = {
    "openings": "Sentence openings sampled from the built-in prior",
    "reverse": "Generated words to say backwards",
    "arithmetic": "Generated questions on two numbers, with their answers",
    "keywords": "Generated requests for a sentence that uses three given words",
}
_GENERATED = {"arithmetic": arithmetic_records, "keywords": keyword_records}
_ASCII = string.ascii_letters + string.digits + string.punctuation
_SPARE_WORDS = 1 << 16


class DataConfig(ImageConfig, PromptWindow):
    """An env's examples, and how to read them."""

    data: Any
    """A set's name, a file, a folder, a list of records, or a dict of those by split."""
    split: str = "train"
    """`train`, `valid` or `test`."""
    held_out: float = Field(0.0, ge=0, lt=0.5)
    """The share of train that becomes the valid split, and as much again the test split, where there is none."""
    columns: Columns = Columns()
    """The names of the `prompt` and `references` columns."""
    optional_references: bool = False
    """A column such as `target` gives references only if every row has text there. Else it is one more field."""
    group_by: Column | None = None
    """Rows that share this column become one example with several references; `prompt` is the prompt's."""
    tokenized: bool = False
    """Whether the text is already cut into words."""
    lowercase: bool = False
    """For a built vocabulary; a given one has its own rule."""
    language: Annotated[str | None, BeforeValidator(language_code)] = None
    """That of the references; for `zh`, `ja` and `ko`, metrics take sacrebleu's tokenisers."""
    vocabulary: Any = None
    """A policy's name or folder, a tokenizer, a list of words or a Vocabulary; by default built from the data."""
    vocab_size: int | None = Field(None, ge=3, le=MAX_VOCABULARY)
    """The most words in a built vocabulary."""
    min_count: int = Field(1, ge=1)
    """Rarer words are left out of it."""
    shared_vocabulary: bool = True
    """Whether prompts and references have one vocabulary. Two languages are better off with two."""
    copying: bool = False
    """Add actions that say the prompt's unknown words. A policy's vocabulary brings its own, or none."""
    characters: bool = False
    """Actions are characters: a character-level policy's, or else printable ASCII and those of your train split."""
    sentences: int | None = Field(None, ge=1, le=1000)
    """Actions pick among this many of the prompt's first sentences."""
    aligned: bool = False
    """Make each sentence of a reference an example, whose prompt is the sentence that it is most like."""
    opening: int | None = Field(None, ge=0)
    """Cut text that has no references into sentences: this many words as the prompt, the rest as reference."""

    @model_validator(mode="after")
    def _copies_own_words(self) -> Self:
        if self.copying and (not self.shared_vocabulary or self.has_images):
            raise InputError("copying needs text prompts and shared_vocabulary=true.")
        if self.sentences and (self.copying or self.characters or self.has_images or self.keep == "last"):
            raise InputError(
                "sentences needs text prompts and keep=first, and goes with neither copying nor characters."
            )
        return self


@dataclass(frozen=True)
class _Reading:
    """All that decides a corpus, apart from its sources."""

    vocab: Vocabulary | None
    tokenized: bool
    lowercase: bool
    vocab_size: int | None
    min_count: int
    opening: int | None
    shared_vocabulary: bool
    copy_slots: int
    sentences: int | None
    scheme: SchemeName
    chat: bool | str | None


class Corpus:
    def __init__(self, sources: Mapping[str, Source], reading: _Reading) -> None:
        self.sources, self._reading = sources, reading
        self.left_out: dict[str, int] = {}
        """For each loaded source, how many headings and short sentences gave no example."""
        self._tokenized: dict[str, Tokenized] = {}
        self._examples: dict[str, Examples] = {}
        self._data_words = 0  # of the lexicon; later ones were generated, or given to `reset`

    @cached_property
    def vocab(self) -> Vocabulary:
        reading = self._reading
        if reading.vocab is not None:
            return reading.vocab
        if "train" not in self.sources:
            raise InputError("The data has no train split to build a vocabulary from. Add one, or set vocabulary=.")
        train = self._tokenized["train"] = self._tokenize("train")

        def of(*texts: Ragged, **keywords: Any) -> Vocabulary:
            keywords |= {"readable": not reading.tokenized, "lowercase": reading.lowercase, "scheme": reading.scheme}
            counts = train.counts(*texts)
            return Vocabulary.by_frequency(
                train.words, counts, min_count=reading.min_count, size=reading.vocab_size, **keywords
            )

        if self.sources["train"].captions:
            return of(train.references)
        if reading.sentences:
            words = of(train.prompts, train.references)
            stops = [stop for stop in SENTENCE_STOPS if stop not in words]  # so that policies see where sentences end
            source = Vocabulary(
                words.words + stops, readable=words.readable, lowercase=words.lowercase, scheme=words.scheme
            )
            return SentenceVocabulary(reading.sentences, source)
        if reading.shared_vocabulary:
            return of(train.prompts, train.references, copy_slots=reading.copy_slots)
        return of(train.references, source=of(train.prompts))

    @cached_property
    def word_vocab(self) -> Vocabulary:
        """That which cuts text into the words that rewards judge."""
        return self.vocab.source if isinstance(self.vocab, SentenceVocabulary) else self.vocab

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.word_vocab, self._reading.tokenized and not isinstance(self, TokenCorpus))

    def examples(self, split: str) -> Examples:
        split = split_name(split)
        if split not in self.sources:
            raise InputError(
                f"The data has no {split} split, only: {', '.join(self.sources)}. "
                f"Give one with data={{'train': ..., '{split}': ...}}."
            )
        with SHARED:
            if split not in self._examples:
                self._examples[split] = self._read(split)
                self._data_words = len(self.lexicon.words)
            return self._examples[split]

    @property
    def is_overgrown(self) -> bool:
        """Whether its lexicon holds far more words than the data has, as when random characters are generated."""
        size = len(self.lexicon.words) + self.lexicon.derived_entries
        return self._data_words > 0 and size > 2 * self._data_words + _SPARE_WORDS

    def pruned(self) -> Corpus:
        """The same data with a lexicon of its own words alone, which takes this one's place for later envs."""
        with SHARED:
            if (newest := _in_use.get(self.key, self)).is_overgrown:
                old, newest = newest, copy.copy(newest)
                newest.lexicon = old.lexicon.first(old._data_words)
                newest._examples = {split: each.in_lexicon(newest.lexicon) for split, each in old._examples.items()}
                _in_use[self.key] = newest
        return newest

    @cached_property
    def key(self) -> Hashable:
        """Equal for corpora that can stand for each other."""
        vocab = self.vocab if isinstance(self, TokenCorpus) else self._reading.vocab
        files = ((split, each.paths, each.fingerprint, each.fields_fingerprint) for split, each in self.sources.items())
        conventions = vocab.conventions if isinstance(vocab, PieceVocabulary) else None
        return self._reading, vocab and (vocab, vocab.readable, vocab.lowercase, vocab.scheme), conventions, *files

    def original_references(self, split: str) -> list[list[str]] | None:
        """Each example's references as the source spells them; None where they were cut from sentences."""
        records = self.sources[split_name(split)].read()
        return records.grouped() if records.references else None

    def image_names(self) -> list[str]:
        """Of every split, where the prompts are images."""
        splits = map(self.examples, self.sources)
        return sorted({self.lexicon.words[word] for examples in splits for word in examples.prompts.values.tolist()})

    def training(self) -> Examples:
        """Where rewards take their statistics from: the train split, if there is one."""
        return self.examples("train" if "train" in self.sources else next(iter(self.sources)))

    def _read(self, split: str) -> Examples:
        lexicon = self.lexicon  # first, as building a vocabulary tokenises the train split
        texts = self._tokenized.pop(split, None) or self._tokenize(split)
        ids, origin = lexicon.add(texts.words), str(source := self.sources[split])
        examples = Examples(lexicon, texts.prompts.mapped(ids), texts.references.mapped(ids), texts.groups, origin)
        examples.check_lengths()
        if (texts.has_messages or self.vocab.wraps_text(self._reading.chat)) and not self.vocab.has_chat_template:
            raise no_template()
        return examples if origin in self.left_out else replace(examples, records=lambda: source.read().fields)

    def _tokenize(self, split: str) -> Tokenized:
        reading, source = self._reading, self.sources[split]
        if reading.vocab is not None and not reading.tokenized:
            vocab = self.word_vocab
            texts = tokenize_source(source, vocab.split_chunk, (reading.vocab.digest, vocab.lowercase, vocab.scheme))
        else:
            style = reading.tokenized, (self.word_vocab if reading.vocab else reading).lowercase
            texts = tokenize_source(source, chunk_splitter(*style), style)
        if texts.has_messages and (reading.tokenized or reading.opening is not None):
            raise InputError(f"{source} holds messages, which go with neither tokenized nor opening.")
        if reading.opening is not None and not len(texts.references):
            texts, self.left_out[str(source)] = cut_sentences(texts, reading.opening)
            if not len(texts.prompts):
                raise InputError(f"{source} has no sentence of more than {reading.opening} words. Lower opening=.")
        return texts


class TokenCorpus(Corpus):
    """For tokens or characters as actions. It reads and writes ordinary text, so tokenised data is made that first."""

    def __init__(self, sources: Mapping[str, Source], reading: _Reading, vocab: PieceVocabulary) -> None:
        super().__init__(sources, replace(reading, vocab=None))
        self.vocab = vocab
        self.word_vocab = Vocabulary([], readable=True, lowercase=reading.lowercase, scheme=vocab.scheme)

    def original_references(self, split: str) -> list[list[str]] | None:
        return [example.references for example in self.examples(split)]

    def _read(self, split: str) -> Examples:
        examples, reading = super()._read(split), self._reading
        is_rewritten, chat = reading.tokenized or examples.origin in self.left_out, self.vocab.wraps_text(reading.chat)
        if is_rewritten:
            writer = self.lexicon.writer_of(SCHEMES["spaces" if reading.tokenized else "joiners"].ordinary)
            written = [examples.written_by(writer, index) for index in range(len(examples))]
        else:
            records = self.sources[split].read()
            written = list(map(Example, records.prompts, records.grouped(), strict=True))
        written = [Example(as_prompt(prompt, chat), references) for prompt, references in written] if chat else written
        if not is_rewritten and self.word_vocab.scheme == "joiners":
            return replace(examples, written=written)
        texts = [example.prompt for example in written] + [text for example in written for text in example.references]
        ids, words = tokenize(texts, self.word_vocab.split_chunk)
        ids, count = ids.mapped(self.lexicon.add(words)), len(written)
        return replace(examples, prompts=ids.slice(0, count), references=ids.slice(count, len(ids)), written=written)


_in_use: weakref.WeakValueDictionary[Hashable, Corpus] = weakref.WeakValueDictionary()
_alphabets: dict[Hashable, str] = {}
_recent: deque[Corpus] = deque(maxlen=2)  # kept alive for the next env, even with none open


def load_corpus(config: DataConfig) -> Corpus:
    scheme, config = scheme_for(config), config.model_copy(update=reading_defaults(config))
    group_by = config.columns.prompt if config.has_images or config.group_by == "prompt" else config.group_by
    sources = with_held_out(_sources(config, group_by), config.held_out)
    if config.opening is not None or config.optional_references:
        how = {"running_text": config.opening is not None, "optional_references": config.optional_references}
        sources = {split: replace(source, **how) for split, source in sources.items()}  # type: ignore[arg-type]
    copy_slots = config.max_prompt_length if config.copying else 0
    vocab = _given_vocabulary(config.vocabulary, copy_slots, "spaces" if scheme == "spaces" else "moses")
    if config.characters and not isinstance(vocab, CharacterVocabulary):
        is_users = "train" in sources and not (isinstance(config.data, str) and config.data in BUILT_IN_DATA)
        vocab = CharacterVocabulary(_ASCII + (_other_characters(sources["train"]) if is_users else ""))
    as_set = config.model_dump(include={field.name for field in fields(_Reading)})
    reading = _Reading(vocab=vocab, copy_slots=copy_slots, scheme=scheme, **as_set)
    made = TokenCorpus(sources, reading, vocab) if isinstance(vocab, PieceVocabulary) else Corpus(sources, reading)
    with SHARED:
        corpus = _in_use.setdefault(made.key, made)
        if corpus not in _recent:
            _recent.append(corpus)
    return corpus


def _other_characters(source: Source) -> str:
    def found() -> str:
        records = source.read()
        characters = set("".join(records.prompts + records.references)).difference(_ASCII)
        return "".join(sorted(each for each in characters if not each.isspace()))

    return made_once(_alphabets, source.fingerprint, found)


def scheme_for(config: Any) -> SchemeName:
    """That of a vocabulary built from this data. The named sets that are tokenised were cut by Moses."""
    return "spaces" if config.tokenized else "moses" if reading_defaults(config).get("tokenized") else "joiners"


def _sources(config: DataConfig, group_by: Column | None) -> Mapping[str, Source]:
    data, name = config.data, config.data if isinstance(config.data, str) else None
    if name == "reverse":
        return _reversals((config.vocab_size or 12) - 2, config.max_prompt_length, config.columns, group_by)
    if name in _GENERATED:
        return _generated(name, config.columns, group_by)
    if name == "openings":
        data = {split: ASSETS / f"openings-{split}.txt" for split in ("train", "valid", "test")}
    return resolve(data, config.columns, group_by, config.has_images)


@lru_cache(maxsize=4)
def _reversals(words: int, longest: int, columns: Columns, group_by: Column | None) -> Mapping[str, Source]:
    return resolve(reversal_records(words, longest), columns, group_by)


@lru_cache(maxsize=4)
def _generated(name: str, columns: Columns, group_by: Column | None) -> Mapping[str, Source]:
    return resolve(_GENERATED[name](), columns, group_by)


def _given_vocabulary(given: Any, copy_slots: int, scheme: SchemeName) -> Vocabulary | None:
    if given is None or isinstance(given, Vocabulary):
        return given
    if isinstance(given, str | os.PathLike):
        return vocabulary_of(os.fspath(given))
    if hasattr(given, "special_tokens_map"):  # a tokenizer of transformers
        return vocabulary_for(given)
    if isinstance(given, list | tuple) and all(isinstance(word, str) for word in given):
        return Vocabulary(given, copy_slots=copy_slots, scheme=scheme)
    raise InputError(f"vocabulary takes a policy's name or folder, a tokenizer or a list of words, not {given!r:.60}.")
