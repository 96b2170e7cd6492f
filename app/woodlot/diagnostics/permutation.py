"""Permutation importance: how much each tree's out-of-bag error grows when a feature is shuffled.

Each tree shuffles its out-of-bag rows once, which gives every row a donor. Shuffling a feature then means taking that
feature from the donor. Features are shuffled in sets, which are taken together. By default each is a set of its own.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.forks import ACTIVE, DONOR, NODE, ROW, SET, WALKER, find_forks, follow_forks
from woodlot.diagnostics.sums import fixed_chunks, ratio, relative_weights, target_unit
from woodlot.forest.arrays import Bytes2, Floats, Floats2, Floats3, Ints, Ints2, Out, Words, read_only
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.jit import inline, kernel, subkernel, unsigned
from woodlot.forest.nodes import Trees, add_leaf_output, leaf_prediction
from woodlot.forest.random import draw_below, first_states
from woodlot.forest.walking import prefetch_tree
from woodlot.forest.words import prefetch
from woodlot.forest.workers import SERIAL, Workers

_MOST_CHUNKS = 32
_WALKS_WORTH_A_CHUNK = 20_000
_N_WALKERS = 128
_CELLS_PER_LINE, _MOST_CELLS_PREFETCHED = 8, 64  # a walk reads little of a longer row
_SHUFFLING_KEY = (0x5348, 0x5546)  # sets these streams apart from those that grew the trees


@dataclass(frozen=True)
class Importance:
    """Mean increases in error over the trees that left rows out. Multiply by `unit` squared for the target's units."""

    mean: Floats  # (n_sets,)
    std_error: Floats  # (n_sets,) NaN with fewer than two trees
    by_class: Floats2 | None  # (n_sets, n_classes) NaN for a class that was never out of bag
    unit: float


class _Table(NamedTuple):
    x: Floats2
    y: Floats  # divided by the unit
    weights: Floats
    unit: float
    n_classes: int
    sets: Ints  # (n_features,) numbered from 0


