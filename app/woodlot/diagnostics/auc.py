"""The area under each class's ROC curve, from shares that come a block of rows at a time."""

from collections.abc import Iterable

import numpy as np

from woodlot.diagnostics.sums import ratio
from woodlot.forest.arrays import Floats, Floats2, Ints, Out
from woodlot.forest.jit import kernel, subkernel


def class_aucs(
    actual: Floats, true_share: Floats, weights: Floats, blocks: Iterable[tuple[slice, Floats2]], n_classes: int
) -> Floats:
    """Per class, the chance that one of its rows has a larger share for it than another row has. Ties count half.

    NaN for a class that has none of the weight, or all of it.
    """
    classes = actual.astype(np.int64)
    counted = np.flatnonzero(weights)
    members = counted[np.lexsort((true_share[counted], classes[counted]))]
    starts = classes[members].searchsorted(np.arange(n_classes + 1))
    # Each class's weights sum to 1 here, so that a light class is not lost in the running total.
    class_weights = np.bincount(classes, weights, n_classes)
    below = np.append(0.0, (weights[members] / class_weights[classes[members]]).cumsum())
    own_shares = true_share[members]
    sums = np.zeros((2, n_classes))
    for rows, shares in blocks:
        _compare_rows(np.ascontiguousarray(shares), classes[rows], weights[rows], own_shares, below, starts, sums)
    return ratio(sums[0], sums[1])


@subkernel
def _first_above(values: Floats, low: int, high: int, bound: float, or_equal: bool) -> int:
    while low < high:
        middle = (low + high) // 2
        if values[middle] > bound or (or_equal and values[middle] == bound):
            high = middle
        else:
            low = middle + 1
    return low


@subkernel
def _part_above(own_shares: Floats, below: Floats, start: int, stop: int, share: float) -> float:
    """The part of one class's weight whose share is above `share`, plus half of that which ties."""
    tied = _first_above(own_shares, start, stop, share, True)
    above = _first_above(own_shares, tied, stop, share, False)
    return float((below[stop] - (below[tied] + below[above]) / 2) / (below[stop] - below[start]))


@kernel
def _compare_rows(
    shares: Floats2, classes: Ints, weights: Floats, own_shares: Floats, below: Floats, starts: Ints, sums: Out[Floats2]
) -> None:
    """For each class, add to `sums[0]` the weight of other rows that its own rows beat, and to `sums[1]` all of it.

    Class k's own rows have the rising shares `own_shares[starts[k] : starts[k + 1]]`; `below` runs over their weights.
    """
    n_classes = shares.shape[1]
    # Most rows give most classes nothing, so that answer is looked up once.
    above_zero = np.zeros(n_classes)
    for k in range(n_classes):
        above_zero[k] = _part_above(own_shares, below, starts[k], starts[k + 1], 0.0)
    for row in range(len(shares)):
        for k in range(n_classes):
            if k != classes[row] and weights[row] > 0:
                share = shares[row, k]
                part = _part_above(own_shares, below, starts[k], starts[k + 1], share) if share else above_zero[k]
                sums[0, k] += weights[row] * part
                sums[1, k] += weights[row]
