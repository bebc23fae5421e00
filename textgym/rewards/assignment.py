"""Transport in which each word has one unit of mass: an assignment problem, solved exactly as words arrive.

Matching word i to reference word j of m is worth

    s(i, j) * (1 - context + context * s(i - 1, j - 1)) * exp(-decay * |i - j| / m),    s = max(0, cosine) ** power,

where the two texts' starts match each other. With M the greatest total worth of a one-to-one matching, n words score
(1 + beta²) M / (n + beta² m), the F-measure of the precision M / n and the recall M / m.

A new word adds a row of worths and changes no other, so one augmenting path restores the optimum (Jonker and Volgenant
1987). Each reference word has a price, which never falls, and each matched word a profit: its worth less that price.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from textgym.compiled import Array, inlined, kernel, signed, unsigned
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.embedded import Vectors, cosines

# A reference's state has a row of each for the two newest lengths, so that one word can be taken back.
_SIMILARITY, _PRICE, _PROFIT, _OWNER, _FIELDS = range(5)  # the owner is the place of the matched word, or -1
_SLACK, _FROM, _SETTLED, _WORK = range(4)  # of a search


class Shape(NamedTuple):
    power: int
    context: float
    decay: float
    beta: float


def scorer(batch: Batch, references: int, reference_words: int, vectors: Vectors, shape: Shape) -> Scorer:
    """Room is made for this many references in a row, and words in all of them."""
    rows, width = batch.words.shape
    worths, states = np.empty((rows, width, reference_words)), np.empty((rows, 2, _FIELDS, reference_words))
    totals, newest = np.empty((rows, 2, references)), np.zeros(rows, np.int32)
    texts = batch.words, batch.lengths, batch.examples.references.values, *batch.reference_arrays
    return partial(
        _score, *texts, *vectors, tuple(shape), worths, states, totals, newest, np.empty((_WORK, reference_words))
    )


def plan(vectors: Vectors, shape: Shape, words: Array, reference: Array) -> tuple[Array, Array]:
    """The mass and the costs."""
    n, m = len(words), len(reference)
    worths, states, one = np.empty((1, n, m)), np.empty((1, 2, _FIELDS, m)), np.zeros(1, np.int32)
    texts = words[None].copy(), one + n, reference.copy(), np.zeros(1, np.int64), np.arange(2), np.array([0, m])
    state = worths, states, np.empty((1, 2, 1)), one.copy(), np.empty((_WORK, m))
    _score(*texts, *vectors, tuple(shape), *state, np.ones(1, bool), one, np.zeros(1))
    is_matched = np.arange(n)[:, None] == states[0, n & 1, _OWNER]
    return is_matched * (1 + shape.beta**2) / (n + shape.beta**2 * m), 1 - worths[0]


@kernel
def _score(
    words: Array,
    lengths: Array,
    ids: Array,
    example: Array,
    groups: Array,
    offsets: Array,
    vectors: Array,
    scales: Array,
    shape: tuple[Any, ...],
    worths: Array,
    states: Array,
    totals: Array,
    newest: Array,
    work: Array,
    due: Array,
    known: Array,
    scores: Array,
) -> None:
    """A row's references lie end to end in its worths and its states."""
    power, context, decay, beta = shape
    for row in range(len(due)):
        if not due[row]:
            continue
        length, first, best = lengths[row], groups[example[row]], 0.0
        kept = known[row] if known[row] >= newest[row] - 1 else 0
        newest[row] = max(length, newest[row] if kept else 0)
        for index in range(groups[example[row] + 1] - first):
            reference = ids[offsets[first + index] : offsets[first + index + 1]]
            start, size = offsets[first + index] - offsets[first], len(reference)
            if kept == 0:
                totals[row, 0, index] = 0
                _clear(states[row, 0], start, size)
            for at in range(kept, length):
                old, new = states[row, at & 1], states[row, ~at & 1]
                _weigh(
                    vectors, scales, words[row, at], at, reference, power, context, decay, old, new, start, worths[row]
                )
                totals[row, ~at & 1, index] = totals[row, at & 1, index] + _augment(
                    worths[row], at, new, start, size, work
                )
            best = max(best, (1 + beta**2) * totals[row, length & 1, index] / (length + beta**2 * size))
        scores[row] = min(best, 1.0)