def permutation_importance(
    examples: Examples,
    forest: Forest,
    seed: int,
    workers: Workers = SERIAL,
    by_class: bool = False,
    sets: Ints | None = None,
) -> Importance:
    unit = 1.0 if examples.n_classes else target_unit(examples.y)
    weights = relative_weights(examples.weights, examples.n_rows)
    sets = np.arange(examples.n_features) if sets is None else sets
    table = _Table(
        read_only(examples.x),
        read_only(examples.y / unit),
        read_only(weights),
        unit,
        examples.n_classes,
        read_only(sets),
    )
    streams = shuffling_streams(seed, forest.n_trees)
    shape = (int(sets.max()) + 2, 2 + examples.n_classes * by_class)

    def sum_over(trees: slice) -> Floats2:
        sums = np.zeros(shape)
        part = forest.part(trees.start, trees.stop)
        _add_increases(part.trees, part.in_bag, table, streams[trees], sums)
        return sums

    n_chunks = min(_MOST_CHUNKS, forest.in_bag.size // _WALKS_WORTH_A_CHUNK)
    sums = functools.reduce(np.add, workers.map(sum_over, fixed_chunks(forest.n_trees, n_chunks, shape[0] * shape[1])))
    increases, n_trees = sums[:-1], sums[-1]
    mean = increases[:, 0] / max(n_trees[0], 1)
    squared_deviations = np.maximum(increases[:, 1] - n_trees[0] * mean**2, 0)
    std_error = np.sqrt(ratio(squared_deviations, n_trees[0] * (n_trees[0] - 1)))
    return Importance(mean, std_error, ratio(increases[:, 2:], n_trees[2:]) if shape[1] > 2 else None, unit)


def shuffled_changes(
    examples: Examples, forest: Forest, trees: range, rows: Ints, sets: Ints, stream: Out[Words]
) -> Floats3:
    """(n_rows, n_sets, n_outputs) what a shuffle in `trees` adds to each out-of-bag output. The bags are of `rows`."""
    n_sets = int(sets.max()) + 1
    changes = np.zeros((len(rows) * n_sets, forest.n_outputs))
    donors = np.empty(0, np.int64) if examples.weights is None else np.flatnonzero(examples.weights)
    part = forest.part(trees.start, trees.stop)
    _add_changes(part.trees, part.in_bag, examples.x, rows, donors, sets, stream, changes)
    n_voters = (forest.in_bag == 0).sum(axis=0).clip(1)
    return np.asarray(changes.reshape(len(rows), n_sets, -1) / n_voters[:, None, None])


def shuffling_streams(seed: int, n_trees: int) -> Out[Words]:
    """The state of one random stream per tree."""
    return first_states(seed, n_trees, *_SHUFFLING_KEY)


@inline
def _loss(trees: Trees, leaf: int, table: _Table, row: int) -> float:
    miss = leaf_prediction(trees, leaf) / table.unit - table.y[unsigned(row)]
    return float(np.float64(miss != 0) if table.n_classes else miss * miss)


@subkernel
def _pair_rows(draws: Bytes2, table: _Table, stream: Out[Words], pairs: Out[Ints2], totals: Out[Floats]) -> int:
    """List a tree's out-of-bag rows and their donors, and return their number.

    `totals` gets their weight, and from position 2 on each class's, if it has room.
    """
    n_pairs = 0
    for row in range(len(draws)):
        pairs[ROW, unsigned(n_pairs)] = row
        n_pairs += (draws[row] == 0) & (table.weights[row] > 0)
    for column in range(len(totals)):
        totals[column] = 0
    for pair in range(n_pairs):
        row, other = unsigned(pairs[ROW, pair]), unsigned(draw_below(stream, pair + 1))
        pairs[DONOR, pair] = pairs[DONOR, other]
        pairs[DONOR, other] = row
        totals[0] += table.weights[row]
        if len(totals) > 2:
            totals[2 + int(table.y[row])] += table.weights[row]
    return n_pairs


@kernel
def _add_increases(trees: Trees, in_bag: Bytes2, table: _Table, streams: Out[Words], sums: Out[Floats2]) -> None:
    """Add to `sums` (set, column) each tree's increase in error, its square, and each class's if there is room.

    The last line of `sums` counts the trees that went into each column.
    """
    n_rows, n_features = table.x.shape
    pairs = np.empty((2, n_rows), np.int64)
    walkers = np.empty((4, _N_WALKERS), np.int64)
    forks = np.empty((4, _N_WALKERS * n_features + 1), np.int64)
    forked = np.zeros((_N_WALKERS, n_features), np.uint8)
    increases = np.zeros(n_features)
    totals = np.empty(sums.shape[1])
    for tree in range(len(in_bag)):
        n_pairs = _pair_rows(in_bag[tree], table, streams[tree:], pairs, totals)
        prefetch_tree(trees, tree, n_pairs)
        for first in range(0, n_pairs, _N_WALKERS):
            n_walkers = min(_N_WALKERS, n_pairs - first)
            for walker in range(n_walkers):
                walkers[ROW, walker] = pairs[ROW, first + walker]
                walkers[DONOR, walker] = pairs[DONOR, first + walker]
                walkers[NODE, walker], walkers[ACTIVE, walker] = trees.roots[tree], walker
                upcoming = min(first + walker + _N_WALKERS, n_pairs - 1)
                _prefetch_row(table.x, pairs[ROW, upcoming])
                _prefetch_row(table.x, pairs[DONOR, upcoming])
            n_forks = find_forks(trees, table.x, table.sets, walkers, n_walkers, forked, forks)
            follow_forks(trees, table.x, table.sets, walkers, forks, n_forks)
            for fork in range(n_forks):
                walker, shuffled = forks[WALKER, fork], forks[SET, fork]
                row, forked[walker, shuffled] = walkers[ROW, walker], 0
                before = _loss(trees, walkers[NODE, walker], table, row)
                increase = table.weights[row] * (_loss(trees, forks[NODE, fork], table, row) - before)
                increases[shuffled] += increase
                if len(totals) > 2:
                    column = 2 + int(table.y[row])
                    sums[shuffled, column] += increase / totals[column]
        _close_tree(trees, tree, table.sets, totals, increases, sums)


@subkernel
def _close_tree(
    trees: Trees, tree: int, sets: Ints, totals: Floats, increases: Out[Floats], sums: Out[Floats2]
) -> None:
    """Move one tree's increases into the sums. Going by its nodes skips the many features that it never uses."""
    for column in range(len(totals)):
        sums[-1, column] += totals[column] > 0
    for at in range(trees.roots[tree], trees.roots[tree + 1]):
        shuffled = sets[trees.nodes[unsigned(at)]["feature"]]
        if increases[shuffled] != 0:
            increase, increases[shuffled] = increases[shuffled] / totals[0], 0
            sums[shuffled, 0] += increase
            sums[shuffled, 1] += increase * increase


@kernel
def _add_changes(
    trees: Trees,
    in_bag: Bytes2,
    x: Floats2,
    rows: Ints,
    donors: Ints,
    sets: Ints,
    stream: Out[Words],
    out: Out[Floats2],
) -> None:
    """Add to `out` (row and set, output) each tree's change. Without `donors`, every row can be one."""
    n_sets = len(out) // len(rows)
    left_out = np.empty(len(rows) + 1, np.int64)
    walkers = np.empty((4, _N_WALKERS), np.int64)
    forks = np.empty((4, _N_WALKERS * n_sets + 1), np.int64)
    forked = np.zeros((_N_WALKERS, n_sets), np.uint8)
    for tree in range(len(in_bag)):
        n_left_out = 0
        for slot in range(len(rows)):
            left_out[unsigned(n_left_out)] = slot
            n_left_out += in_bag[tree, slot] == 0
        for first in range(0, n_left_out, _N_WALKERS):
            n_walkers = min(_N_WALKERS, n_left_out - first)
            for walker in range(n_walkers):
                donor = donors[draw_below(stream, len(donors))] if len(donors) else draw_below(stream, len(x))
                walkers[ROW, walker], walkers[DONOR, walker] = rows[left_out[first + walker]], donor
                walkers[NODE, walker], walkers[ACTIVE, walker] = trees.roots[tree], walker
                _prefetch_row(x, donor)
            n_forks = find_forks(trees, x, sets, walkers, n_walkers, forked, forks)
            follow_forks(trees, x, sets, walkers, forks, n_forks)
            for fork in range(n_forks):
                walker, shuffled = forks[WALKER, fork], forks[SET, fork]
                line, forked[walker, shuffled] = left_out[first + walker] * n_sets + shuffled, 0
                add_leaf_output(trees, walkers[NODE, walker], -1.0, out, line)
                add_leaf_output(trees, forks[NODE, fork], 1.0, out, line)


@inline
def _prefetch_row(x: Floats2, row: int) -> None:
    for at in range(row * x.shape[1], row * x.shape[1] + min(x.shape[1], _MOST_CELLS_PREFETCHED), _CELLS_PER_LINE):
        prefetch(x, at)
