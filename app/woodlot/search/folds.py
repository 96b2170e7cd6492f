"""Cross-validation folds: stratified, with groups kept whole."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.sampling import rarest_classes

_FOLD_STREAM = 0x666F6C64  # keeps the shuffle apart from the trees' streams, which have the same seed


class Fold(NamedTuple):
    training: Ints  # ascending
    held_out: Ints


def make_folds(examples: Examples, rows: Ints, n_folds: int, seed: int) -> list[Fold]:
    """Split `rows`, into fewer folds if they have too few groups. Rows of weight 0 are in no fold.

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
        strata: Ints | Floats = rarest_classes(unit, y.astype(np.int64))
    else:
        strata = np.bincount(unit, y / sizes[unit])
        # In a fixed order, the last fold would always get the highest target of each round.
        turns = turns[np.lexsort((random.random(len(sizes)), np.arange(len(sizes)) // n_folds))]
    fold_of_unit = np.empty(len(sizes), np.int64)
    fold_of_unit[np.lexsort((random.random(len(sizes)), -sizes, strata))] = turns
    fold_of_row = fold_of_unit[unit]
    return [Fold(rows[fold_of_row != fold], rows[fold_of_row == fold]) for fold in range(n_folds)]
