"""The transport distance of Chen et al. (2020): each text's words share one unit of mass, at cosine cost."""

from functools import partial

import numpy as np

from textgym.compiled import Array, inlined, kernel
from textgym.rewards import simplex
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.embedded import Vectors, cosines
from textgym.rewards.simplex import COPIES, FIELDS, FLOW, NOISE_BITS, PARENT, SCRATCH, UNIT, WORD

_READ, _TARGETS, _NODES = range(3)  # a tree's size: the words that it has read, and its two counts


def scorer(batch: Batch, references: int, reference_words: int, vectors: Vectors) -> Scorer:
    """Room is made for this many references in a row, and words in all of them."""
    rows, width = batch.words.shape
    trees = np.empty((rows, reference_words + references * width, FIELDS), np.int64)
    costs, sizes = np.empty((rows, reference_words * width), np.int64), np.zeros((rows, references, 3), np.int64)
    work = np.empty((SCRATCH, reference_words + width + 1), np.int64)
    texts = batch.words, batch.lengths, batch.examples.references.values, *batch.reference_arrays
    return partial(_transport, *texts, *vectors, trees, costs, sizes, work, np.empty(reference_words))


def plan(vectors: Vectors, words: Array, reference: Array) -> tuple[Array, Array]:
    """The mass and the costs; copies of a word share its flow equally."""
    room = len(words) + len(reference) + 1
    tree, work = np.empty((room, FIELDS), np.int64), np.empty((SCRATCH, room), np.int64)
    costs, size = np.empty(len(words) * len(reference), np.int64), np.zeros(3, np.int64)
    _distance(*vectors, words, reference, tree, costs, size, work, np.empty(len(reference)))
    targets, nodes = size[_TARGETS], size[_NODES]
    flow = np.zeros((nodes, nodes))
    flow[np.arange(nodes), tree[:nodes, PARENT]] = work[FLOW, :nodes] / (len(words) * len(reference))
    shared = (flow + flow.T) / np.outer(tree[:nodes, COPIES], tree[:nodes, COPIES])
    rows, columns = (
        (words[:, None] == tree[targets:nodes, WORD]).argmax(1),
        (reference[:, None] == tree[:targets, WORD]).argmax(1),
    )
    exact_costs = (costs[rows[:, None] * targets + columns] >> NOISE_BITS) / UNIT
    return shared[np.ix_(targets + rows, columns)], exact_costs


@inlined
def _count_word(tree: Array, first: int, stop: int, word: int) -> bool:
    """Add a copy to the word's node among `first` up to `stop`; if it has none, make it node `stop` and say so."""
    for node in range(first, stop):
        if tree[node, WORD] == word:
            tree[node, COPIES] += 1
            return False
    tree[stop, WORD], tree[stop, COPIES] = word, 1
    return True


@inlined
def _distance(
    vectors: Array,
    scales: Array,
    words: Array,
    reference: Array,
    tree: Array,
    costs: Array,
    size: Array,
    work: Array,
    similar: Array,
) -> float:
    """Add the words that the tree has not read, and solve."""
    if size[_READ] == 0:
        size[_TARGETS] = 0
        for word in reference:
            size[_TARGETS] += _count_word(tree, 0, size[_TARGETS], word)
        size[_NODES] = size[_TARGETS]
    targets = size[_TARGETS]
    for word in words[size[_READ] :]:
        node = size[_NODES]
        if _count_word(tree, targets, node, word):
            cosines(vectors, scales, word, tree[:targets, WORD], similar)
            for target in range(targets):
                costs[(node - targets) * targets + target] = simplex.integer_cost(1 - similar[target], node, target)
            simplex.attach(tree, costs, targets, node)
            size[_NODES] += 1
    size[_READ] = len(words)
    return simplex.solve(tree, costs, targets, size[_NODES], len(words), len(reference), work)


@kernel
def _transport(
    words: Array,
    lengths: Array,
    ids: Array,
    example: Array,
    groups: Array,
    offsets: Array,
    vectors: Array,
    scales: Array,
    trees: Array,
    costs: Array,
    sizes: Array,
    work: Array,
    similar: Array,
    due: Array,
    known: Array,
    scores: Array,
) -> None:
    """A row's references have their trees, and their costs, end to end."""
    width = words.shape[1]
    for row in range(len(due)):
        if not due[row]:
            continue
        first, nearest = groups[example[row]], np.inf
        for index in range(groups[example[row] + 1] - first if lengths[row] else 0):
            start, size = offsets[first + index] - offsets[first], sizes[row, index]
            if size[_READ] != known[row]:
                size[_READ] = 0  # a tree cannot give a word back
            text, reference = words[row, : lengths[row]], ids[offsets[first + index] : offsets[first + index + 1]]
            tree, own_costs = trees[row, start + index * width :], costs[row, start * width :]
            nearest = min(nearest, _distance(vectors, scales, text, reference, tree, own_costs, size, work, similar))
        scores[row] = 1 - nearest if lengths[row] else 0.0
