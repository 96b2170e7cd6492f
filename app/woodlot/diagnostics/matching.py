"""Find the rows of a table that a model was trained on."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Ints, Words
from woodlot.forest.examples import Examples

NEW = -1


class Matches(NamedTuple):
    positions: Ints  # (n_rows,) the training row with the same values, or NEW
    by_chance: bool  # whether new rows would match about as often, as they do where few rows are possible


def match_rows(training: Examples, x: Floats2, y: Floats | None) -> Matches:
    """Rows match on their features, and on the target if `y` is given. Copies take the training copies in turn."""
    known, asked = _hash_rows(training.x, None if y is None else training.y), _hash_rows(x, y)
    order = np.argsort(known, kind="stable")
    known = known[order]
    first = known.searchsorted(asked)
    n_copies = known.searchsorted(asked, "right") - first
    asked_order, turns = np.argsort(asked, kind="stable"), np.empty(len(asked), np.int64)
    turns[asked_order] = np.arange(len(asked)) - asked[asked_order].searchsorted(asked[asked_order])
    positions = np.where(n_copies > 0, order[np.minimum(first + turns % n_copies.clip(1), len(known) - 1)], NEW)
    # A new row repeats a training row about as often as a training row repeats one of another group.
    units = order if training.groups is None else training.groups[order]
    is_repeat = (known[1:] == known[:-1]) & (units[1:] != units[:-1])
    chance = np.isin(known, known[1:][is_repeat]).mean()
    margin = 3 * np.sqrt(chance * (1 - chance) * (1 / len(asked) + 2 / len(known)))
    holds_all = len(np.unique(positions[n_copies > 0])) == len(known)
    return Matches(positions, bool((n_copies > 0).mean() <= chance + margin and not holds_all))


def _hash_rows(x: Floats2, y: Floats | None) -> Words:
    """Two different rows share a hash once in 2**64 times."""
    hashes = np.zeros(len(x), np.uint64)
    for column in [*x.T] if y is None else [*x.T, y]:
        hashes = (hashes ^ (hashes >> np.uint64(29))) + np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes
