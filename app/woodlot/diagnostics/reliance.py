"""A test of whether a model gains from each feature.

The spread of permutation importance over trees shrinks as trees are added, whatever the data, so it is no test. Here
the rows are the evidence: each row's out-of-bag output is found again with the feature shuffled anew for every tree,
and the rise in its squared loss is averaged over rows, or groups. Outputs are taken before calibration, which would
flatten a model of noise and so lend its luck the look of a gain.

Shuffling also steadies an overconfident forest, which can hide a real loss. So a second test adds back most of the
squared change. That is taken as the product of two halves of the trees, in which the shuffles' own noise cancels.
"""

import math
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.permutation import Importance, shuffled_changes
from woodlot.diagnostics.sums import ratio, relative_weights, target_unit
from woodlot.diagnostics.uncertainty import estimate, p_values
from woodlot.ensemble.ensemble import mean_out_of_bag
from woodlot.forest.arrays import Floats, Floats3, Ints
from woodlot.forest.random import first_states
from woodlot.forest.workers import SERIAL

_MOST_ROWS, _FEWEST_ROWS = 20_000, 500
_FEWEST_TREES, _WALKS_WANTED = 100, 500_000
_MOST_RISES = 10_000_000
_CELLS_PER_BLOCK = 1 << 20
_ROWS_PER_BLOCK = 2048
_ADDED_BACK = 0.75
_STREAM_KEY = (0x5245, 0x4C59)  # sets these streams apart from all others of the same seed


class Reliance(NamedTuple):
    rise: Importance  # in the whole model's loss, with standard errors over rows
    p_values: Floats  # (n_sets,)


def n_rows_to_test(n_rows: int, n_sets: int) -> int:
    return min(n_rows, _MOST_ROWS, max(_MOST_RISES // n_sets, _FEWEST_ROWS))


def n_trees_to_test(n_rows: int, n_sets: int) -> int:
    """Many rows make up for few trees, unless the features are so many that each is in few of them."""
    return max(_FEWEST_TREES, n_sets, _WALKS_WANTED // n_rows)


def measure_reliance(held_out: HeldOut, rows: Ints, sets: Ints, seed: int, by_class: bool) -> Reliance:
    """On a sample of `rows`, in which a class may have more than its share. `sets` is as `permutation` takes it."""
    examples, n_sets = held_out.examples, int(sets.max()) + 1
    unit = 1.0 if examples.n_classes else target_unit(examples.y)
    size = max(1, min(_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // (n_sets * held_out.ensemble.n_outputs)))
    blocks = np.split(rows, range(size, len(rows), size))
    streams = first_states(seed, len(blocks), *_STREAM_KEY)
    rises, unsteadied = np.concatenate(
        held_out.workers.map(lambda at: _rises(held_out, blocks[at], sets, int(streams[at]), unit), range(len(blocks))),
        axis=1,
    )
    weights = relative_weights(examples.weights, examples.n_rows)[rows] * ~np.isnan(rises[:, 0])
    class_rises = None
    if examples.n_classes:
        classes = examples.y[rows].astype(np.int64)
        weights *= np.bincount(examples.y.astype(np.int64))[classes] / np.bincount(classes)[classes]
        if by_class:
            sums = np.zeros((examples.n_classes, n_sets))
            np.add.at(sums, classes, np.nan_to_num(rises) * weights[:, None])
            class_rises = ratio(sums.T, np.bincount(classes, weights, examples.n_classes).astype(np.float64))
    groups = None if examples.groups is None else np.unique(examples.groups[rows], return_inverse=True)[1]
    means, std_errors, n_units = np.array([estimate(own, weights, groups) for own in rises.T]).T
    second_means, second_errors, _ = np.array([estimate(own, weights, groups) for own in unsteadied.T]).T
    # Neighbouring rows predict each other, which doubles the variance. In the first test, the steadying outweighs that.
    second = p_values(second_means, math.sqrt(2) * second_errors, int(n_units[0]))
    p = np.minimum(p_values(means, std_errors, int(n_units[0])), second)
    return Reliance(Importance(means, std_errors, class_rises, unit), p)


def _rises(held_out: HeldOut, rows: Ints, sets: Ints, state: int, unit: float) -> Floats3:
    """(2, n_rows, n_sets) in the squared loss, for each test. NaN for a row that some forest never left out."""
    examples, ensemble = held_out.examples, held_out.ensemble
    x, y, forests, stream = examples.x[rows], examples.y[rows], held_out.forests(rows), np.array([state], np.uint64)
    blends, folds = ensemble.fold_blends or (ensemble.blend,), held_out.folds[rows]
    weights = np.array([blend.weights for blend in blends])[folds]  # (n_rows, n_members)
    outputs = np.zeros((len(rows), ensemble.n_outputs))
    halves = np.zeros((2, len(rows), int(sets.max()) + 1, ensemble.n_outputs))
    for member, forest, weight in zip(ensemble.members, forests, weights.T, strict=True):
        outputs += member.spread(mean_out_of_bag(forest, x, SERIAL), 1.0) * weight[:, None]
        for half, trees in zip(
            halves, (range(forest.n_trees // 2), range(forest.n_trees // 2, forest.n_trees)), strict=True
        ):
            changes = shuffled_changes(examples, forest, trees, rows, sets, stream)
            half += member.spread(changes, 1.0) * weight[:, None, None]
    for fold, blend in enumerate(blends):
        if blend.trend is not None:
            own = np.flatnonzero(folds == fold)
            outputs[own] += blend.trend.predict(x[own])
            np.subtract.at(halves, np.ix_(np.arange(2), own, sets), blend.trend.contributions(x[own]) / 2)
    if examples.n_classes:
        outputs[np.arange(len(rows)), y.astype(np.int64)] -= 1
    misses = outputs if examples.n_classes else outputs / unit - y[:, None] / unit
    halves /= unit
    changes = halves.sum(axis=0)
    rises = np.einsum("rsk,rsk->rs", changes, changes + 2 * misses[:, None])
    both = np.array([rises, rises + _ADDED_BACK * 4 * np.einsum("rsk,rsk->rs", *halves)])
    return both / 2 if examples.n_classes == 2 else both
