"""Each standard tool as a function of a hypothesis and its references."""

from types import SimpleNamespace

import numpy as np
from pycocoevalcap.cider.cider_scorer import CiderScorer, cook_refs, cook_test
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF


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


def transport(vectors):
    """POT's exact solver; `vectors` maps a word to its vector."""
    import ot

    def units(text):
        rows = np.array([vectors[word] for word in text.split()], float)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def score(text, references):
        return max(1 - ot.emd2([], [], 1 - units(text) @ units(each).T) for each in references) if text else 0.0

    return score
