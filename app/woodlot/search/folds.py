"""Cross-validation folds: stratified, with groups kept whole."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Ints, order_within
from woodlot.forest.examples import Examples
from woodlot.forest.sampling import rarest_classes

_FOLD_STREAM = 0x666F6C64  # keeps the shuffle apart from the trees' streams, which have the same seed


class Fold(NamedTuple):
    training: Ints  # ascending
    held_out: Ints


def make_folds(examples: Examples, rows: Ints, n_folds: int, seed: int) -> list[Fold]:
    """Split `rows`, into fewer folds if they have too few groups. Rows of weight 0 are in no fold."""
    rows, numbers = deal_rows(examples, rows, n_folds, seed)
    return [Fold(rows[numbers != fold], rows[numbers == fold]) for fold in range(numbers.max(initial=-1) + 1)]


def deal_rows(examples: Examples, rows: Ints, n_folds: int, seed: int) -> tuple[Ints, Ints]:
    """Those of `rows` that have weight, and each one's fold. Stored models rely on a seed dealing as it always has.

    Groups are lined up by target and dealt in turn, so each fold gets its share of every class, however small,
    or of every stretch of a number target.
    """
    if examples.weights is not None:
        rows = rows[examples.weights[rows] > 0]
    unit = np.arange(len(rows)) if examples.groups is None else np.unique(examples.groups[rows], return_inverse=True)[1]
    y, sizes = examples.y[rows], np.bincount(unit)
    n_folds = min(n_folds, len(sizes))
    random = np.random.default_rng([seed, _FOLD_STREAM])
    turns = np.arange(len(sizes)) % n_folds
    if examples.n_classes:
        strata = y.astype(np.int64) if examples.groups is None else rarest_classes(unit, y.astype(np.int64))
    else:
        strata = np.unique(np.bincount(unit, y / sizes[unit]), return_inverse=True)[1]
        # In a fixed order, the last fold would always get the highest target of each round.
        turns = turns[order_within(np.arange(len(sizes)) // n_folds, random.random(len(sizes)))]
    largest_first = strata * (np.ptp(sizes) + 1) + (sizes.max() - sizes)
    fold_of_unit = np.empty(len(sizes), np.int64)
    fold_of_unit[order_within(largest_first, random.random(len(sizes)))] = turns
    return rows, fold_of_unit[unit]