@inlined
def _clear(state: Array, start: int, size: int) -> None:
    for j in range(unsigned(start), unsigned(start + size)):
        state[_SIMILARITY, j], state[_PRICE, j], state[_PROFIT, j], state[_OWNER, j] = 0, 0, 0, -1


@inlined
def _weigh(
    vectors: Array,
    scales: Array,
    word: int,
    at: int,
    reference: Array,
    power: int,
    context: float,
    decay: float,
    old: Array,
    new: Array,
    start: int,
    worths: Array,
) -> None:
    """Work out the word's row of worths, and carry the state on."""
    size, before = len(reference), 0.0 if at else 1.0
    cosines(vectors, scales, word, reference, worths[at, start:])
    step = math.exp(-decay / size)
    nearness, back = step**at, 1 / step
    for place in range(size):
        j = unsigned(start + place)
        similarity = base = max(worths[unsigned(at), j], 0.0)
        for _ in range(power - 1):
            similarity *= base
        worths[unsigned(at), j] = similarity * (1 - context + context * before) * (1.0 if place == at else nearness)
        before, nearness = old[_SIMILARITY, j], nearness * (back if place < at else step)
        new[_SIMILARITY, j], new[_PRICE, j] = similarity, old[_PRICE, j]
        new[_PROFIT, j], new[_OWNER, j] = old[_PROFIT, j], old[_OWNER, j]


@inlined
def _augment(worths: Array, at: int, state: Array, start: int, size: int, work: Array) -> float:
    """Let word `at` displace others along the path that gains most, and give that gain.

    Dijkstra's search goes from each reference word to its owner. It ends at a free one, or by leaving an owner out.
    """
    first, stop = unsigned(start), unsigned(start + size)
    nearest, distance = first, np.inf
    for j in range(first, stop):
        slack = work[_SLACK, j] = state[_PRICE, j] - worths[unsigned(at), j]
        work[_FROM, j], work[_SETTLED, j] = -1, 0
        nearest, distance = (j, slack) if slack < distance else (nearest, distance)
    end, limit, has_searched = -1, 0.0, False  # the best ending so far: by default, the new word is left out
    while distance < limit:
        if distance + state[_PROFIT, nearest] < limit:
            end, limit = signed(nearest), distance + state[_PROFIT, nearest]
        if distance >= limit:
            break
        reached, owner, base = nearest, unsigned(state[_OWNER, nearest]), distance + state[_PROFIT, nearest]
        work[_SETTLED, reached], distance, has_searched = 1, np.inf, True
        for j in range(first, stop):
            if not work[_SETTLED, j]:
                slack = base + state[_PRICE, j] - worths[owner, j]
                if slack < work[_SLACK, j]:
                    work[_SLACK, j], work[_FROM, j] = slack, reached
                nearest, distance = (j, work[_SLACK, j]) if work[_SLACK, j] < distance else (nearest, distance)
    for j in range(first, stop if has_searched else first):
        if work[_SETTLED, j]:
            rise = max(limit - work[_SLACK, j], 0.0)
            state[_PRICE, j], state[_PROFIT, j] = state[_PRICE, j] + rise, state[_PROFIT, j] - rise
    while end >= 0:
        previous = signed(work[_FROM, end])
        owner = unsigned(at if previous < 0 else signed(state[_OWNER, previous]))
        state[_OWNER, end], state[_PROFIT, end] = owner, max(worths[owner, end] - state[_PRICE, end], 0.0)
        end = previous
    return -limit
