"""What each row shows of its example: the prompt's words, or an image's features."""

from collections.abc import Sequence

import numpy as np

from textgym.compiled import Array, in_place_kernel
from textgym.data.corpus import Corpus
from textgym.data.examples import Examples
from textgym.data.features import FeatureCache
from textgym.envs.config import EnvConfig
from textgym.errors import InputError
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import EOS, UNK

_NEEDS_SLOT = -1


class Prompts:
    """Each row's prompt as padded ids of the prompts' vocabulary."""

    features: Array | None = None

    def __init__(self, config: EnvConfig, corpus: Corpus, rows: int) -> None:
        self.vocab = vocab = corpus.vocab.for_prompts
        self.ids = np.full((rows, config.max_prompt_length), vocab.pad_id, np.int32)
        self.lengths = np.zeros(rows, np.int32)
        self.copied = np.full((rows, vocab.copy_slots), vocab.unk_id, np.int32)
        """The word in each copy slot."""
        self.config, self._keeps_first = config, config.keep == "first"

    def bind(self, examples: Examples) -> None:
        """Show these examples from now on."""
        self._prompts, self._prompt_id_of = examples.prompts, examples.lexicon.table("prompt_ids", self._ids_of)

    def update(self, rows: Array, example: Array) -> None:
        """Give each masked row the prompt of its example."""
        texts, vocab, self._example = self._prompts, self.vocab, example
        _fill_prompts(
            rows,
            example,
            texts.values,
            texts.offsets,
            self._prompt_id_of,
            self._keeps_first,
            vocab.unk_id,
            vocab.pad_id,
            self.ids,
            self.lengths,
            self.copied,
        )

    def words_of(self, prompt: str) -> list[str]:
        return self.vocab.tokenize(prompt)

    def visible_words(self, row: int) -> Array:
        """As ids of the lexicon, where the first words are kept."""
        return self._prompts[self._example[row]][: self.lengths[row]]

    def lengths_of(self, examples: Examples) -> Array:
        """Of the whole prompts, in ids."""
        return examples.prompts.lengths

    def unknown(self, words: Sequence[str]) -> Array:
        """Which of a prompt's words show as `<unk>`."""
        return np.array([not self.vocab.copy_slots and word not in self.vocab for word in words], bool)

    def _ids_of(self, words: Sequence[str]) -> Array:
        ids = self.vocab.ids
        return np.array([ids.get(UNK if word == EOS else word, _NEEDS_SLOT) for word in words], np.int32)


class TokenPrompts(Prompts):
    """The prompt's own text, as a tokenizer cuts it."""

    vocab: PieceVocabulary

    def __init__(self, config: EnvConfig, corpus: Corpus, rows: int) -> None:
        super().__init__(config, corpus, rows)
        self._word_vocab, self._prompt_id_of = corpus.word_vocab, np.arange(len(self.vocab), dtype=np.int32)

    def bind(self, examples: Examples) -> None:
        whole, config = self._tokens(examples), self.config
        fits = whole.lengths.max(initial=0) <= config.max_prompt_length
        self._prompts = whole if fits else self._tokens(examples, (config.max_prompt_length, config.keep))

    def words_of(self, prompt: str) -> list[str]:
        return self._word_vocab.tokenize(prompt)

    def lengths_of(self, examples: Examples) -> Array:
        return self._tokens(examples).lengths

    def unknown(self, words: Sequence[str]) -> Array:
        return np.zeros(len(words), bool)

    def _tokens(self, examples: Examples, window: tuple[int, str] | None = None) -> Ragged:
        """With a window, conversations are fitted to it."""
        return examples.derived(
            ("prompt_tokens", repr(self.config.chat_template_kwargs), window),
            lambda: self.vocab.encode_prompts([each.prompt for each in examples], self.config, whole=not window),
        )


class ImagePrompts(Prompts):
    """An example's prompt is its image's name. The row shows no words, and that image's features."""

    features: Array

    def __init__(self, config: EnvConfig, corpus: Corpus, rows: int) -> None:
        super().__init__(config, corpus, rows)
        cache = FeatureCache(config, config.data, corpus.image_names())
        self._stored, self._rows = cache.open(), cache.rows
        self.features = np.zeros((rows, *self._stored.shape[1:]), np.float32)

    def bind(self, examples: Examples) -> None:
        words = examples.lexicon.words
        self._images = examples.derived(
            "images", lambda: np.array([self._rows[words[word]] for word in examples.prompts.values.tolist()])
        )

    def update(self, rows: Array, example: Array) -> None:
        """Observations share `features` from step to step, so it is replaced and never changed."""
        if rows.all():
            self.features = self._stored[self._images[example]]
        elif rows.any():
            self.features = self.features.copy()
            self.features[rows] = self._stored[self._images[example[rows]]]
        self.features.flags.writeable = False

    def words_of(self, prompt: str) -> list[str]:
        if not isinstance(prompt, str) or prompt not in self._rows:
            raise InputError(f"Here a prompt is the name of an image in the data, such as {next(iter(self._rows))!r}.")
        return [prompt]

    def unknown(self, words: Sequence[str]) -> Array:
        return np.zeros(len(words), bool)


@in_place_kernel
def _fill_prompts(
    rows: Array,
    example: Array,
    words: Array,
    offsets: Array,
    prompt_id_of: Array,
    keeps_first: bool,
    unk_id: int,
    pad_id: int,
    prompt: Array,
    lengths: Array,
    copied: Array,
) -> None:
    slots = copied.shape[1]
    for row in range(len(rows)):
        if not rows[row]:
            continue
        start, stop = offsets[example[row]], offsets[example[row] + 1]
        length, used = min(stop - start, prompt.shape[1]), 0
        for at in range(length):
            word = words[(start if keeps_first else stop - length) + at]
            prompt[row, at] = prompt_id_of[word]
            if prompt_id_of[word] == _NEEDS_SLOT:
                slot = 0
                while slot < used and copied[row, slot] != word:
                    slot += 1
                prompt[row, at] = pad_id - slots + slot if slot < slots else unk_id
                if slot < slots:
                    copied[row, slot], used = word, max(used, slot + 1)
        for slot in range(used, slots):
            copied[row, slot] = unk_id
        for at in range(length, lengths[row]):
            prompt[row, at] = pad_id
        lengths[row] = length
