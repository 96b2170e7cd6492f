"""How much each feature says about the target by itself. It orders features whose importance is equal.

Every score is a share of variance explained, less the share that noise would explain with as many degrees of freedom,
so numbers and categories with any number of levels can be compared.
"""

import numpy as np

from woodlot.diagnostics.sums import relative_weights
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.examples import Examples

_CELLS_PER_BLOCK = 1 << 20


def association(examples: Examples, rows: Ints, features: Ints) -> Floats:
    """A score for each of `features`, from `rows` alone: about 0 for noise, and at most 1."""
    weights = relative_weights(examples.weights, examples.n_rows)[rows]
    weights /= weights.sum()
    classes = examples.y[rows].astype(np.int64) if examples.n_classes else None
    target = _standardised(examples.y[rows, None], weights)
    n_levels = examples.n_levels[features]
    scores = np.empty(len(features))

    numbers = np.flatnonzero(n_levels == 0)
    width = max(1, _CELLS_PER_BLOCK // len(rows))
    for start in range(0, len(numbers), width):
        block = numbers[start : start + width]
        x = _standardised(examples.x[np.ix_(rows, features[block])], weights)
        if classes is None:
            scores[block] = (x * target * weights[:, None]).sum(axis=0) ** 2 - 1 / len(rows)
        else:
            scores[block] = _explained_by(classes, x, weights)

    for category in np.flatnonzero(n_levels):
        levels = np.nan_to_num(examples.x[rows, features[category]], nan=n_levels[category]).astype(np.int64)
        if classes is None:
            scores[category] = _explained_by(levels, target, weights)[0]
        else:
            scores[category] = _contingency(levels, classes, weights)
    return scores


def _standardised(x: Floats2, weights: Floats) -> Floats2:
    """Columns of mean 0 and variance 1. Missing values and constant columns become 0."""
    present = ~np.isnan(x) & (weights > 0)[:, None]
    x = np.where(present, x, 0.0)
    x = _divide(x, np.abs(x).max(axis=0))  # so that squares can't overflow
    cell_weights = present * weights[:, None]
    # Taking off one of the values first makes a constant column exactly 0, which taking off its mean may not.
    x -= np.where(present, x, -1.0).max(axis=0)
    x = (x - _divide((x * cell_weights).sum(axis=0), cell_weights.sum(axis=0))) * present
    return _divide(x, np.sqrt((x * x * cell_weights).sum(axis=0)))


def _explained_by(labels: Ints, standardised: Floats2, weights: Floats) -> Floats:
    """The share of each column's variance that lies between the labels."""
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    sums = np.add.reduceat(standardised[order] * weights[order, None], starts)
    between: Floats = _divide(sums**2, np.add.reduceat(weights[order], starts)[:, None]).sum(axis=0)
    return between - (len(starts) - 1) / len(labels)


def _contingency(levels: Ints, classes: Ints, weights: Floats) -> float:
    """Cramér's V squared, from the cells that occur: the full table of levels by classes can be huge."""
    level_weights, class_weights = np.bincount(levels, weights), np.bincount(classes, weights)
    cells, cell_of_row = np.unique(levels * len(class_weights) + classes, return_inverse=True)
    expected = level_weights[cells // len(class_weights)] * class_weights[cells % len(class_weights)]
    phi_squared = (np.bincount(cell_of_row, weights) ** 2 / np.where(expected > 0, expected, np.inf)).sum() - 1
    fewer, more = sorted(int(np.count_nonzero(each)) - 1 for each in (level_weights, class_weights))
    return float((phi_squared - fewer * more / len(levels)) / max(fewer, 1))


def _divide(numerator: Floats, denominator: Floats) -> Floats:
    """0 where the denominator is 0."""
    quotient: Floats = np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
    return quotient
