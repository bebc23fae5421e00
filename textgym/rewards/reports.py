"""Corpus scores as papers print them, from 0 to 100; CIDEr-D from 0 to 1,000."""

import math
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError, unknown
from textgym.rewards.bleu import Bleu, bleu_counts
from textgym.rewards.chrf import Chrf, corpus_chrf
from textgym.rewards.scoring import term_scores
from textgym.rewards.term import Reward, term_class
from textgym.rewards.texts import Texts, UnscorableError
from textgym.text.schemes import without_pieces
from textgym.text.sentences import sentence_lines
from textgym.text.tokenizers import LANGUAGES, language_code, sacrebleu_tokenizer

Report = dict[str, float | str]
Groups = Sequence[Sequence[str]]
_ROUGES = ("rouge1", "rouge2", "rougeL")


def report(
    hypotheses: Sequence[str],
    references: Groups,
    metrics: Iterable[str] | None = None,
    *,
    tokenized: bool = False,
    language: str | None = None,
    lowercase: bool = False,
) -> Report:
    """The named families of metrics, by default all. One that cannot be had gives the reason, as `name_missing`.

    Each cuts the text as its standard tool does; `tokenized`, `language` and `lowercase` are as for `textgym.score`.
    """
    outputs = Outputs(hypotheses, references, tokenized, language, lowercase)
    return outputs.report(FAMILIES if metrics is None else [metrics] if isinstance(metrics, str) else metrics)


class Outputs:
    """Hypotheses and their references, cut into words once for all the metrics that cut alike."""

    def __init__(
        self,
        hypotheses: Sequence[str],
        references: Groups | None,
        tokenized: bool,
        language: str | None,
        lowercase: bool,
    ) -> None:
        if not len(hypotheses):
            raise InputError("There are no hypotheses to report on.")
        self.texts = Texts(hypotheses, references, tokenized=tokenized, lowercase=lowercase)
        self._reading = tokenized, language_code(language), lowercase

    def report(self, families: Iterable[str]) -> Report:
        self.texts.require_references("Every metric")
        self.term("bleu").tokenizer()  # refuses a language whose tokeniser is not installed
        results: Report = {}
        for name in families:
            if name not in FAMILIES:
                raise unknown("metric", name, FAMILIES)
            try:
                results |= FAMILIES[name](self)
            except UnscorableError:
                raise
            except InputError as error:
                results[f"{name}_missing"] = str(error)
        return results

    def term(self, name: str, **settings: Any) -> Any:
        return term_class(name)(**settings).reading(*self._reading)

    def scores(self, name: str, **settings: Any) -> Array:
        scores: Array = term_scores(Reward([self.term(name, **settings)]), self.texts)[0]
        return scores

    def bleu_counts(self, term: Bleu) -> Array:
        counts = np.empty((len(self.texts), 10))
        for batch in self.texts.batches(term):
            counts[batch.example] = bleu_counts(batch)
        return counts

    def example_statistics(self, name: str) -> Array:
        """A row for each example: BLEU's counts, or the example's own score under another metric."""
        return self.bleu_counts(self.term(name)) if name == "bleu" else 100 * self.scores(name)[:, None]


def corpus_value(rows: Array, counts: Array) -> float:
    """The corpus score when each of those examples is counted so many times."""
    if rows.shape[1] == 1:
        return float(counts @ rows[:, 0] / counts.sum())
    from sacrebleu.metrics.bleu import BLEU

    *ngrams, length, reference_length = (counts @ rows).astype(int).tolist()
    return float(BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp").score)


def _signature(metric: Any, texts: Texts) -> str:
    counts = set(texts.counts)
    metric.num_refs = counts.pop() if len(counts) == 1 else -1
    return str(metric.get_signature())


def _bleu(outputs: Outputs) -> Report:
    from sacrebleu.metrics.bleu import BLEU

    term, texts = outputs.term("bleu"), outputs.texts
    metric = BLEU(lowercase=term.lowercase)
    metric.tokenizer_signature = "+".join(each.name for each, _ in texts.tokenizers(term))
    if term.language in LANGUAGES:
        metric.tokenizer_signature = sacrebleu_tokenizer(term.language).signature()
    value = corpus_value(outputs.bleu_counts(term), np.ones(len(texts)))
    return {"bleu": value, "bleu_signature": _signature(metric, texts)}


def _chrf(outputs: Outputs) -> Report:
    from sacrebleu.metrics.chrf import CHRF

    term: Chrf = outputs.term("chrf")
    value = 100 * corpus_chrf(term, outputs.texts.batches(term))
    return {"chrf": value, "chrf_signature": _signature(CHRF(lowercase=term.lowercase), outputs.texts)}


def _rouge(outputs: Outputs) -> Report:
    results: Report = {}
    for suffix, tokenize in {"": "rouge", "_stemmed": "stems"}.items():
        scores = {name: outputs.scores(name, tokenize=tokenize) for name in _ROUGES}
        cut = outputs.term("rougeL", tokenize=tokenize).tokenizer().cut_text
        scores["rougeLsum"] = _rouge_lsum(outputs.texts, cut, scores["rougeL"].copy())
        results |= {name + suffix: _percent(each) for name, each in scores.items()}
    return results


def _rouge_lsum(texts: Texts, cut: Callable[[str], str], rouge_l: Array) -> Array:
    """It differs from ROUGE-L only where a text has several sentences; those examples are left to rouge-score."""
    from rouge_score.rouge_scorer import RougeScorer

    whole = without_pieces if texts.tokenized else str
    scorer = RougeScorer(["rougeLsum"], tokenizer=SimpleNamespace(tokenize=lambda text: cut(whole(text)).split()))
    for index, (hypothesis, group) in enumerate(zip(texts.hypotheses, texts.examples.groups, strict=True)):
        text, *targets = lines = [*map(sentence_lines, (hypothesis, *group))]
        if any("\n" in each for each in lines):
            rouge_l[index] = scorer.score_multi(targets, text)["rougeLsum"].fmeasure
    return rouge_l


def _coco(outputs: Outputs) -> Report:
    """pycocoevalcap's BLEU-1 to 4, with its own constants, and its ROUGE-L."""
    term = outputs.term("bleu", tokenize=outputs.term("cider").tokenize or "ptb")
    *ngrams, length, reference_length = outputs.bleu_counts(term).sum(0)
    precisions = (np.array(ngrams[:4]) + 1e-15) / (np.array(ngrams[4:]) + 1e-9)
    brevity = math.exp(min(0, 1 - (reference_length + 1e-9) / (length + 1e-15)))
    results: Report = {f"coco_bleu{n}": 100 * brevity * float(precisions[:n].prod()) ** (1 / n) for n in range(1, 5)}
    return results | {"coco_rougeL": _percent(outputs.scores("rougeL", form="coco"))}


def _percent(scores: Array) -> float:
    return 100 * float(np.mean(scores))


FAMILIES: dict[str, Callable[[Outputs], Report]] = {
    "bleu": _bleu,
    "chrf": _chrf,
    "rouge": _rouge,
    "coco": _coco,
    "cider": lambda outputs: {"cider": _percent(outputs.scores("cider"))},
    "meteor": lambda outputs: {"meteor": _percent(outputs.scores("meteor"))},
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
