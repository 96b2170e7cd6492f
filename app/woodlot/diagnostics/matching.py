"""Find the rows of a table that a model was trained on."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Ints, Words
from woodlot.forest.examples import Examples
from woodlot.tables.scans import hash_rows

NEW = -1


class Matches(NamedTuple):
    positions: Ints  # (n_rows,) the training row with the same values, or NEW
    by_chance: bool  # whether new rows would match about as often, as they do where few rows are possible


class KnownRows(NamedTuple):
    hashes: Words  # (n_rows,) ascending
    positions: Ints  # (n_rows,) the training row that has each
    chance: float  # that a new row repeats one of them

    @classmethod
    def of(cls, training: Examples, with_target: bool) -> "KnownRows":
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


def _hash_rows(x: Floats2, y: Floats | None) -> Words:
    return hash_rows(x, np.zeros(len(x)) if y is None else y)
