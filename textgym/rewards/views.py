"""Each term's own view of an env's rows: their text, cut into the words that the term compares."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Examples
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.term import Term
from textgym.text.lexicon import Lexicon
from textgym.text.retokenizing import IncrementalRetokenizer, Retokenizer, TextRetokenizer
from textgym.text.scripts import unspaced_excesses
from textgym.text.tokenizers import BARE, NO_WORD, Tokenizer
from textgym.text.writing import JOINS_LEFT, JOINS_RIGHT, Spelling, spaced


def scorers_of(terms: Sequence[Term], batch: Batch) -> list[Scorer]:
    """For terms that are always scored together, in this order. Those that cut text alike share that work."""
    views: dict[tuple[Tokenizer, bool | None], _View] = {}

    def scorer(term: Term, tokenizer: Tokenizer, kind: bool | None = None) -> Scorer:
        if (key := (tokenizer, kind)) not in views:
            if (retokenizer := _retokenizer(batch.examples.lexicon, tokenizer)) is None:
                return term.scorer(batch)
            views[key] = _View(batch, retokenizer)
        return views[key].scorer(term)

    def by_script(term: Term) -> Scorer:
        """An example whose references are mostly in an unspaced script may need another tokeniser than the rest."""
        usual, other, examples = term.tokenizer(), term.tokenizer(unspaced=True), batch.examples
        if usual is other or (unspaced := examples.derived("unspaced", partial(_unspaced, examples))) is None:
            return scorer(term, usual)
        if unspaced.all():
            return scorer(term, other)
        return partial(_score_apart, unspaced, batch.example, scorer(term, usual, False), scorer(term, other, True))

    return [*map(by_script, terms)]


def _score_apart(
    unspaced: Array, example: Array, usual: Scorer, other: Scorer, due: Array, known: Array, scores: Array
) -> None:
    usual(due & ~unspaced[example], known, scores)
    other(due & unspaced[example], known, scores)


def view_of(term: Term, batch: Batch) -> Batch:
    """The rows as they stand, in the term's words."""
    if (retokenizer := _retokenizer(batch.examples.lexicon, term.tokenizer())) is None:
        return batch
    rows = retokenizer.follow(batch.words, batch.lengths)
    rows.update(*batch.all_unread())
    return _view(batch, retokenizer, rows.tokens, rows.lengths)


class _View:
    """The first of its scorers brings the rows up to date for all."""

    def __init__(self, batch: Batch, retokenizer: Retokenizer) -> None:
        self._source, self._retokenizer, self._tokens = batch, retokenizer, retokenizer.lexicon.words
        self._rows = retokenizer.follow(batch.words, batch.lengths)
        self._batch = _view(batch, retokenizer, self._rows.tokens, self._rows.lengths)
        self._terms, self._scorers, self._has_tables = list[Term](), list[Scorer](), False

    def scorer(self, term: Term) -> Scorer:
        index, scorers, kept = len(self._terms), self._scorers, self._rows.known
        self._terms.append(term)
        scorers.append(term.scorer(self._batch))
        self._has_tables |= term.has_word_tables
        return (lambda due, known, scores: scorers[index](due, kept, scores)) if index else self._update_and_score

    def _update_and_score(self, due: Array, known: Array, scores: Array) -> None:
        rows, batch = self._rows, self._batch
        if added := rows.update(due, known):
            self._source.examples.lexicon.derived_entries += added
        if rows.tokens is not batch.words or (self._has_tables and len(self._tokens) > batch.sayable):
            self._batch = _view(self._source, self._retokenizer, rows.tokens, rows.lengths)
            self._scorers[:] = [term.scorer(self._batch) for term in self._terms]
            rows.forget(due)
        self._scorers[0](due, rows.known, scores)


def _view(batch: Batch, retokenizer: Retokenizer, words: Array, lengths: Array) -> Batch:
    def cut(examples: Examples) -> Examples:
        return examples.derived(retokenizer, partial(_cut_examples, examples, retokenizer))

    examples, training = cut(batch.examples), lambda: cut(batch.training())
    size = len(retokenizer.lexicon.words)
    return replace(
        batch, words=words, lengths=lengths, examples=examples, sayable=size, training=training, source=batch
    )


def _cut_examples(examples: Examples, retokenizer: Retokenizer) -> Examples:
    """A metric reads no prompts, and finds no match in a reference of which it leaves nothing."""
    lexicon, prompts, references = retokenizer.lexicon, examples.prompts, retokenizer.cut_all(examples.references)
    prompts = prompts.emptied() if retokenizer.tokenizer.of_metric else retokenizer.cut_all(prompts)
    if not references.lengths.all():
        references = references.never_empty(lexicon.add([NO_WORD])[0])
    return Examples(lexicon, prompts, references, examples.groups, examples.origin, examples)


def _retokenizer(lexicon: Lexicon, tokenizer: Tokenizer) -> Retokenizer | None:
    """None where the lexicon's own words are the tokeniser's."""
    if tokenizer.vocab is not None and tokenizer.vocab == lexicon.vocab:
        return None
    spelling = lexicon.scored_spelling
    tokenizer = tokenizer.for_text(tokenized=True, lowercase=False)  # the env has cut its own words already
    if tokenizer.pretokenized and not (tokenizer.of_metric and lexicon.vocab and lexicon.vocab.readable):
        spelling = lexicon.scheme.as_words  # the spaces are those that the vocabulary writes
    if tokenizer is BARE and spelling is spaced:
        return None
    key = spelling, tokenizer
    if tokenizer.bonds is None:
        return lexicon.derived(key, partial(TextRetokenizer, lexicon, *key))
    if lexicon.has_derived(key) or tokenizer.looks_across_spaces or _changes_any(lexicon, *key):
        return lexicon.derived(key, partial(IncrementalRetokenizer, lexicon, *key))
    return None


def _changes_any(lexicon: Lexicon, spelling: Spelling, tokenizer: Tokenizer) -> bool:
    """Apart from the special words, which no text holds."""

    def changes(words: Sequence[str]) -> Array:
        pairs = zip(words, map(spelling, words), strict=True)
        return np.array(
            [joins & (JOINS_LEFT | JOINS_RIGHT) or tokenizer.cut(text) != word for word, (text, joins) in pairs], bool
        )

    changed, vocab = lexicon.table((spelling, tokenizer), changes), lexicon.vocab
    special = [vocab.unk_id, vocab.eos_id, *range(vocab.first_copy_id, len(vocab))] if vocab else []
    return bool(np.count_nonzero(changed) > np.count_nonzero(changed[special]))


def _unspaced(examples: Examples) -> Array | None:
    """Which examples' references are mostly in an unspaced script, if any are."""
    excess, references = examples.lexicon.table("unspaced", unspaced_excesses), examples.references
    if excess.max(initial=0) <= 0:
        return None
    totals = np.concatenate([[0], excess[references.values].cumsum()])
    unspaced: Array = np.diff(totals[references.offsets[examples.groups]]) > 0
    return unspaced if unspaced.any() else None
