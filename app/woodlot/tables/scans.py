"""One pass over a matrix: what its columns span in training, and how new rows compare."""

import numpy as np

from woodlot.forest.arrays import Floats2, Ints2
from woodlot.forest.jit import kernel

_LARGEST = float(np.finfo(np.float64).max)


@kernel
def summarise(x: Floats2) -> Floats2:
    """(n_columns, 5) the number of gaps, the lowest and highest value, and the bounds of what is plausible.

    The bounds lie three spans or more beyond the values: more on the side of a long tail, where new rows set records.
    """
    n_rows, n_columns = x.shape
    gaps, sums = np.zeros(n_columns), np.zeros(n_columns)
    lows, highs = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    for row in range(n_rows):
        for column in range(n_columns):
            value = x[row, column]
            gaps[column] += value != value
            sums[column] += value if value == value else 0.0
            lows[column] = value if value < lows[column] else lows[column]
            highs[column] = value if value > highs[column] else highs[column]
    summaries = np.empty((n_columns, 5))
    for column in range(n_columns):
        low, high, mean = lows[column], highs[column], sums[column] / (n_rows - gaps[column])
        skew = (high - mean) / (mean - low) if low < mean < high else 1.0
        lower, upper = low - (high - low) * np.rint(3 + 0.4 / skew), high + (high - low) * np.rint(3 + 0.4 * skew)
        if low >= 100:  # amounts such as incomes go wrong by a factor, which never takes them below 0
            lower = max(lower, low * np.sqrt(low / high) / 5)
        summaries[column] = gaps[column], low, high, max(lower, -_LARGEST), min(upper, _LARGEST)
    return summaries


@kernel
def count_odd_cells(x: Floats2, bounds: Floats2) -> Ints2:
    """(3, n_columns + 1) gaps, values outside the extent, and implausible ones. The last column is the total.

    `bounds` is (4, n_columns): the extent's ends, and then those of what is plausible.
    """
    counts = np.zeros((3, x.shape[1] + 1), np.int64)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            value = x[row, column]
            counts[0, column] += value != value
            counts[1, column] += (value < bounds[0, column]) | (value > bounds[1, column])
            counts[2, column] += (value < bounds[2, column]) | (value > bounds[3, column])
    for kind in range(3):
        counts[kind, -1] = counts[kind].sum()
    return counts
