"""Each standard tool as a function of a hypothesis and its references."""

from types import SimpleNamespace

import numpy as np
from conftest import need
from pycocoevalcap.cider.cider_scorer import CiderScorer, cook_refs, cook_test
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF
from scipy.optimize import linear_sum_assignment


def bleu(order=4, smooth="exp", smooth_value=None, effective_order=True):
    metric = BLEU(
        tokenize="none",
        max_ngram_order=order,
        smooth_method=smooth,
        smooth_value=smooth_value,
        effective_order=effective_order,
    )
    return lambda text, references: metric.sentence_score(text, references).score / 100


def chrf(order=6, beta=2):
    metric = CHRF(char_order=order, beta=beta)
    return lambda text, references: metric.sentence_score(text, references).score / 100


def rouge(name):
    scorer = RougeScorer([name], tokenizer=SimpleNamespace(tokenize=str.split))
    return lambda text, references: scorer.score_multi(references, text)[name].fmeasure


def coco_rouge(text, references):
    return Rouge().calc_score([text], references)


def cider(corpus):
    """pycocoevalcap's CIDEr-D, with the frequencies of `corpus` whatever is scored."""
    frozen = CiderScorer()
    for references in corpus:
        frozen += ("", references)
    frozen.compute_doc_freq()

    class OneItem(list):
        def __len__(self):
            return len(corpus)  # which the scorer takes as the number of documents

    def score(text, references):
        frozen.ctest, frozen.crefs = [cook_test(text)], OneItem([cook_refs(references)])
        return frozen.compute_cider()[0]

    return score


def earth_movers(costs):
    """POT's exact solver, between uniform masses."""
    need("ot")
    import ot

    return ot.emd2([], [], costs)


def transport(vectors):
    """`vectors` maps a word to its vector."""

    def units(text):
        rows = np.array([vectors[word] for word in text.split()], float)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def score(text, references):
        return max(1 - earth_movers(1 - units(text) @ units(each).T) for each in references) if text else 0.0

    return score


def matching(vectors, power, context, decay, beta):
    """The default form of transport, by scipy's solver."""

    def units(text):
        rows = np.array([vectors[word] for word in text.split()], float)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def against(text, reference):
        similar = (units(text) @ units(reference).T).clip(0) ** power
        (n, m), before = similar.shape, np.pad(similar, ((1, 0), (1, 0)))[:-1, :-1]
        before[0, 0] = 1
        apart = abs(np.arange(n)[:, None] - np.arange(m))
        worths = similar * (1 - context + context * before) * np.exp(-decay * apart / m)
        total = worths[linear_sum_assignment(worths, maximize=True)].sum()
        precision, recall = total / n, total / m
        return (1 + beta**2) * precision * recall / (beta**2 * precision + recall) if total else 0.0

    return lambda text, references: max(against(text, each) for each in references) if text else 0.0
