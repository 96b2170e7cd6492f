"""The leaf-to-rows index: which training rows each leaf holds.

It takes 4.5 bytes for each pair of a tree and a row, and 4 for each node. The other direction, from a row to its
leaves, is not kept: a few rows are walked again, and for the whole table the index is inverted.
"""

from typing import Any, NamedTuple

import numpy as np

from woodlot.forest.arrays import Bytes2, Floats, Floats2, Indices, Indices2, Ints, Ints2, Out, read_only
from woodlot.forest.forest import Forest
from woodlot.forest.jit import inline, kernel, signed, subkernel, unsigned
from woodlot.forest.workers import Workers

_STRIDE = 16  # members from one running weight to the next
_PAIRS_PER_TASK = 1 << 20


class LeafIndex(NamedTuple):
    """Each indexed row has a slot, its place in `rows`. A leaf's span is its run in its tree's `members`."""

    rows: Indices  # (n_slots,) the training row in each slot
    weights: Floats  # (n_slots,) its fitting weight
    members: Indices2  # (n_trees, n_slots) the slots, leaf after leaf, ascending within a leaf
    starts: Indices  # for each tree: where each node's span starts, then n_slots. A split's span is empty
    offsets: Ints  # (n_trees + 1,) where each tree's part of `starts` begins
    running_weights: Floats2  # (n_trees, n_slots / _STRIDE) a long span's in-bag weight so far, at each stride
    n_meetings: Ints  # (n_trees,) ordered pairs of rows that share a leaf: the work to visit every row's neighbours


