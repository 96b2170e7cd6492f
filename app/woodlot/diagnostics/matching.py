"""Find rows that are alike: copies within a table, and the rows of another that a model was trained on."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Ints, Words
from woodlot.forest.examples import Examples
from woodlot.forest.jit import inline, kernel

NEW = -1
_ODD, _OTHER_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)  # multipliers that mix bits well


class Matches(NamedTuple):
    positions: Ints  # (n_rows,) the training row with the same values, or NEW
    by_chance: bool  # whether new rows would match about as often, as they do where few rows are possible


class KnownRows(NamedTuple):
    hashes: Words  # (n_rows,) ascending
    positions: Ints  # (n_rows,) the training row that has each
    chance: float  # that a new row repeats one of them

    @classmethod
    def of(cls, training: Examples, with_target: bool) -> KnownRows:
        hashes = _hash_rows(training.x, training.y if with_target else None)
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        # A new row repeats a training row about as often as a training row repeats one of another group.
        units = order if training.groups is None else training.groups[order]
        is_repeat = (hashes[1:] == hashes[:-1]) & (units[1:] != units[:-1])
        return cls(hashes, order, float(np.isin(hashes, hashes[1:][is_repeat]).mean()))

    def match(self, x: Floats2, y: Floats | None) -> Matches:
        """Copies of a row take the training copies in turn."""
        known, asked, chance = self.hashes, _hash_rows(x, y), self.chance
        first = known.searchsorted(asked)
        n_copies = known.searchsorted(asked, "right") - first
        order, turns = np.argsort(asked, kind="stable"), np.empty(len(asked), np.int64)
        turns[order] = np.arange(len(asked)) - asked[order].searchsorted(asked[order])
        is_seen = n_copies > 0
        positions = np.full(len(asked), NEW)
        positions[is_seen] = self.positions[first[is_seen] + turns[is_seen] % n_copies[is_seen]]
        margin = 3 * np.sqrt(chance * (1 - chance) * (1 / len(asked) + 2 / len(known)))
        holds_all = len(np.unique(positions[is_seen])) == len(known)
        return Matches(positions, bool(is_seen.mean() <= chance + margin and not holds_all))


def find_copies(x: Floats2, y: Floats) -> Ints | None:
    """(n_rows,) numbered from 0, and equal where all features and the target are. None if no row has a copy."""
    hashes = _hash_rows(x, y)
    return None if _count_distinct(hashes) == len(x) else np.unique(hashes, return_inverse=True)[1]


def count_distinct_rows(x: Floats2, y: Floats | None) -> int:
    return _count_distinct(_hash_rows(x, y))


def _count_distinct(hashes: Words) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def _hash_rows(x: Floats2, y: Floats | None) -> Words:
    return _hash_cells(x, np.zeros(len(x)) if y is None else y)


@kernel
def _hash_cells(x: Floats2, y: Floats) -> Words:
    """Of each row with its target. Two different rows share a hash about once in 2**64 times."""
    hashes = np.empty(len(x), np.uint64)
    for row in range(len(x)):
        total = _hash_cell(y[row], x.shape[1])
        for column in range(x.shape[1]):
            total += _hash_cell(x[row, column], column)
        hashes[row] = total
    return hashes


@inline
def _hash_cell(value: float, column: int) -> np.uint64:
    """Every NaN gives one hash, and so do 0 and -0."""
    bits = np.float64(value + 0.0 if value == value else np.inf).view(np.uint64)
    mixed = (bits ^ (bits >> np.uint64(32))) * _ODD + np.uint64(column + 1) * _OTHER_ODD
    mixed = (mixed ^ (mixed >> np.uint64(29))) * _OTHER_ODD
    return np.uint64(mixed ^ (mixed >> np.uint64(32)))
