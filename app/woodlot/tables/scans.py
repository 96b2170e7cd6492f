"""Single passes over a matrix: putting it together, what its columns span in training, and how new rows compare."""

import numpy as np

from woodlot.forest.arrays import Floats2, Ints, Ints2, Out
from woodlot.forest.jit import kernel, unsigned

_LARGEST = float(np.finfo(np.float64).max)
_ROWS_AT_ONCE = 32


@kernel
def is_within(columns: Floats2, bound: int) -> bool:
    """Whether every number is nearer to 0 than the bound."""
    n_beyond, cells = 0, columns.reshape(-1)
    for at in range(len(cells)):
        n_beyond += abs(cells[at]) >= bound
    return n_beyond == 0


@kernel
def place_columns(columns: Floats2, positions: Ints, start: int, stop: int, x: Out[Floats2]) -> None:
    """Copy rows start to stop of each column to its position in `x`, unless that is -1."""
    for first in range(start, stop, _ROWS_AT_ONCE):
        for column, position in enumerate(positions):
            for row in range(unsigned(first), unsigned(min(first + _ROWS_AT_ONCE, stop) if position >= 0 else first)):
                x[row, unsigned(position)] = columns[column, row]


@kernel
def summarise(columns: Floats2) -> Floats2:
    """(n_columns, 5) the number of gaps, the lowest and highest value, and the bounds of what is plausible.

    The bounds lie three spans or more beyond the values: more on the side of a long tail, where new rows set records.
    """
    summaries = np.empty((len(columns), 5))
    for column, values in enumerate(columns):
        n_gaps, total, low, high = 0.0, 0.0, np.inf, -np.inf
        for value in values:
            n_gaps += value != value
            total += value if value == value else 0.0
            low, high = value if value < low else low, value if value > high else high
        mean = total / (len(values) - n_gaps)
        skew = (high - mean) / (mean - low) if low < mean < high else 1.0
        lower, upper = low - (high - low) * np.rint(3 + 0.4 / skew), high + (high - low) * np.rint(3 + 0.4 * skew)
        if low >= 100:  # amounts such as incomes go wrong by a factor, which never takes them below 0
            lower = max(lower, low * np.sqrt(low / high) / 5)
        summaries[column] = n_gaps, low, high, max(lower, -_LARGEST), min(upper, _LARGEST)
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
