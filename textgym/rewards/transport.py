"""The optimal-transport reward (Chen et al. 2020), solved exactly."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from textgym.compiled import Array, inlined, kernel
from textgym.errors import InputError
from textgym.limits import MAX_TRANSPORT_COSTS, MAX_TRANSPORT_WORDS
from textgym.rewards import simplex
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.embedded import EmbeddedTerm, similarity
from textgym.rewards.simplex import COPIES, FIELDS, FLOW, NOISE_BITS, PARENT, SCRATCH, UNIT, WORD
from textgym.rewards.term import Pay
from textgym.rewards.texts import References, Texts

_READ, _TARGETS, _NODES = range(3)  # a tree's size: the words that it has read, and its two counts


@dataclass(frozen=True)
class TransportPlan:
    """How n words move onto the m words of the nearest reference."""

    words: list[str]
    reference: list[str]
    mass: Array
    """(n, m); each row sums to 1 / n, and each column to 1 / m."""
    costs: Array
    """(n, m): 1 minus the cosine."""

    @property
    def distance(self) -> float:
        return float((self.mass * self.costs).sum())


class Transport(EmbeddedTerm):
    """1 minus the optimal-transport distance from the words' vectors to the nearest reference's, at cosine cost."""

    name: ClassVar[str] = "transport"

    pay: Pay = "dense"

    def scorer(self, batch: Batch) -> Scorer:
        examples, (rows, width) = batch.examples, batch.words.shape
        if not batch.in_env:  # the rows keep their examples, so only theirs need room
            examples = examples.take(batch.example)
        references, words = examples.most_references(), examples.most_reference_words()
        _check_size(rows, width, words, examples.longest_reference())
        trees = np.empty((rows, words + references * width, FIELDS), np.int64)
        costs, sizes = np.empty((rows, words * width), np.int64), np.zeros((rows, references, 3), np.int64)
        work = np.empty((SCRATCH, words + width + 1), np.int64)
        texts = batch.words, batch.lengths, batch.examples.references.values, *batch.reference_arrays
        return partial(_transport, *texts, self.unit_vectors(batch), trees, costs, sizes, work)

    def plan(self, hypothesis: str, references: str | list[str], corpus: References | None = None) -> TransportPlan:
        """The plan behind `textgym.score` for one hypothesis."""
        return self.plan_of(next(Texts([hypothesis], [references], corpus=corpus).batches()), 0)

    def plan_of(self, batch: Batch, row: int) -> TransportPlan:
        examples, index, length = batch.examples, batch.example[row], batch.lengths[row]
        references = [examples.references[each] for each in range(examples.groups[index], examples.groups[index + 1])]
        if not length or not references:
            raise InputError("A transport plan needs at least one word and a reference.")
        _check_size(1, length, 1, max(map(len, references)))
        ids, vectors, words = batch.words[row, :length], self.unit_vectors(batch), examples.lexicon.words
        plans = [
            TransportPlan([words[i] for i in ids], [words[i] for i in reference], *_plan(vectors, ids, reference))
            for reference in references
        ]
        return min(plans, key=lambda plan: plan.distance)


def _check_size(rows: int, said: int, referred: int, longest_reference: int) -> None:
    if max(said, longest_reference) > MAX_TRANSPORT_WORDS:
        raise InputError(
            f"transport compares texts of at most {MAX_TRANSPORT_WORDS:,} words, and here max_length, a completion "
            f"or a reference has {max(said, longest_reference):,}."
        )
    if rows * said * referred > MAX_TRANSPORT_COSTS:
        raise InputError(
            f"transport would keep a cost for {rows:,} envs x {said:,} words x {referred:,} words of references, "
            f"and the limit is {MAX_TRANSPORT_COSTS:,}. Use fewer envs, or a lower max_length."
        )


def _plan(vectors: Array, words: Array, reference: Array) -> tuple[Array, Array]:
    """The mass and the costs; copies of a word share its flow equally."""
    room = len(words) + len(reference) + 1
    tree, work = np.empty((room, FIELDS), np.int64), np.empty((SCRATCH, room), np.int64)
    costs, size = np.empty(len(words) * len(reference), np.int64), np.zeros(3, np.int64)
    _distance(vectors, words, reference, tree, costs, size, work)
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
    vectors: Array, words: Array, reference: Array, tree: Array, costs: Array, size: Array, work: Array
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
            for target in range(targets):
                cost = 1 - similarity(vectors, word, tree[target, WORD])
                costs[(node - targets) * targets + target] = simplex.integer_cost(cost, node, target)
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
    trees: Array,
    costs: Array,
    sizes: Array,
    work: Array,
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
            said, reference = words[row, : lengths[row]], ids[offsets[first + index] : offsets[first + index + 1]]
            tree = trees[row, start + index * width :]
            nearest = min(nearest, _distance(vectors, said, reference, tree, costs[row, start * width :], size, work))
        scores[row] = 1 - nearest if lengths[row] else 0.0
