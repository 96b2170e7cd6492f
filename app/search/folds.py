"""Cross-validation folds: stratified, with groups kept whole."""

from typing import NamedTuple

import numpy as np

from app.forest.arrays import Ints
from app.forest.examples import Examples

_FOLD_STREAM = 0x666F6C64  # keeps the shuffle apart from the trees' streams, which have the same seed


class Fold(NamedTuple):
    training: Ints  # ascending
    held_out: Ints


def count_units(examples: Examples) -> int:
    """The most folds that there can be: the number of groups, or else rows, that carry weight."""
    rows = _weighty_rows(examples, np.arange(examples.n_rows))
    return len(rows if examples.groups is None else np.unique(examples.groups[rows]))


def make_folds(examples: Examples, rows: Ints, n_folds: int, seed: int) -> list[Fold]:
    """Split `rows`, into fewer folds if they have too few groups. Rows of weight 0 are in no fold.

    Groups are lined up by target and dealt in turn, so each fold gets its share of every class, however small,
    or of every stretch of a number target.
    """
    rows = _weighty_rows(examples, rows)
    unit = np.arange(len(rows)) if examples.groups is None else np.unique(examples.groups[rows], return_inverse=True)[1]
    y, sizes = examples.y[rows], np.bincount(unit)
    n_folds = min(n_folds, len(sizes))
    random = np.random.default_rng([seed, _FOLD_STREAM])
    turns = np.arange(len(sizes)) % n_folds
    if examples.n_classes:
        strata = _rarest_classes(y.astype(np.int64), unit, examples.n_classes)
    else:
        strata = np.bincount(unit, y / sizes[unit])
        # In a fixed order, the last fold would always get the highest target of each round.
        turns = turns[np.lexsort((random.random(len(sizes)), np.arange(len(sizes)) // n_folds))]
    fold_of_unit = np.empty(len(sizes), np.int64)
    fold_of_unit[np.lexsort((random.random(len(sizes)), -sizes, strata))] = turns
    fold_of_row = fold_of_unit[unit]
    return [Fold(rows[fold_of_row != fold], rows[fold_of_row == fold]) for fold in range(n_folds)]


def _weighty_rows(examples: Examples, rows: Ints) -> Ints:
    return rows if examples.weights is None else rows[examples.weights[rows] > 0]


def _rarest_classes(classes: Ints, unit: Ints, n_classes: int) -> Ints:
    """For each unit, the rank by rarity of its rarest class: that is the one that most needs spreading."""
    rarity = np.argsort(np.argsort(np.bincount(classes, minlength=n_classes), kind="stable"))
    rarest = np.full(unit.max() + 1, n_classes)
    np.minimum.at(rarest, unit, rarity[classes])
    return rarest
