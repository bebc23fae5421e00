"""The one batched environment that the single env and the vector env are views of."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.data.corpus import Corpus, load_corpus
from textgym.data.examples import Example, Examples
from textgym.data.fields import Fields
from textgym.envs import kernels
from textgym.envs.codecs.base import ActionCodec
from textgym.envs.codecs.copying import CopyCodec
from textgym.envs.codecs.sentences import SentenceCodec
from textgym.envs.codecs.tokens import TokenCodec
from textgym.envs.config import EnvConfig
from textgym.envs.grammars import grammar_of
from textgym.envs.prompts import ImagePrompts, Prompts, TokenPrompts
from textgym.envs.stops import stops_of
from textgym.errors import InputError
from textgym.limits import MAX_OBSERVED_WORDS
from textgym.rewards import Batch, parse_reward
from textgym.rewards.alignment import sentence_pairs
from textgym.rewards.batch import END_TOKEN, MAX_LENGTH, RUNNING, STOP_WORD
from textgym.rewards.reward_manager import RewardManager
from textgym.text.conversations import Conversation
from textgym.text.lexicon import Lexicon
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged, offsets_of
from textgym.text.rules import CompletionRules
from textgym.text.sentences import SentenceVocabulary
from textgym.text.vocabulary import Vocabulary

_STATE = ("prefix", "steps", "lengths", "endings", "example", "cursors")


@dataclass(frozen=True, eq=False)
class CustomExample:
    """An example from `reset`, as words. Rows may share one."""

    prompt: list[str]
    references: list[list[str]]
    written: Example
    fields: Fields

    def examples(self, lexicon: Lexicon) -> Examples:
        prompt, *references = (lexicon.add(words).tolist() for words in (self.prompt, *self.references))
        texts = Ragged.of([prompt]), Ragged.of(references), offsets_of([len(references)])
        return Examples(lexicon, *texts, "the prompt given to reset", [self.written], lambda: [self.fields])


@dataclass
class ResetOptions:
    """Either each restarted row's place among the examples, or the rows' own examples."""

    examples: Array | None = None
    given: dict[int, CustomExample] = field(default_factory=dict)


class Core:
    """B episodes in arrays. A finished row stands still until it is restarted."""

    def __init__(self, config: EnvConfig, rows: int, codec: type[ActionCodec] | None = None) -> None:
        if rows * (width := config.max_length + config.max_prompt_length) > MAX_OBSERVED_WORDS:
            raise InputError(
                f"{rows:,} envs would each show {width:,} words, and the limit is {MAX_OBSERVED_WORDS:,} in all. "
                "Use fewer envs, or a lower max_length or max_prompt_length."
            )
        self.config, reward = config, parse_reward(config.reward)
        self._use_corpus(corpus := load_corpus(config))
        self.reward = reward.reading(corpus.lexicon.tokenized, config.language, corpus.word_vocab.lowercase)
        self._is_payable = False
        self.allowed = self._allowed_actions()
        self.grammar, self.stops = grammar_of(self.vocab, config.constraint), stops_of(self.vocab, config)

        self.prefix = np.full((rows, config.max_length), self.vocab.pad_id, np.int32)
        self.steps = np.zeros(rows, np.int32)
        self.lengths = np.zeros(rows, np.int32)  # steps, less the end token
        self.endings = np.full(rows, END_TOKEN, np.int8)
        self.moved, self.finished = np.zeros(rows, bool), np.zeros(rows, bool)  # on the last step
        self._stepped: list[Array] = [self.prefix, self.steps, self.lengths, self.endings, self.moved, self.finished]
        self.example = np.zeros(rows, np.int64)
        self._given: dict[int, CustomExample] = {}  # the rows that play a prompt from `reset`

        self._order, self._stride = self.examples.derived("order", lambda: _pass_order(len(self.examples)))
        self.cursors = (np.random.default_rng().integers(len(self._order)) + np.arange(rows)) % len(self._order)
        self._codec_kind = codec or _codec_for(self.vocab, config)
        self._make_parts()
        self.reward_manager = RewardManager(self.reward, self.batch)

    @cached_property
    def rules(self) -> CompletionRules:
        """The config's, with `chat` decided: by default it holds if all the data's prompts are messages."""
        chat = self.vocab.wraps_text(self.config.chat)
        if self.config.chat is None and self.vocab.has_chat_template:
            chat = all(isinstance(example.prompt, Conversation) for example in self.examples)
        return self.config.rules().model_copy(update={"chat": chat})

    def _use_corpus(self, corpus: Corpus) -> None:
        self.examples = corpus.examples(self.config.split)  # first, as it builds any vocabulary under the lock
        self.corpus, self.vocab = corpus, corpus.vocab
        if self.config.aligned:
            self.examples = self.examples.derived("aligned", partial(sentence_pairs, self.examples))

    def _make_parts(self) -> None:
        """The prompts, the codec and the batch: all that holds ids of the corpus's lexicon."""
        in_tokens = isinstance(self.vocab, PieceVocabulary)
        kind = ImagePrompts if self.config.has_images else TokenPrompts if in_tokens else Prompts
        self.prompts = kind(self.config, self.corpus, len(self.steps))
        self.codec = self._codec_kind(self.corpus, self.prefix, self.lengths, self.prompts)
        self.batch = self._batch()
        self.prompts.bind(self.batch.examples)

    def _catch_up(self) -> None:
        """Bring new parts to where the episodes stand."""
        self.prompts.update(every_row := np.ones_like(self.moved), self.batch.example)
        self.codec.decode(every_row, self.reward_manager.known)
        self._rebind()

    def seed(self, row: int, seed: int) -> None:
        """Start the row's pass over the examples at the place that the seed names."""
        self.cursors[row] = seed % len(self._order)

    def restart(self, rows: Array, start: ResetOptions | None = None) -> None:
        """Begin an episode in each masked row, by default on the next example of its pass."""
        if not self._is_payable and rows.any() and not (start and start.given):
            self._check_examples()
        if self.corpus.is_overgrown:
            self._use_corpus(self.corpus.pruned())
            self._make_parts()
            self._catch_up()
        if start is None:
            kernels.draw_examples(rows, self._order, self._stride, self.cursors, self.example)
        elif start.examples is not None:
            self.example[rows] = start.examples
        given = start.given if start else {}
        known, previous = self.reward_manager.known, self.reward_manager.previous
        kernels.clear(rows, self.vocab.pad_id, self.prefix, self.steps, self.lengths, self.endings, known, previous)
        self.codec.decode(rows, known)
        if given or self._given:
            self._given = {row: kept for row, kept in self._given.items() if not rows[row]} | given
            self._rebind()
        self.prompts.update(rows, self.batch.example)

    def _check_examples(self) -> None:
        """That they have all that the reward needs."""
        examples, reward = self.examples, self.reward
        if reward.needing_references and not examples.have_references:
            raise InputError(
                f"The reward {reward.needing_references!r} needs references, and {examples.origin} has "
                "none. Put `references` beside each prompt, name their column with columns={'references': ...}, "
                "or call reset(options={'prompt': ..., 'references': [...]})."
            )
        if reward.reads_fields:
            reward.check_columns(examples.columns(), examples.origin, has_references=examples.have_references)
            for term in reward:
                examples.derived(("checked", term.signature), partial(term.check_fields, examples))
        self._is_payable = True

    def step(self, actions: Array, limit: int = 0) -> tuple[Array, int]:
        """Each term's share of the reward and then their sum, (K + 1, B); and how many rows finished.

        An episode also ends at any `limit` of steps.
        """
        finishing = self._advance(actions)
        if limit:
            finishing += kernels.cut_off(limit, self.steps, self.endings, self.finished)
        return self.reward_manager.pay(self.moved, self.finished, finishing > 0), finishing

    def play(self, actions: Array, limit: int) -> Array:
        """Step by (B, T) actions, and give `step`'s shares, (K + 1, B, T). Final terms score all rows at once."""
        manager, shares = self.reward_manager, np.zeros((len(self.reward.terms) + 1, *actions.shape))
        started, last_steps = self.endings == RUNNING, np.zeros(len(actions), np.int64)
        for step, column in enumerate(np.ascontiguousarray(actions.T)):
            self._advance(column, decoding=manager.pays_each_step)
            if limit:
                kernels.cut_off(limit, self.steps, self.endings, self.finished)
            if manager.pays_each_step:
                shares[:, :, step] = manager.pay(self.moved, self.finished, final=False)
            last_steps[self.moved] = step
        self._decode(started)
        ended = started & (self.endings != RUNNING)
        shares[:, np.arange(len(actions)), last_steps] += manager.pay(np.zeros_like(ended), ended, final=True)
        return shares

    def action_masks(self) -> Array:
        """(B, V). A row that has ended may take any action that is not banned."""
        masks = np.broadcast_to(self.allowed, (len(self.steps), len(self.allowed)))
        if self.grammar:
            masks, rows = masks.copy(), np.flatnonzero(self.endings == RUNNING)
            masks[rows] &= self.grammar.allowed([self.prefix[row, : self.steps[row]].tolist() for row in rows])
        return masks

    def texts(self, rows: Array) -> list[str]:
        if self.codec.texts is not None:
            return self.batch.ordinary_texts(rows)
        return self.corpus.lexicon.writer.write(self.codec.words, self.codec.lengths, rows)

    def gains(self, candidates: Array) -> Array:
        """How much each of (B, C) next actions would add to the weighted score. Finished rows gain 0."""
        running = self.endings == 0
        before = self.reward_manager.weighted_score(running & (self.steps > 0))
        saved = [array.copy() for array in self._stepped]
        gains = np.empty(candidates.shape)
        for column, actions in enumerate(np.ascontiguousarray(candidates.T)):
            try:
                self._advance(actions)
                gains[:, column] = self.reward_manager.weighted_score(running) - before
            finally:
                for array, copy in zip(self._stepped, saved, strict=True):
                    array[:] = copy
                self.codec.decode(running, self.reward_manager.known)
                np.minimum(self.reward_manager.known, self.codec.lengths, out=self.reward_manager.known)
        return gains

    def reference_actions(self, choices: Array) -> tuple[Array, Array]:
        example, groups, _ = self.batch.reference_arrays
        counts = groups[example + 1] - groups[example]
        if not counts.all():
            raise InputError(f"{self.batch.examples.origin} has no references.")
        references = self.codec.encode_references(self.batch.examples, groups[example] + choices % counts)
        lengths, eos_id = references.lengths, self.vocab.eos_id
        actions = np.pad(references.padded(eos_id), ((0, 0), (0, 1)), constant_values=eos_id)
        unended = ~self.stops.ended(actions, lengths)
        return actions[:, : self.config.max_length], np.minimum(lengths + unended, self.config.max_length)

    def _advance(self, actions: Array, decoding: bool = True) -> int:
        finishing = kernels.advance(actions, self.stops.ending_of, *self._stepped)
        if finishing < 0:
            raise self.out_of_range(actions[-1 - finishing])
        if self.stops.look_back:
            is_open = self.moved & np.isin(self.endings, (RUNNING, MAX_LENGTH))
            stopped = self.stops.ended(self.prefix, self.steps * is_open)
            self.endings[stopped], self.finished[stopped] = STOP_WORD, True
            finishing = int(self.finished.sum())
        if decoding:
            self._decode(self.moved)
        return finishing

    def _decode(self, rows: Array) -> None:
        self.codec.decode(rows, self.reward_manager.known)
        if self.codec.id_limit > self.batch.sayable or self.codec.words is not self.batch.words:
            self._rebind()

    def out_of_range(self, action: object) -> InputError:
        return InputError(f"Action {action} is out of range: actions are 0 to {len(self.vocab) - 1}.")

    def _allowed_actions(self) -> Array:
        allowed = np.ones(len(self.vocab), bool)
        if isinstance(self.vocab, PieceVocabulary):
            allowed[list(self.vocab.suppressed_ids)] = False
        for word in self.config.banned:
            if not (actions := self.vocab.ids_saying([word])):
                raise InputError(f"banned: {word!r} is not in the vocabulary, so no action says it. Leave it out.")
            allowed[actions] = False
        if not allowed.any():
            raise InputError("banned: every word is banned.")
        return allowed

    def _batch(self) -> Batch:
        examples, example = self.examples, self.example
        if self._given:  # then the batch has just the rows' own examples
            places = {given: len(example) + place for place, given in enumerate(dict.fromkeys(self._given.values()))}
            parts = [examples.take(example), *(given.examples(examples.lexicon) for given in places)]
            examples, example = Examples.join(parts), np.arange(len(example))
            example[list(self._given)] = [places[given] for given in self._given.values()]
        codec = self.codec
        return Batch(
            codec.words,
            codec.lengths,
            self.endings,
            example,
            examples,
            codec.id_limit,
            self.corpus.training,
            texts=codec.texts,
            actions=(self.prefix, self.steps),
        )

    def _rebind(self) -> None:
        self.batch = self._batch()
        self.reward_manager.bind(self.batch)
        self.prompts.bind(self.batch.examples)

    def __getstate__(self) -> dict[str, Any]:
        """The settings and the episodes; the data is loaded again."""
        return {
            "arguments": (self.config, len(self.steps), self._codec_kind),
            "data": (self.vocab.digest, len(self.examples)),
            "arrays": {name: getattr(self, name) for name in _STATE},
            "given": self._given,
            "previous": self.reward_manager.previous,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Core.__init__(self, *state["arguments"])
        if state["data"] != (self.vocab.digest, len(self.examples)):
            raise InputError(f"{self.examples.origin} has changed since this env was pickled.")
        for name, array in state["arrays"].items():
            getattr(self, name)[:] = array
        self.reward_manager.previous[:], self._given = state["previous"], state["given"]
        self._rebind()
        self._catch_up()


def _codec_for(vocab: Vocabulary, config: EnvConfig) -> type[ActionCodec]:
    if isinstance(vocab, SentenceVocabulary):
        return SentenceCodec
    if config.abstractor:
        raise InputError("An abstractor rewrites picked sentences, so it needs an env with sentences=.")
    return TokenCodec if isinstance(vocab, PieceVocabulary) else CopyCodec if vocab.copy_slots else ActionCodec


def _pass_order(count: int) -> tuple[Array, int]:
    """A fixed shuffle, and a stride that visits all of it.

    Rows start at adjacent places. A golden-ratio stride keeps their later examples apart as well.
    """
    stride = max(1, round(count * 0.6180339887))
    while math.gcd(stride, count) != 1:
        stride += 1
    return np.random.default_rng(0).permutation(count), stride
