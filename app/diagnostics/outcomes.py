"""Predictions beside the truth, reduced to a few numbers a row."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from app.diagnostics.units import ratio, relative_weights
from app.forest.arrays import Bools, Floats, Floats2, Ints

_CELLS_PER_BLOCK = 1 << 23

Decider = Callable[[Floats2], Ints]


class Outputs:
    """A forest's (n_rows, n_outputs) outputs, computed in blocks: with many classes, the whole may not fit in memory.

    A row without a prediction is NaN. If one block holds every row, it is computed once however often it is read.
    """

    def __init__(self, compute: Callable[[slice], Floats2], n_rows: int, n_outputs: int) -> None:
        self.n_rows = n_rows
        self.n_outputs = n_outputs
        self._block = functools.lru_cache(1)(lambda start, stop: compute(slice(start, stop)))

    def __iter__(self) -> Iterator[tuple[slice, Floats2]]:
        size = max(1, _CELLS_PER_BLOCK // self.n_outputs)
        for start in range(0, self.n_rows, size):
            stop = min(start + size, self.n_rows)
            yield slice(start, stop), self._block(start, stop)


@dataclass(frozen=True)
class Outcomes:
    """Each array has an entry per row, but those about classes are empty for regression."""

    n_classes: int
    actual: Floats
    predicted: Floats  # the target or a class's number; NaN for a row without a prediction
    weights: Floats  # relative, and 0 for a row without a prediction
    true_share: Floats
    rival: Ints  # the strongest wrong class
    rival_share: Floats
    aucs: Floats  # (n_classes,) each class against the rest

    @property
    def covered(self) -> Bools:
        return np.logical_not(np.isnan(self.predicted))

    @property
    def margins(self) -> Floats:
        return self.true_share - self.rival_share

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in vars(self).values() if isinstance(field, np.ndarray))

    def worst_first(self) -> Ints:
        """The rows by rising margin or falling absolute error. Those without a prediction come last."""
        quality = self.margins if self.n_classes else -np.abs(self.predicted / 2 - self.actual / 2)
        return np.argsort(quality, kind="stable")


def judge(
    actual: Floats, outputs: Outputs, weights: Floats | None, decide: Decider | None = None, with_auc: bool = True
) -> Outcomes:
    """Compare outputs with the truth. `decide` picks classes from shares; by default, the first of the largest."""
    n_rows = len(actual)
    n_classes = outputs.n_outputs if outputs.n_outputs > 1 else 0
    predicted = np.empty(n_rows)
    true_share, rival_share = np.empty((2, n_rows if n_classes else 0))
    rival = np.empty(len(true_share), np.int64)
    for rows, block in outputs:
        if not n_classes:
            predicted[rows] = block[:, 0]
            continue
        predicted[rows] = np.where(np.isnan(block[:, 0]), np.nan, decide(block) if decide else block.argmax(axis=1))
        true_share[rows], rival[rows], rival_share[rows] = _true_and_rival(block, actual[rows].astype(np.int64))
    weights = relative_weights(weights, n_rows) * ~np.isnan(predicted)
    aucs = _aucs(actual, true_share, weights, outputs) if n_classes and with_auc else np.full(n_classes, np.nan)
    return Outcomes(n_classes, actual, predicted, weights, true_share, rival, rival_share, aucs)


def _true_and_rival(shares: Floats2, classes: Ints) -> tuple[Floats, Ints, Floats]:
    rows = np.arange(len(shares))
    others = shares.copy()
    others[rows, classes] = -1
    rival = others.argmax(axis=1)
    return shares[rows, classes], rival, shares[rows, rival]


def _aucs(actual: Floats, true_share: Floats, weights: Floats, outputs: Outputs) -> Floats:
    """Per class, the chance that one of its rows has a larger share for it than another row has. Ties count half."""
    n_classes = outputs.n_outputs
    counted = np.flatnonzero(weights)
    classes = actual[counted].astype(np.uint16)
    members = np.split(counted[np.argsort(classes, kind="stable")], np.bincount(classes, minlength=n_classes).cumsum())
    # With two classes, one's area is the other's.
    scored = [number for number in range(int(n_classes == 2), n_classes) if len(members[number])]
    ladders = {number: _ladder(true_share[members[number]], weights[members[number]]) for number in scored}
    beaten, others = np.zeros((2, n_classes))
    for rows, block in outputs:
        for number, (steps, heights) in ladders.items():
            other_weights = weights[rows] * (actual[rows] != number)
            # Most rows give most classes nothing, so those are settled without a search.
            shares, chances = block[:, number], np.full(len(block), heights[steps.searchsorted(0.0, "right")])
            voted = np.flatnonzero(shares > 0)
            chances[voted] = heights[steps.searchsorted(shares[voted], "right")]
            beaten[number] += (other_weights * chances).sum()
            others[number] += other_weights.sum()
    aucs = ratio(beaten, others)
    return aucs[[1, 1]] if n_classes == 2 else aucs


def _ladder(shares: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A step function: at each share, the part of the weight that lies above it, plus half the part that ties."""
    levels, positions = np.unique(shares, return_inverse=True)
    from_level = np.append(np.bincount(positions, weights)[::-1].cumsum()[::-1], 0.0)
    heights = np.repeat(from_level / from_level[0], 2)
    return np.column_stack([levels, np.nextafter(levels, 2)]).ravel(), (heights[:-1] + heights[1:]) / 2
