"""Which of a document's sentences a summary's were written from (Chen and Bansal 2018)."""

from collections.abc import Sequence

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Examples
from textgym.errors import InputError
from textgym.rewards.scoring import score
from textgym.text.lexicon import Lexicon
from textgym.text.ragged import Ragged
from textgym.text.sentences import roles_of, split_sentences

Sentences = list[Sequence[int]]


def sentences_in(words: Array, lexicon: Lexicon) -> Sentences:
    return split_sentences(words.tolist(), lexicon.table("roles", roles_of)[words])


def aligned(document: Sentences, summary: Sentences) -> list[int]:
    """Each summary sentence in turn takes the unused sentence with the highest ROUGE-L recall."""
    picks: list[int] = []
    texts, lengths = [" ".join(map(str, sentence)) for sentence in document], np.array(list(map(len, document)))
    for sentence in summary[: len(document)]:
        f_scores = np.array(score("rougeL", texts, [" ".join(map(str, sentence))] * len(texts)))
        common = np.round(f_scores * (lengths + len(sentence)) / 2)
        common[picks] = -1
        picks.append(int(common.argmax()))
    return picks


def sentence_pairs(examples: Examples) -> Examples:
    """An example for each sentence of each reference, whose prompt is the sentence that it aligns with."""
    sources: Sentences = []
    targets: Sentences = []
    for index in range(len(examples)):
        document = sentences_in(examples.prompts[index], examples.lexicon)
        for reference in range(examples.groups[index], examples.groups[index + 1]):
            summary = sentences_in(examples.references[reference], examples.lexicon)
            picks = aligned(document, summary)
            sources += [document[pick] for pick in picks]
            targets += summary[: len(picks)]
    if not targets:
        raise InputError(f"aligned needs prompts with references, and {examples.origin} has none.")
    return Examples(
        examples.lexicon, Ragged.of(sources), Ragged.of(targets), np.arange(len(targets) + 1), examples.origin
    )
