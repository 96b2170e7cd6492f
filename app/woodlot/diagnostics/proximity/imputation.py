"""Fill gaps from the training rows that share a row's leaves.

A number takes the proximity-weighted mean of the observed values, and a category the level with most weight. Both
come from sums over each leaf, so a huge leaf is read once however many gaps it holds.
"""

import numpy as np

from woodlot.diagnostics.leaf_index import LeafIndex, span
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Floats, Floats2, Indices2, Ints, Out
from woodlot.forest.jit import kernel, subkernel, unsigned
from woodlot.limits import check_steps

_PAIRS_AT_ONCE = 1 << 26
_SUMS_AT_ONCE = 1 << 24
_STEPS_PER_GAP = 10  # in one tree


def impute(trained: TrainedForest, x: Floats2) -> Floats2:
    """`x` with a value in place of each NaN. It is copied if it has any."""
    is_gap = np.isnan(x)
    rows = np.flatnonzero(is_gap.any(axis=1))
    if not len(rows):
        return x
    _check_cost(trained, is_gap.sum(axis=0))
    index, filled = trained.index(), x.copy()
    for block in np.array_split(rows, -(-len(rows) * len(index.members) // _PAIRS_AT_ONCE)):
        _fill_rows(trained, index, filled, block)
    return filled


def imputed_training_rows(trained: TrainedForest) -> Floats2:
    return trained.cached("imputed", lambda: impute(trained, trained.examples.x))


def _check_cost(trained: TrainedForest, n_gaps: Ints) -> None:
    index = trained.index()
    n_trees, n_slots = index.members.shape
    leaf_size = index.n_meetings.sum(dtype=float) / index.members.size  # as the average row finds it
    n_sums = np.maximum(trained.examples.n_levels, 1)
    n_readings = np.ceil(n_gaps * np.maximum(n_sums / _SUMS_AT_ONCE, n_trees / _PAIRS_AT_ONCE))
    reading = np.minimum(n_readings * n_slots, n_gaps * leaf_size)
    adding = n_gaps * (_STEPS_PER_GAP + np.minimum(n_sums, leaf_size))
    n_steps = float((n_trees * (reading + adding) + n_gaps * n_sums).sum())
    check_steps(n_steps, trained.limits, f"Filling {n_gaps.sum():,} gaps", "Impute the table in smaller parts")


def _fill_rows(trained: TrainedForest, index: LeafIndex, x: Out[Floats2], rows: Ints) -> None:
    examples, workers = trained.examples, trained.workers
    leaves = trained.forest.leaves(x[rows], workers)
    is_gap = np.isnan(x[rows])

    def fill_feature(feature: int) -> None:
        gaps, n_levels = np.flatnonzero(is_gap[:, feature]), int(examples.n_levels[feature])
        values = examples.x[index.rows, feature]
        if np.isnan(values).all():
            return
        for part in np.array_split(gaps, -(-len(gaps) * max(n_levels, 1) // _SUMS_AT_ONCE)):
            x[rows[part], feature] = (
                _levels(index, leaves, part, values, n_levels) if n_levels else _numbers(index, leaves, part, values)
            )

    workers.map(fill_feature, np.flatnonzero(is_gap.any(axis=0)).tolist())


def _numbers(index: LeafIndex, leaves: Indices2, gaps: Ints, values: Floats) -> Floats:
    is_observed = ~np.isnan(values)
    # Scaling by a power of two loses nothing, and keeps the sums of huge values finite.
    exponent = np.frexp(np.abs(values[is_observed]).max())[1]
    scaled = np.ldexp(values, -exponent)
    observed = scaled[is_observed]
    sums = np.zeros((len(gaps), 2))
    _add_donors(index, leaves, gaps, is_observed - 1, np.nan_to_num(scaled), sums)
    counts, totals = sums.T
    means = totals / np.maximum(counts, 1)
    if not counts.all():
        means[counts == 0] = np.median(observed)
    return np.asarray(np.ldexp(means.clip(observed.min(), observed.max()), exponent))


def _levels(index: LeafIndex, leaves: Indices2, gaps: Ints, values: Floats, n_levels: int) -> Floats:
    levels = np.nan_to_num(values, nan=-1).astype(np.int64)
    sums = np.zeros((len(gaps), n_levels + 1))
    _add_donors(index, leaves, gaps, levels, np.zeros(len(values)), sums)
    mode = np.bincount(levels[levels >= 0]).argmax()
    return np.where(sums.any(axis=1), sums.argmax(axis=1), mode).astype(float)


@subkernel
def _count_leaf(
    index: LeafIndex, tree: int, leaf: int, bins: Ints, values: Floats, counts: Out[Ints], used: Out[Ints]
) -> tuple[int, float]:
    """Count a leaf's rows by bin. Returns how many bins it has listed in `used`, and the total of the rows' values."""
    n_used, total = 0, 0.0
    first, stop = span(index, tree, leaf)
    for place in range(first, stop):
        slot = index.members[tree, unsigned(place)]
        if bins[slot] >= 0:
            used[unsigned(n_used)] = bins[slot]
            n_used += counts[unsigned(bins[slot])] == 0
            counts[unsigned(bins[slot])] += 1
            total += values[slot]
    return n_used, total


@kernel
def _add_donors(index: LeafIndex, leaves: Indices2, gaps: Ints, bins: Ints, values: Floats, sums: Out[Floats2]) -> None:
    """For each gap, a column of `leaves`, count its leaves' rows by bin and total their values in `sums[:, -1]`.

    `bins` and `values` go by slot. A row whose own value is missing has the bin -1, and gives nothing.
    """
    n_nodes = 0
    for tree in range(len(leaves)):
        n_nodes = max(n_nodes, index.offsets[tree + 1] - index.offsets[tree])
    # The gaps in one leaf form a chain. Links count from 1, so that 0 ends it.
    last_in_leaf, previous = np.zeros(n_nodes, np.int64), np.zeros(len(gaps) + 1, np.int64)
    counts, used = np.zeros(sums.shape[1], np.int64), np.zeros(sums.shape[1], np.int64)
    for tree in range(len(leaves)):
        for gap in range(len(gaps)):
            leaf = leaves[tree, gaps[gap]]
            previous[gap + 1], last_in_leaf[leaf] = last_in_leaf[leaf], gap + 1
        for gap in range(len(gaps)):
            leaf = leaves[tree, gaps[gap]]
            link, last_in_leaf[leaf] = last_in_leaf[leaf], 0
            if link == 0:
                continue
            n_used, total = _count_leaf(index, tree, leaf, bins, values, counts, used)
            while link:
                for bin_ in used[:n_used]:
                    sums[link - 1, bin_] += counts[bin_]
                sums[link - 1, -1] += total
                link = previous[link]
            for bin_ in used[:n_used]:
                counts[bin_] = 0
