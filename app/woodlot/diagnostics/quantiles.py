"""Regression quantiles (Meinshausen's quantile regression forest).

Each tree spreads a weight of 1 over the in-bag rows of the query's leaf. A quantile is the lowest training target at
which the summed weights reach its share. The index's slots are in order of target, so nothing is sorted:
short leaves are added into one histogram of slots, and long ones are searched where they lie.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.leaf_index import LeafIndex, bag_weight, find_spans, seek, weight_between
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Bytes2, Floats, Floats2, Indices2, Ints, Ints2, Out
from woodlot.forest.jit import kernel, signed, subkernel, unsigned

_LONGEST_ADDED = 128  # rows in a leaf
_STEPS_PER_ADDED_ROW = 10
_STEPS_PER_SEARCH = 6_000  # one quantile in one long leaf
_BIN_BITS = 8  # the histogram also keeps the total of every 256 slots
_ROUNDING = 1e-12  # a sum that should land exactly on a share may fall short of it by this much


class _Distribution(NamedTuple):
    """One query's weights."""

    slot_weights: Floats  # (n_slots,) from the short leaves
    below_bin: Floats  # their total before each bin
    long_leaves: Ints2  # (n_trees, 3) the tree, start and stop of each long leaf
    long_weights: Floats  # (n_trees,) its in-bag weight


def predict_quantiles(trained: TrainedForest, x: Floats2, shares: Sequence[float]) -> Floats2:
    """(n_rows, n_shares) for new rows, from all the trees."""
    return _quantiles(trained, x, None, shares)


def oob_quantiles(trained: TrainedForest, positions: Ints, shares: Sequence[float]) -> Floats2:
    """(n_rows, n_shares) for training rows, from the trees that did not draw them. NaN where there is none."""
    return _quantiles(trained, trained.examples.x[positions], positions, shares)


def _quantiles(trained: TrainedForest, x: Floats2, positions: Ints | None, shares: Sequence[float]) -> Floats2:
    index, in_bag = trained.index(), trained.forest.in_bag
    share_of_trees = 1.0 if positions is None else 0.4
    steps_if_long = _LONGEST_ADDED * _STEPS_PER_ADDED_ROW + _STEPS_PER_SEARCH * len(shares)
    trained.check_rows(
        x,
        f"{len(shares):,} quantiles",
        lambda sizes: share_of_trees * np.where(sizes > _LONGEST_ADDED, steps_if_long, sizes * _STEPS_PER_ADDED_ROW),
    )
    slots = np.full((len(x), len(shares)), -1, np.int64)

    def find(leaves: Indices2, block: slice) -> None:
        skip = np.zeros(leaves.shape, np.uint8) if positions is None else in_bag.take(positions[block], axis=1)
        _find_quantile_slots(index, in_bag, leaves, skip, np.array(shares, float), slots[block])

    trained.map_leaves(x, find)
    return np.where(slots < 0, np.nan, trained.examples.y[index.rows[slots]])


@subkernel
def _add_short_leaves(
    index: LeafIndex, in_bag: Bytes2, entries: Ints2, weights: Out[Floats], totals: Out[Floats], out: _Distribution
) -> None:
    """Add `entries` (tree, slot) to the histogram, each as its share of its leaf. `totals` gets each leaf's weight."""
    for entry in range(len(entries)):
        weights[entry] = bag_weight(index, in_bag, entries[entry, 0], entries[entry, 1])
    for entry in range(len(entries)):
        totals[unsigned(entries[entry, 0])] += weights[entry]
    for entry in range(len(entries)):
        slot = entries[entry, 1]
        share = weights[entry] / max(totals[unsigned(entries[entry, 0])], 5e-324)
        out.slot_weights[unsigned(slot)] += share
        out.below_bin[unsigned((slot >> _BIN_BITS) + 1)] += share
    for bin_ in range(1, len(out.below_bin)):
        out.below_bin[bin_] += out.below_bin[bin_ - 1]


@subkernel
def _first_slot_reaching(
    index: LeafIndex, in_bag: Bytes2, distribution: _Distribution, n_long: int, wanted: float
) -> int:
    low, high = 0, len(index.rows) - 1
    while low < high:
        middle = (low + high) >> 1
        weight = distribution.below_bin[middle >> _BIN_BITS]
        for slot in range(middle >> _BIN_BITS << _BIN_BITS, middle + 1):
            weight += distribution.slot_weights[unsigned(slot)]
        for leaf in range(n_long):
            tree, first = distribution.long_leaves[leaf, 0], distribution.long_leaves[leaf, 1]
            stop = seek(index, tree, first, distribution.long_leaves[leaf, 2], middle + 1)
            if stop == distribution.long_leaves[leaf, 2]:
                weight += 1.0
            else:
                weight += weight_between(index, in_bag, tree, first, stop) / distribution.long_weights[leaf]
        if weight >= wanted:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _find_quantile_slots(
    index: LeafIndex, in_bag: Bytes2, leaves: Indices2, skip: Bytes2, shares: Floats, out: Out[Ints2]
) -> None:
    """Fill `out` (query, quantile), leaving out the trees set in `skip` (tree, query). A query with no tree is left."""
    n_trees, n_slots = index.members.shape
    spans, long_leaves = np.empty((n_trees, 3), np.int64), np.empty((n_trees, 3), np.int64)
    entries = np.empty((n_trees * _LONGEST_ADDED, 2), np.int64)
    entry_weights, totals, long_weights = np.empty(len(entries)), np.empty(n_trees), np.empty(n_trees)
    slot_weights, below_bin = np.zeros(n_slots), np.empty((n_slots >> _BIN_BITS) + 2)
    distribution = _Distribution(slot_weights, below_bin, long_leaves, long_weights)
    for query in range(len(out)):
        find_spans(index, leaves, query, spans)
        n_entries, n_long = signed(0), signed(0)
        for tree in range(n_trees):
            first, stop = spans[tree, 0], spans[tree, 1]
            if skip[tree, query]:
                continue
            if stop - first > _LONGEST_ADDED:
                long_leaves[n_long, 0], long_leaves[n_long, 1], long_leaves[n_long, 2] = tree, first, stop
                long_weights[n_long] = weight_between(index, in_bag, tree, first, stop)
                n_long += long_weights[n_long] > 0
                continue
            for place in range(first, stop):
                entries[n_entries, 0], entries[n_entries, 1] = tree, index.members[tree, unsigned(place)]
                n_entries += 1
        totals.fill(0.0)
        below_bin.fill(0.0)
        _add_short_leaves(index, in_bag, entries[:n_entries], entry_weights, totals, distribution)
        total = n_long + below_bin[-1]
        for quantile in range(len(shares) if total > 0 else 0):
            wanted = max(shares[quantile] * total * (1 - _ROUNDING), 5e-324)
            out[query, quantile] = _first_slot_reaching(index, in_bag, distribution, n_long, wanted)
        for entry in range(n_entries):
            slot_weights[unsigned(entries[entry, 1])] = 0.0
