"""Exact optimal transport by the dual simplex method, warm-started as words arrive.

Nodes are the reference's distinct words (targets), then the completion's (sources). A basis is a spanning tree
whose edges cost exactly their two ends' prices, while no edge costs less than that. The masses then fix the flow
on each tree edge, and the basis is optimal once no flow is negative. Prices do not depend on the masses, so after
one more word the old tree is still a basis, and a few pivots make it optimal again.

Costs are integers, so nothing is rounded along the way. Their low bits are noise, which breaks the ties that
could make the method cycle and moves the distance by less than 1e-7.
"""

import numpy as np

from textgym.compiled import Array, inlined, signed, unsigned

WORD, COPIES, PARENT, PRICE, ORDER, FIELDS = range(6)
"""A tree's columns. `ORDER` lists the nodes with each after its parent."""
FLOW, _INSIDE, _SOURCES, _TARGETS, _TARGET_PRICES, _MOVED, _SIZE, SCRATCH = range(8)
"""The rows of a workspace. `FLOW` is that on the edge from each node to its parent."""
UNIT, NOISE_BITS = 1 << 24, 24  # a cost of 1, before its noise
_HUGE = 1 << 62


@inlined
def integer_cost(cost: float, source: int, target: int) -> int:
    noise = unsigned(source * 0x2545F491 + target + 1) * unsigned(0x9E3779B97F4A7C15)
    noise = (noise ^ (noise >> unsigned(29))) * unsigned(0xBF58476D1CE4E5B9)
    return (signed(max(cost, 0.0) * UNIT + 0.5) << NOISE_BITS) + signed(noise >> unsigned(64 - NOISE_BITS))


@inlined
def attach(tree: Array, costs: Array, targets: int, node: int) -> None:
    """Add a source to the tree, by its cheapest edge. `costs` holds a row of `targets` for each source."""
    row = (node - targets) * targets
    if node == targets:  # the first source is the root, with every target under it
        tree[node, PARENT], tree[node, PRICE], tree[0, ORDER] = node, 0, node
        for target in range(targets):
            tree[target, PARENT], tree[target, PRICE], tree[target + 1, ORDER] = node, costs[target], target
        return
    cheapest, price = 0, _HUGE
    for target in range(targets):
        if costs[row + target] - tree[target, PRICE] < price:
            cheapest, price = target, costs[row + target] - tree[target, PRICE]
    tree[node, PARENT], tree[node, PRICE], tree[node, ORDER] = cheapest, price, node


@inlined
def solve(tree: Array, costs: Array, targets: int, nodes: int, n: int, m: int, work: Array) -> float:
    """Pivot to the optimum and give the distance. The completion has n words, and the reference m."""
    while True:
        leaving = _steepest_edge(tree, targets, nodes, n, m, work)
        if leaving < 0:
            break
        _pivot(tree, costs, targets, nodes, leaving, work)
    total = 0
    for node in range(nodes):
        if node != targets:
            source, target = max(node, tree[node, PARENT]), min(node, tree[node, PARENT])
            total += work[FLOW, node] * (costs[(source - targets) * targets + target] >> NOISE_BITS)
    return total / (n * m * UNIT)


@inlined
def _steepest_edge(tree: Array, targets: int, nodes: int, n: int, m: int, work: Array) -> int:
    """Work out the flows, in units of 1 / (n * m), from the leaves up. -1 if none is negative.

    Of the negative ones it takes the largest for the cut that it makes, which halves the time on long texts.
    """
    for node in range(nodes):
        work[FLOW, node], work[_SIZE, node] = tree[node, COPIES] * (n if node < targets else m), 1
    for place in range(nodes - 1, 0, -1):
        node = unsigned(tree[unsigned(place), ORDER])
        parent = unsigned(tree[node, PARENT])
        work[FLOW, parent] -= work[FLOW, node]
        work[_SIZE, parent] += work[_SIZE, node]
    steepest = 0
    for node in range(nodes):
        flow, size = np.float32(min(work[FLOW, node], 0)), work[_SIZE, node]
        slope = flow * flow / np.float32(size * (nodes - size) + 1)
        # Positive floats order as their bits do. The node rides below those, which saves a branch.
        steepest = max(steepest, signed(np.float32(slope).view(np.int32)) << 20 | node)
    return steepest & 0xFFFFF if steepest >> 20 else -1


@inlined
def _pivot(tree: Array, costs: Array, targets: int, nodes: int, leaving: int, work: Array) -> None:
    """Cut off the subtree under `leaving`, and hang it back by the cheapest edge that carries flow the other way."""
    work[_INSIDE, targets] = 0
    for place in range(1, nodes):
        node = unsigned(tree[unsigned(place), ORDER])
        work[_INSIDE, node] = work[_INSIDE, unsigned(tree[node, PARENT])] | (signed(node) == leaving)
    has_surplus = signed(leaving < targets)
    source, target, slack = _cheapest_crossing(tree, costs, targets, nodes, has_surplus, work)
    shift = slack if has_surplus else -slack
    for node in range(nodes):
        tree[node, PRICE] += work[_INSIDE, node] * (-shift if node < targets else shift)
    _rehang(tree, nodes, leaving, source if has_surplus else target, target if has_surplus else source, work)


@inlined
def _cheapest_crossing(
    tree: Array, costs: Array, targets: int, nodes: int, side: int, work: Array
) -> tuple[int, int, int]:
    """Among edges from the sources on one side of the cut to the targets on the other."""
    source_count = target_count = unsigned(0)
    for node in range(targets):
        work[_TARGETS, target_count], work[_TARGET_PRICES, target_count] = node, tree[node, PRICE]
        target_count += unsigned(work[_INSIDE, node] != side)
    for node in range(targets, nodes):
        work[_SOURCES, source_count] = node
        source_count += unsigned(work[_INSIDE, node] == side)
    source, slack = 0, _HUGE
    for listed in range(source_count):
        node, least = work[_SOURCES, listed], _HUGE
        for other in range(target_count):
            cost = costs[unsigned((node - targets) * targets + work[_TARGETS, other])]
            least = min(least, cost - work[_TARGET_PRICES, other])
        source, slack = (node, least - tree[node, PRICE]) if least - tree[node, PRICE] < slack else (source, slack)
    found, row = 0, (source - targets) * targets
    while costs[row + work[_TARGETS, found]] - work[_TARGET_PRICES, found] - tree[source, PRICE] != slack:
        found += 1
    return source, work[_TARGETS, found], slack


@inlined
def _rehang(tree: Array, nodes: int, old_top: int, new_top: int, parent: int, work: Array) -> None:
    """Reverse the path between the subtree's two tops, and move the subtree to the end of the order."""
    moved, node = unsigned(0), new_top
    while True:
        above = tree[node, PARENT]
        tree[node, PARENT], work[_MOVED, moved], work[_INSIDE, node] = parent, node, 2
        moved += unsigned(1)
        if node == old_top:
            break
        parent, node = node, above
    kept = unsigned(0)
    for place in range(nodes):
        listed = tree[place, ORDER]
        tree[kept, ORDER] = work[_MOVED, moved] = listed
        kept += unsigned(work[_INSIDE, unsigned(listed)] == 0)
        moved += unsigned(work[_INSIDE, unsigned(listed)] == 1)
    for index in range(moved):
        tree[kept + index, ORDER] = work[_MOVED, index]
