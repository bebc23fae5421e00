"""The prior's log-probability as a reward."""

import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import AfterValidator

from textgym.agents.generation.tracking import Tracker
from textgym.agents.policies import Padded, Policy, Prompts, load_policy
from textgym.agents.policies.constraints import Bans
from textgym.compiled import Array
from textgym.errors import InputError
from textgym.rewards.batch import END_TOKEN, Batch, Scorer
from textgym.rewards.term import Pay, Term
from textgym.settings import NAMES_A_FILE
from textgym.storage.files import content_hash
from textgym.storage.hub import HUB_PREFIX, found_from_anywhere, hub_name
from textgym.storage.saved_policies import BUILT_IN, policy_path, vocabulary_of
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged
from textgym.text.rules import SENTENCE_STOPS, PromptWindow
from textgym.text.tokenizers import WORDS, Tokenizer, tokenizer_of
from textgym.text.vocabulary import UNK

Encode = Callable[[Array], tuple[Ragged, Ragged, Array | float]]
"""From a mask of rows to their prompts and completions in the prior's ids, and what else each one costs."""

_WORDS_AT_ONCE = 2048


def _found_from_anywhere(prior: str) -> str:
    if name := hub_name(prior):
        return HUB_PREFIX + found_from_anywhere(name)
    return prior if prior == BUILT_IN else str(policy_path(prior).resolve())


class Fluency(Term):
    """The prior's log-probability of the completion and its end token. Alone, it favours short stock phrases."""

    name: ClassVar[str] = "fluency"

    pay: Pay = "dense"
    prior: Annotated[str, AfterValidator(_found_from_anywhere), NAMES_A_FILE] = BUILT_IN
    """`wikitext2`, a transformer as `hf:NAME`, or the run folder of either kind of model."""
    tokenize: Literal["prior", "words"] = "prior"
    """Cut the text by the prior's own rules, or, for a prior of words, take those that other terms judge."""

    def details(self) -> dict[str, Any]:
        return super().details() | {"prior": self.prior if hub_name(self.prior) else self._version()[:8]}

    def tokenizer(self, unspaced: bool = False) -> Tokenizer:
        vocab = vocabulary_of(self.prior)
        return WORDS if self.tokenize == "words" or isinstance(vocab, PieceVocabulary) else tokenizer_of(vocab)

    def scorer(self, batch: Batch) -> Scorer:
        prior = _loaded(self.prior, version := self._version())
        vocab, stops = prior.vocab, prior.vocab.ids_saying(prior.rules.stop_words)
        encode: Encode
        if isinstance(vocab, PieceVocabulary):
            if self.tokenize == "words":
                raise InputError(f"fluency: {self.prior} reads its own tokens, so leave out tokenize: words.")
            encode, stops = functools.partial(_tokens, vocab, batch), stops or vocab.ids_saying(SENTENCE_STOPS)
        else:
            encode = _word_encoder(prior, batch, version)
        is_stepped = batch.in_env and self.pay != "final"
        log_probs = _Stepped(prior, len(batch.lengths)) if is_stepped else functools.partial(_read_whole, prior)

        def score(due: Array, known: Array, scores: Array) -> None:
            if not due.any():
                return
            prompts, texts, costs = encode(due)
            actions, lengths = np.pad(texts.padded(0), ((0, 0), (0, 1))), texts.lengths
            rows, has_end = np.arange(len(actions)), batch.endings[due] == END_TOKEN
            if not batch.in_env:  # a text that ends in a stop is whole
                has_end &= (lengths == 0) | ~np.isin(actions[rows, lengths - 1], stops)
            actions[rows, lengths] = vocab.eos_id
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                scores[due] = log_probs(np.flatnonzero(due), prompts, actions, lengths + has_end) - costs

        return score

    def _version(self) -> str:
        return "" if hub_name(self.prior) else content_hash(policy_path(self.prior))


@functools.lru_cache(maxsize=2)
def _loaded(prior: str, version: str) -> Policy:
    policy = load_policy(prior)
    if policy.sees_images or policy.vocab.source or policy.vocab.copy_slots:
        raise InputError(f"fluency needs a language model or a transformer as its prior, not a {policy.config.name}.")
    return policy


def _word_encoder(prior: Policy, batch: Batch, version: str) -> Encode:
    vocab, lexicon = prior.vocab, batch.examples.lexicon
    ids = lexicon.table(("ids", version), vocab.ids_of)
    # A word that the prior lacks is one of many that share <unk>'s probability; else gibberish would be cheap.
    costs = lexicon.table(
        ("unknown", version),
        lambda words: np.array([math.log(len(vocab)) * (word not in vocab and word != UNK) for word in words]),
    )

    def encode(due: Array) -> tuple[Ragged, Ragged, Array]:
        words = Ragged.of_padded(batch.words[due], batch.lengths[due])
        totals = np.bincount(np.repeat(np.arange(len(words)), words.lengths), costs[words.values], len(words))
        return batch.examples.prompts.take(batch.example[due]).mapped(ids), words.mapped(ids), totals

    return encode


def _tokens(vocab: PieceVocabulary, batch: Batch, due: Array) -> tuple[Ragged, Ragged, float]:
    prompts = [batch.ordinary_example(row).prompt for row in np.flatnonzero(due).tolist()]
    prompts = prompts if vocab.has_chat_template else [*map(str, prompts)]  # of messages, the last one
    return (
        vocab.encode_prompts(prompts, PromptWindow(), whole=True),
        vocab.encode_completions(batch.ordinary_texts(due), prompts),
        0.0,
    )


def _read_whole(prior: Policy, rows: Array, prompts: Ragged, actions: Array, lengths: Array) -> Array:
    """By teacher forcing, on texts of like length together."""
    totals, order = np.zeros(len(rows)), np.argsort(-lengths - prompts.lengths)
    order, unmasked = order[lengths[order] > 0], Bans(prior.vocab, frozenset(), prior.device)
    while len(order):
        longest = lengths[order[0]] + prompts.lengths[order[0]]
        chosen, order = np.split(order, [max(1, _WORDS_AT_ONCE // prior.cost_factor // longest)])
        shown = Prompts.from_numpy(prompts.take(chosen).padded(0), prompts.lengths[chosen], prior.device)
        texts = Padded.from_numpy(actions[chosen], lengths[chosen], prior.device)
        totals[chosen] = prior.log_probs(shown, texts, unmasked).double().sum(1).numpy(force=True)
    return totals


class _Stepped:
    """For rows that grow by an action between calls."""

    def __init__(self, prior: Policy, rows: int) -> None:
        self._tracker = Tracker(prior, prior.rules, sums=True)
        self._rows = {
            key: np.zeros((rows, 1), np.int64) for key in ("prompt", "prompt_length", "prefix", "prefix_length")
        }

    def __call__(self, rows: Array, prompts: Ragged, actions: Array, lengths: Array) -> Array:
        for key, ids, counts in (("prompt", prompts.padded(0), prompts.lengths), ("prefix", actions, lengths)):
            if (width := self._rows[key].shape[1]) < ids.shape[1]:  # seldom, as the tracker then starts again
                self._rows[key] = np.pad(self._rows[key], ((0, 0), (0, 2 * ids.shape[1] + 16 - width)))
            self._rows[key][rows] = 0
            self._rows[key][rows, : ids.shape[1]], self._rows[f"{key}_length"][rows, 0] = ids, counts
        totals: Array = self._tracker.log_probs(self._rows)[rows]
        return totals