def build_index(forest: Forest, x: Floats2, row_weights: Floats, rows: Ints, workers: Workers) -> LeafIndex:
    """Index the given training rows, in the given order."""
    # Most of the table is walked where it lies. A small part is worth copying.
    walked, places = (x, rows) if 2 * len(rows) > len(x) else (x[rows], np.arange(len(rows)))
    offsets = forest.trees.roots - forest.trees.roots[0] + np.arange(forest.n_trees + 1)
    members = np.empty((forest.n_trees, len(rows)), np.uint32)
    starts = np.zeros(offsets[-1], np.uint32)
    running_weights = np.zeros((forest.n_trees, len(rows) // _STRIDE + 1))
    n_meetings = np.zeros(forest.n_trees, np.int64)
    weights = row_weights[rows]
    arrays: list[Any] = [rows.astype(np.uint32), weights, members, starts, offsets, running_weights, n_meetings]
    index = LeafIndex._make(map(read_only, arrays))

    def add_trees(trees: slice) -> None:
        for tree, leaves in enumerate(forest.part(trees.start, trees.stop).leaves(walked), trees.start):
            tree_starts = starts[offsets[tree] : offsets[tree + 1]]
            n_meetings[tree] = _group_by_leaf(leaves.take(places), tree_starts, members[tree])
            _accumulate_weights(index, forest.in_bag, tree, running_weights[tree])

    workers.map(add_trees, tree_batches(forest, len(walked), workers))
    return index


def tree_batches(forest: Forest, n_rows: int, workers: Workers) -> list[slice]:
    """Runs of trees that are small enough to hold every row's leaves at once."""
    return workers.blocks(forest.n_trees, largest=max(1, _PAIRS_PER_TASK // max(n_rows, 1)))


def invert(index: LeafIndex, trees: range, workers: Workers) -> Indices2:
    """(tree, row): every training row's leaves, from an index of them all. Much quicker than a walk."""
    leaves, rows = np.empty((len(trees), len(index.rows)), np.uint32), index.rows.astype(np.int64)

    def invert_tree(tree: int) -> None:
        sizes = np.diff(index.starts[index.offsets[tree] : index.offsets[tree + 1]])
        leaves[tree - trees.start][rows.take(index.members[tree])] = np.arange(len(sizes), dtype=np.uint32).repeat(
            sizes
        )

    workers.map(invert_tree, trees)
    return leaves


def leaf_sizes(index: LeafIndex, leaves: Indices2) -> Indices2:
    """How many indexed rows each of `leaves` (tree, query) holds."""
    places = leaves + index.offsets[:-1, None]
    return np.asarray(index.starts[places + 1] - index.starts[places])


@kernel
def leaf_weights(index: LeafIndex, in_bag: Bytes2, leaves: Indices2, out: Out[Floats2]) -> None:
    """Fill `out` with the in-bag weight of each of `leaves` (tree, query)."""
    for tree in range(leaves.shape[0]):
        for query in range(leaves.shape[1]):
            first, stop = span(index, tree, leaves[tree, query])
            out[tree, query] = weight_between(index, in_bag, tree, first, stop)


@inline
def span(index: LeafIndex, tree: int, leaf: int) -> tuple[int, int]:
    place = index.offsets[unsigned(tree)] + leaf
    return signed(index.starts[unsigned(place)]), signed(index.starts[unsigned(place + 1)])


@subkernel
def find_spans(index: LeafIndex, leaves: Indices2, query: int, spans: Out[Ints2]) -> None:
    """Fill `spans` (n_trees, 3) with the start, the stop and the first slot of each leaf that a query reaches.

    Reading the first slots here, in a loop without branches, lets their cache misses overlap.
    """
    for tree in range(len(spans)):
        spans[tree, 0], spans[tree, 1] = span(index, tree, leaves[tree, unsigned(query)])
    for tree in range(len(spans)):
        spans[tree, 2] = index.members[tree, unsigned(min(spans[tree, 0], len(index.rows) - 1))]


@subkernel
def seek(index: LeafIndex, tree: int, first: int, stop: int, slot: int) -> int:
    """The first place in a span that holds `slot` or a later one, or else the span's stop."""
    members = index.members[unsigned(tree)]
    if first == stop or members[unsigned(first)] >= slot:
        return first
    if members[unsigned(stop - 1)] < slot:
        return stop
    n_left = stop - first
    while n_left > 1:
        half = n_left >> 1
        first += half * (members[unsigned(first + half)] < slot)
        n_left -= half
    return first + 1


@inline
def bag_weight(index: LeafIndex, in_bag: Bytes2, tree: int, slot: int) -> float:
    """What a slot's row weighs in a tree: 0 if it is out of bag."""
    return float(in_bag[unsigned(tree), index.rows[unsigned(slot)]] * index.weights[unsigned(slot)])


@subkernel
def weight_between(index: LeafIndex, in_bag: Bytes2, tree: int, first: int, stop: int) -> float:
    """The in-bag weight from the start of a span, `first`, up to a place in it. The time does not grow with it."""
    weight = 0.0
    if stop - first > _STRIDE:
        first = stop - stop % _STRIDE
        weight = index.running_weights[tree, first // _STRIDE]
    for place in range(first, stop):
        weight += bag_weight(index, in_bag, tree, index.members[tree, unsigned(place)])
    return weight


@kernel
def _group_by_leaf(leaves: Indices, starts: Out[Indices], members: Out[Indices]) -> int:
    """A counting sort of one tree's slots by leaf. `starts` comes zeroed. Returns the sum of squared leaf sizes."""
    for leaf in leaves:
        starts[leaf] += 1
    stop, n_meetings = 0, 0
    for node in range(len(starts)):
        size = signed(starts[node])
        stop += size
        n_meetings += size * size
        starts[node] = stop
    for slot in range(len(leaves) - 1, -1, -1):
        leaf = leaves[unsigned(slot)]
        starts[leaf] -= 1
        members[starts[leaf]] = slot
    return n_meetings


@kernel
def _accumulate_weights(index: LeafIndex, in_bag: Bytes2, tree: int, running_weights: Out[Floats]) -> None:
    for node in range(index.offsets[tree + 1] - index.offsets[tree] - 1):
        first, stop = span(index, tree, node)
        if stop - first > _STRIDE:
            weight = 0.0
            for place in range(first, stop):
                weight += bag_weight(index, in_bag, tree, index.members[tree, unsigned(place)])
                if (place + 1) % _STRIDE == 0:
                    running_weights[(place + 1) // _STRIDE] = weight


@subkernel
def count_visits(spans: Ints2) -> int:
    n_visits = 0
    for tree in range(len(spans)):
        n_visits += spans[tree, 1] - spans[tree, 0]
    return n_visits


@subkernel
def count_meetings(
    index: LeafIndex, spans: Ints2, low: int, high: int, counts: Out[Indices], listed: Out[Indices]
) -> int:
    """Add 1 to `counts[slot]` for each member of `spans`, whose slots lie from `low` up to `high`.

    Puts every slot with a count in `listed`, and returns the list's length. It may repeat a slot or have one with no
    count, which is quicker than weeding those out. `counts` comes zeroed, and the caller zeroes it as it reads.
    """
    n_visits = count_visits(spans)
    if n_visits < high - low:
        n_listed = 0
        for tree in range(len(spans)):
            for place in range(spans[tree, 0], spans[tree, 1]):
                listed[unsigned(n_listed)] = index.members[tree, unsigned(place)]
                n_listed += 1
        for place in range(n_visits):
            counts[listed[place]] += 1
        return n_visits
    for tree in range(len(spans)):
        members = index.members[tree, spans[tree, 0] : spans[tree, 1]]
        for place in range(len(members)):
            counts[members[place]] += 1
    for place in range(high - low):
        listed[place] = low + place
    return high - low
