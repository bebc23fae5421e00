"""The prior's log-probability as a reward."""

import functools
import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator

from textgym.agents.generation.tracking import Follower, language_model
from textgym.agents.policies import LstmPolicy
from textgym.compiled import Array
from textgym.rewards.batch import END_TOKEN, Batch, Scorer
from textgym.rewards.term import Pay, Term
from textgym.rewards.word_sums import running_totals
from textgym.settings import NAMES_A_FILE
from textgym.storage.files import content_hash
from textgym.storage.saved_policies import BUILT_IN, policy_path, vocabulary_of
from textgym.text.tokenizers import WORDS, Tokenizer, tokenizer_of
from textgym.text.vocabulary import UNK

_WORDS_AT_ONCE = 2048


def _found_from_anywhere(prior: str) -> str:
    return prior if prior == BUILT_IN else str(policy_path(prior).resolve())


class Fluency(Term):
    """The prior's log-probability of the completion and its end token. Alone, it favours short stock phrases."""

    name: ClassVar[str] = "fluency"

    pay: Pay = "dense"
    prior: Annotated[str, AfterValidator(_found_from_anywhere), NAMES_A_FILE] = BUILT_IN
    """`wikitext2`, or the run folder of another LSTM language model."""
    tokenize: Literal["prior", "words"] = "prior"
    """Cut the text by the prior's own rules, or take the words that other terms judge."""

    def details(self) -> dict[str, Any]:
        return super().details() | {"prior": content_hash(policy_path(self.prior))[:8]}

    def tokenizer(self, unspaced: bool = False) -> Tokenizer:
        return tokenizer_of(vocabulary_of(self.prior)) if self.tokenize == "prior" else WORDS

    def scorer(self, batch: Batch) -> Scorer:
        version = content_hash(policy_path(self.prior))
        prior, lexicon = _loaded(self.prior, version), batch.examples.lexicon
        vocab, follower, totals = prior.vocab, Follower(prior, len(batch.lengths)), running_totals(batch)
        ids = lexicon.table(("ids", version), vocab.ids_of)
        # A word that the prior lacks is one of many that share <unk>'s probability; else gibberish would be cheap.
        costs = lexicon.table(
            ("unknown", version),
            lambda words: np.array([math.log(len(vocab)) * (word not in vocab and word != UNK) for word in words]),
        )
        stops, read = vocab.ids_saying(prior.rules.stop_words), np.zeros_like(batch.lengths)

        def score(due: Array, known: Array, scores: Array) -> None:
            new = np.flatnonzero(due & ((known == 0) | (known < read)))  # a state cannot give a word back
            prompts = batch.examples.prompts.take(batch.example[new]).mapped(ids)
            follower.begin(new, prompts.padded(0), prompts.lengths)
            read[new] = 0
            while len(rows := np.flatnonzero(due & (read < batch.lengths))):
                counts = np.minimum(batch.lengths[rows] - read[rows], max(1, _WORDS_AT_ONCE // len(rows)))
                steps = np.arange(counts.max())
                is_new, places = (
                    steps < counts[:, None],
                    np.minimum(read[rows, None] + steps, batch.lengths[rows, None] - 1),
                )
                words = batch.words[rows[:, None], places]
                gains = (follower.hear(rows, ids[words], counts) - costs[words]) * is_new
                totals[rows[:, None], places + 1] = totals[rows, read[rows], None] + gains.cumsum(1)
                read[rows] += counts
            scores[due] = totals[due, read[due]]

            ended = np.flatnonzero(due & (batch.endings == END_TOKEN))
            if not batch.in_env:  # a text that ends in a stop is whole
                ended = ended[(read[ended] == 0) | ~np.isin(ids[batch.words[ended, read[ended] - 1]], stops)]
            if len(ended):
                scores[ended] += follower.log_probs_of(ended, np.full(len(ended), vocab.eos_id))

        return score


@functools.lru_cache(maxsize=2)
def _loaded(prior: str, version: str) -> LstmPolicy:
    return language_model(prior)
