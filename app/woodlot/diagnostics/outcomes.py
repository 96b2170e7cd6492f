"""Predictions beside the truth, reduced to a few numbers a row."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from woodlot.diagnostics.auc import class_aucs
from woodlot.diagnostics.sums import relative_weights
from woodlot.forest.arrays import Bools, Floats, Floats2, Ints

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

    @classmethod
    def of(cls, outputs: Floats2) -> Outputs:
        return cls(outputs.__getitem__, *outputs.shape)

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
    brier: Floats
    aucs: Floats  # (n_classes,) each class against the rest
    groups: Ints | None

    @property
    def covered(self) -> Bools:
        return np.logical_not(np.isnan(self.predicted))

    @property
    def margins(self) -> Floats:
        return self.true_share - self.rival_share

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in vars(self).values() if isinstance(field, np.ndarray))

    def share_of_two(self, number: int) -> Floats:
        """Each row's share for one of two classes."""
        return np.where(self.actual == number, self.true_share, self.rival_share)

    def worst_first(self) -> Ints:
        """The rows by rising margin or falling absolute error. Those without a prediction come last."""
        quality = self.margins if self.n_classes else -np.abs(self.predicted / 2 - self.actual / 2)
        return np.argsort(quality, kind="stable")


def judge(
    actual: Floats,
    outputs: Outputs,
    weights: Floats | None,
    decide: Decider | None = None,
    with_auc: bool = True,
    groups: Ints | None = None,
) -> Outcomes:
    """Compare outputs with the truth. `decide` picks classes from shares; by default, the first of the largest."""
    n_rows = len(actual)
    n_classes = outputs.n_outputs if outputs.n_outputs > 1 else 0
    predicted = np.empty(n_rows)
    true_share, rival_share, brier = np.empty((3, n_rows if n_classes else 0))
    rival = np.empty(len(true_share), np.int64)
    for rows, block in outputs:
        if not n_classes:
            predicted[rows] = block[:, 0]
            continue
        predicted[rows] = np.where(np.isnan(block[:, 0]), np.nan, decide(block) if decide else block.argmax(axis=1))
        true_share[rows], rival[rows], rival_share[rows] = _true_and_rival(block, actual[rows].astype(np.int64))
        brier[rows] = brier_scores(block, actual[rows].astype(np.int64))
    weights = relative_weights(weights, n_rows) * ~np.isnan(predicted)
    aucs = np.full(n_classes, np.nan)
    if n_classes and with_auc:
        aucs = class_aucs(actual, true_share, weights, outputs, n_classes)
    return Outcomes(n_classes, actual, predicted, weights, true_share, rival, rival_share, brier, aucs, groups)


def brier_scores(shares: Floats2, classes: Ints) -> Floats:
    """Each row's squared distance from the truth, summed over the classes. Of two, only one is counted."""
    misses = shares.copy()
    misses[np.arange(len(shares)), classes] -= 1
    return np.asarray(np.einsum("rk,rk->r", misses, misses) / (2 if shares.shape[1] == 2 else 1))


def _true_and_rival(shares: Floats2, classes: Ints) -> tuple[Floats, Ints, Floats]:
    rows = np.arange(len(shares))
    others = shares.copy()
    others[rows, classes] = -1
    rival = others.argmax(axis=1)
    return shares[rows, classes], rival, shares[rows, rival]
