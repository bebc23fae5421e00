"""Corpus scores as papers print them, from 0 to 100; CIDEr-D from 0 to 1,000."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError, unknown
from textgym.rewards.scoring import score

Report = dict[str, float | str]
Groups = Sequence[Sequence[str]]
_ROUGES = ("rouge1", "rouge2", "rougeL", "rougeLsum")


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
    for name in FAMILIES if metrics is None else metrics:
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
        from sacrebleu.metrics.bleu import BLEU

        metric = BLEU(tokenize="none" if tokenized else None, force=True, effective_order=True)
        counted = map(metric.sentence_score, hypotheses, references)
        return np.array([[*each.counts, *each.totals, each.sys_len, each.ref_len] for each in counted])
    if name in _ROUGES:
        return np.array([[100 * each[name].fmeasure] for each in _rouge_scores(hypotheses, references, stemmed=False)])
    return np.array([[100 * each] for each in score(name, hypotheses, references)])


def corpus_value(rows: Array, counts: Array) -> float:
    """The corpus score when each of those examples is counted so many times."""
    if rows.shape[1] == 1:
        return float(counts @ rows[:, 0] / counts.sum())
    from sacrebleu.metrics.bleu import BLEU

    *ngrams, length, reference_length = (counts @ rows).astype(int).tolist()
    return float(BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp").score)


def _streams(references: Groups) -> list[Any]:
    """sacrebleu takes first references, second references and so on, with None where an example has fewer."""
    return list(zip_longest(*references))


def _bleu(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    from sacrebleu.metrics.bleu import BLEU

    metric = BLEU(tokenize="none" if tokenized else None, force=True)
    value = metric.corpus_score(hypotheses, _streams(references)).score
    return {"bleu": value, "bleu_signature": str(metric.get_signature())}


def _chrf(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    from sacrebleu.metrics.chrf import CHRF

    metric = CHRF()
    value = metric.corpus_score(hypotheses, _streams(references)).score
    return {"chrf": value, "chrf_signature": str(metric.get_signature())}


def _rouge(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    results: Report = {}
    for suffix in ("", "_stemmed"):
        scores = _rouge_scores(hypotheses, references, stemmed=bool(suffix))
        results |= {name + suffix: _percent([each[name].fmeasure for each in scores]) for name in _ROUGES}
    return results


def _rouge_scores(hypotheses: Sequence[str], references: Groups, *, stemmed: bool) -> list[Any]:
    """rouge-score's F1. Its own tokeniser drops every letter outside a to z; this one keeps all scripts."""
    import regex
    from nltk.stem.porter import PorterStemmer
    from rouge_score.rouge_scorer import RougeScorer

    def by_sentence(text: str) -> str:
        return regex.sub(r"(?<=[.!?])\s+", "\n", text)

    def words(text: str) -> list[str]:
        found = regex.findall(r"[\p{L}\p{M}\p{N}]+", text.lower())
        return [stem(word) if len(word) > 3 else word for word in found] if stemmed else found

    stem, scorer = (
        functools.cache(PorterStemmer().stem),
        RougeScorer(_ROUGES, tokenizer=SimpleNamespace(tokenize=words)),
    )
    pairs = zip(hypotheses, references, strict=True)
    return [scorer.score_multi(list(map(by_sentence, group)), by_sentence(text)) for text, group in pairs]


def _coco(hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    """pycocoevalcap's BLEU-1 to 4, from sacrebleu's counts and its own constants, and its ROUGE-L."""
    from sacrebleu.metrics.bleu import BLEU

    counted = BLEU(tokenize="none", force=True).corpus_score(hypotheses, _streams(references))
    precisions = (np.array(counted.counts) + 1e-15) / (np.array(counted.totals) + 1e-9)
    brevity = math.exp(min(0, 1 - (counted.ref_len + 1e-9) / (counted.sys_len + 1e-15)))
    results: Report = {f"coco_bleu{n}": 100 * brevity * float(precisions[:n].prod()) ** (1 / n) for n in range(1, 5)}
    return results | {"coco_rougeL": _percent(score({"name": "rougeL", "form": "coco"}, hypotheses, references))}


def _mean_of(name: str, hypotheses: Sequence[str], references: Groups, tokenized: bool) -> Report:
    return {name: _percent(score(name, hypotheses, references))}


def _percent(scores: Sequence[float]) -> float:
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
