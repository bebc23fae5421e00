"""The fastest other way that we know to each reward, as a function of texts and their groups of references."""

import functools
from collections import Counter

import bleuscore
import numpy as np
import rouge_score_rs
from nltk.translate.meteor_score import meteor_score
from pycocoevalcap.cider.cider_scorer import CiderScorer, cook_refs, cook_test
from sacrebleu.metrics import CHRF
from scipy.optimize import linear_sum_assignment
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from textgym.data.word_vectors import stored_vectors
from textgym.rewards import Transport
from textgym.storage.saved_policies import BUILT_IN, policy_path, vocabulary_of

NAMES = {
    "bleu": "bleuscore (Rust)",
    **dict.fromkeys(("rouge1", "rouge2", "rougeL"), "rouge-score-rs (Rust)"),
    "chrf": "sacrebleu",
    "cider": "pycocoevalcap",
    "meteor": "nltk",
    "transport": "scipy",
    "next_word": "NumPy",
    **dict.fromkeys(("validity", "length", "short", "long", "repetition"), "plain Python"),
    "sentiment": "vaderSentiment",
}
STOPS = {".", "!", "?"}


def peer(name, training):
    """`training` holds the groups of references that statistics are taken from."""
    if name == "bleu":
        return lambda texts, groups: [bleuscore.compute(groups, texts, smooth=True)["bleu"]]  # one score for all
    if name.startswith("rouge"):
        scorer = rouge_score_rs.RougeScorer([name])

        def rouge(texts, groups):
            pairs = [(reference, text) for text, group in zip(texts, groups, strict=True) for reference in group]
            return [scores[name].fmeasure for scores in scorer.score_batch(*map(list, zip(*pairs, strict=True)))]

        return rouge
    one = (
        _cider(training)
        if name == "cider"
        else _by_vectors(name)
        if name in ("transport", "next_word")
        else _plain(name)
    )
    return lambda texts, groups: list(map(one, texts, groups, strict=True))


def _plain(name):
    if name == "sentiment":
        analyzer = SentimentIntensityAnalyzer()
        return lambda text, _: analyzer.polarity_scores(text)["compound"]
    chrf, dictionary = CHRF(), vocabulary_of(BUILT_IN).ids
    return {
        "chrf": lambda text, group: chrf.sentence_score(text, group).score,
        "meteor": lambda text, group: meteor_score([each.split() for each in group], text.split()),
        "validity": lambda text, _: -sum(word not in dictionary for word in text.split()),
        "length": lambda text, _: min(0, (size := len(text.split())) / 10 - 1, 1 - size / 30),
        "short": lambda text, _: 0.9 ** (len(words := text.split()) - 1) * (bool(words) and words[-1] in STOPS),
        "long": lambda text, _: sum(word not in STOPS for word in text.split()),
        "repetition": lambda text, _: len(counts := Counter(text.split())) - counts.total(),
    }[name]


def _cider(training):
    """With its frequencies counted beforehand."""
    scorer = CiderScorer()
    for group in training:
        scorer += ("", group)
    scorer.compute_doc_freq()

    def cider(text, group):
        scorer.ctest, scorer.crefs = [cook_test(text)], [cook_refs(group)]
        return scorer.compute_cider()[0]

    return cider


@functools.cache
def _unit_vectors():
    vocab = vocabulary_of(BUILT_IN)
    table = stored_vectors(policy_path(BUILT_IN))(vocab.words)
    table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-9
    return lambda text: table[vocab.ids_of(text.split() or ["<unk>"])]


def _by_vectors(name):
    vectors, term = _unit_vectors(), Transport()

    def compared(hypothesis, reference):
        if name == "next_word":
            return np.vdot(hypothesis[: len(reference)], reference[: len(hypothesis)])
        similar = (hypothesis @ reference.T).clip(0) ** term.power
        (n, m), before = similar.shape, np.zeros_like(similar)
        before[0, 0], before[1:, 1:] = 1, similar[:-1, :-1]
        nearness = np.exp(-term.decay / m * abs(np.arange(n)[:, None] - np.arange(m)))
        worths = similar * (1 - term.context + term.context * before) * nearness
        return (1 + term.beta**2) * worths[linear_sum_assignment(worths, maximize=True)].sum() / (n + term.beta**2 * m)

    def best(text, group):
        hypothesis = vectors(text)
        return max(compared(hypothesis, vectors(each)) for each in group)

    return best


def transport_problem(costs):
    return *(np.full(size, 1 / size) for size in costs.shape), costs.astype(float)


def matching_problem(costs):
    """For POT: a spare row and a spare column take the words that stay unmatched."""
    n, m = costs.shape
    return np.append(np.ones(n), m), np.append(np.ones(m), n), np.pad(costs, (0, 1), constant_values=1)
