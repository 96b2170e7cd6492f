"""The area under each class's ROC curve, from shares that come a block of rows at a time."""

from collections.abc import Iterable

import numpy as np

from woodlot.diagnostics.sums import ratio
from woodlot.forest.arrays import Floats, Floats2, Ints, Out, order_within
from woodlot.forest.jit import inline, kernel, unsigned


def class_aucs(
    actual: Floats, true_share: Floats, weights: Floats, blocks: Iterable[tuple[slice, Floats2]], n_classes: int
) -> Floats:
    """Per class, the chance that one of its rows has a larger share for it than another row has. Ties count half.

    NaN for a class that has none of the weight, or all of it.
    """
    classes = actual.astype(np.int64)
    counted = np.flatnonzero(weights)
    members = counted[order_within(classes[counted], true_share[counted])]
    own_classes, own_shares = classes[members], true_share[members]
    # Each class's weights sum to 1 here, so that a light class is not lost in the running total.
    class_weights = np.bincount(classes, weights, n_classes)
    below = np.append(0.0, (weights[members] / class_weights[own_classes]).cumsum())
    distinct = np.flatnonzero((np.diff(own_shares, prepend=-1) != 0) | (np.diff(own_classes, prepend=-1) != 0))
    own_shares, below = own_shares[distinct], np.append(below[distinct], below[-1])
    starts = own_classes[distinct].searchsorted(np.arange(n_classes + 1))
    sums = np.zeros((2, n_classes))
    for rows, shares in blocks:
        _compare_rows(np.ascontiguousarray(shares), classes[rows], weights[rows], own_shares, below, starts, sums)
    return ratio(sums[0], sums[1])


@inline
def _part_above(own_shares: Floats, below: Floats, start: int, stop: int, share: float) -> float:
    """The part of one class's weight whose share is above `share`, plus half of that which ties."""
    tied, n_left = start, stop - start + 1
    while n_left > 1:  # a binary search without branches
        half = n_left >> 1
        tied, n_left = tied + half * (own_shares[unsigned(tied + half - 1)] < share), n_left - half
    above = tied + (tied < stop and own_shares[tied] == share)
    return float((below[stop] - (below[tied] + below[above]) / 2) / (below[stop] - below[start]))


@kernel
def _compare_rows(
    shares: Floats2, classes: Ints, weights: Floats, own_shares: Floats, below: Floats, starts: Ints, sums: Out[Floats2]
) -> None:
    """For each class, add to `sums[0]` the weight of other rows that its own rows beat, and to `sums[1]` all of it.

    Class k has the distinct, rising shares `own_shares[starts[k] : starts[k + 1]]`; `below` runs over their weights.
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
