"""Corpus scores as papers print them, from 0 to 100; CIDEr-D from 0 to 1,000."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError, unknown
from textgym.rewards.bleu import bleu_counts
from textgym.rewards.chrf import corpus_chrf
from textgym.rewards.parsing import parse_reward
from textgym.rewards.scoring import score, term_scores
from textgym.rewards.texts import Texts

Report = dict[str, float | str]
Groups = Sequence[Sequence[str]]
_ROUGES = ("rouge1", "rouge2", "rougeL")
_SENTENCE_GAP = re.compile(r"(?<=[.!?])\s+")


def report(
    hypotheses: Sequence[str], references: Groups, metrics: Iterable[str] | None = None, *, tokenized: bool = False
) -> Report:
    """The named families of metrics, by default all. One that cannot be had gives the reason, as `name_missing`.

    sacrebleu tokenises text unless it is `tokenized`, and ROUGE takes lower-cased runs of letters and digits.
    COCO's metrics and METEOR split on white space, as their tools do.
    """
    if not len(hypotheses):
        raise InputError("There are no hypotheses to report on.")
    score("rouge1", hypotheses, references)  # refuses what no metric could score
    groups = [[group] if isinstance(group, str) else group for group in references]
    results: Report = {}
    for name in FAMILIES if metrics is None else [metrics] if isinstance(metrics, str) else metrics:
        if name not in FAMILIES:
            raise unknown("metric", name, FAMILIES)
        try:
            results |= FAMILIES[name](hypotheses, groups, tokenized)
        except InputError as error:
            results[f"{name}_missing"] = str(error)
    return results


def example_statistics(name: str, hypotheses: Sequence[str], references: Groups, *, tokenized: bool) -> Array:
    """A row for each example: BLEU's counts, or the example's own score under another metric."""
    if name == "bleu":
        return _bleu_counts(hypotheses, references, tokenized)
    if name in _ROUGES:
        hypotheses, references = _rewritten(hypotheses, references, _rouge_tokenizer(str))
    return np.array([[100 * each] for each in score(name, hypotheses, references)])


def corpus_value(rows: Array, counts: Array) -> float:
    """The corpus score when each of those examples is counted so many times."""
    if rows.shape[1] == 1:
        return float(counts @ rows[:, 0] / counts.sum())
    from sacrebleu.metrics.bleu import BLEU

    *ngrams, length, reference_length = (counts @ rows).astype(int).tolist()
    return float(BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp").score)


def _rewritten(hypotheses: Sequence[str], references: Groups, rewrite: Callable[[str], str]) -> tuple[Any, Any]:
    """A reference of which nothing is left matches nothing."""
    return list(map(rewrite, hypotheses)), [[rewrite(text) or "\0" for text in group] for group in references]


def _by_chunk(rewrite: Callable[[str], str]) -> Callable[[str], str]:
    """For a rewriting that never looks across a space: each distinct chunk is rewritten once."""
    remembered = functools.cache(rewrite)
    return lambda text: " ".join(map(remembered, text.split())).strip()


def _bleu_counts(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Array:
    if not tokenized:
        from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

        by_chunk = _by_chunk(whole := Tokenizer13a())  # it joins a word that is hyphenated across two lines
        hypotheses, references = _rewritten(
            hypotheses, references, lambda text: whole(text.rstrip()) if "\n" in text else by_chunk(text)
        )
    counts = np.empty((len(hypotheses), 10))
    for batch in Texts(hypotheses, references).batches():
        counts[batch.example] = bleu_counts(batch)
    return counts


def _signature(metric: Any, references: Groups) -> str:
    counts = set(map(len, references))
    metric.num_refs = counts.pop() if len(counts) == 1 else -1
    return str(metric.get_signature())


def _bleu(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    from sacrebleu.metrics.bleu import BLEU

    value = corpus_value(_bleu_counts(hypotheses, references, tokenized), np.ones(len(hypotheses)))
    return {"bleu": value, "bleu_signature": _signature(BLEU(tokenize="none" if tokenized else None), references)}


def _chrf(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    from sacrebleu.metrics.chrf import CHRF

    value = 100 * corpus_chrf(Texts(hypotheses, references).batches())
    return {"chrf": value, "chrf_signature": _signature(CHRF(), references)}


def _rouge(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    from nltk.stem.porter import PorterStemmer

    stem = PorterStemmer().stem
    results: Report = {}
    for suffix, spelled in {"": str, "_stemmed": lambda word: stem(word) if len(word) > 3 else word}.items():
        words = _rouge_tokenizer(spelled)
        texts = Texts(*_rewritten(hypotheses, references, words))
        scores = dict(zip(_ROUGES, term_scores(parse_reward(_ROUGES), texts), strict=True))
        scores["rougeLsum"] = _rouge_lsum(hypotheses, references, words, scores["rougeL"].copy())
        results |= {name + suffix: _percent(each) for name, each in scores.items()}
    return results


def _rouge_tokenizer(spelled: Callable[[str], str]) -> Callable[[str], str]:
    """rouge-score's own drops every letter outside a to z; this one keeps all scripts."""
    import regex

    find = regex.compile(r"[\p{L}\p{M}\p{N}]+").findall
    return _by_chunk(lambda chunk: " ".join(map(spelled, find(chunk.lower()))))


def _rouge_lsum(hypotheses: Sequence[str], references: Groups, words: Callable[[str], str], rouge_l: Array) -> Array:
    """It differs from ROUGE-L only where a text has several sentences; those examples are left to rouge-score."""
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(["rougeLsum"], tokenizer=SimpleNamespace(tokenize=lambda text: words(text).split()))
    for index, (hypothesis, group) in enumerate(zip(hypotheses, references, strict=True)):
        text, *targets = texts = [_SENTENCE_GAP.sub("\n", each) for each in (hypothesis, *group)]
        if any("\n" in each for each in texts):
            rouge_l[index] = scorer.score_multi(targets, text)["rougeLsum"].fmeasure
    return rouge_l


def _coco(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    """pycocoevalcap's BLEU-1 to 4, with its own constants, and its ROUGE-L."""
    *ngrams, length, reference_length = _bleu_counts(hypotheses, references, tokenized=True).sum(0)
    precisions = (np.array(ngrams[:4]) + 1e-15) / (np.array(ngrams[4:]) + 1e-9)
    brevity = math.exp(min(0, 1 - (reference_length + 1e-9) / (length + 1e-15)))
    results: Report = {f"coco_bleu{n}": 100 * brevity * float(precisions[:n].prod()) ** (1 / n) for n in range(1, 5)}
    return results | {"coco_rougeL": _percent(score({"name": "rougeL", "form": "coco"}, hypotheses, references))}


def _mean_of(name: str, hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    return {name: _percent(score(name, hypotheses, references))}


def _percent(scores: Sequence[float] | Array) -> float:
    return 100 * float(np.mean(scores))


FAMILIES: dict[str, Callable[[Sequence[str], Groups, bool], Report]] = {
    "bleu": _bleu,
    "chrf": _chrf,
    "rouge": _rouge,
    "coco": _coco,
    "cider": functools.partial(_mean_of, "cider"),
    "meteor": functools.partial(_mean_of, "meteor"),
}
REPORTED_WITH = {
    "bleu": ("bleu", "coco"),
    "chrf": ("chrf",),
    "rouge1": ("rouge",),
    "rouge2": ("rouge",),
    "rougeL": ("rouge",),
    "cider": ("cider", "coco"),
    "meteor": ("meteor",),
}
"""For each reward term, the family that has its corpus score, then any that papers print beside it."""
