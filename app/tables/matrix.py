"""Columns into the row-major matrix that a forest takes."""

from collections.abc import Sequence

import numpy as np

from app.forest.arrays import Floats, Floats2
from app.tables.column import in_parallel

_BLOCK_CELLS = 1 << 16  # a block stays in the processor's cache while it is turned
_FEWEST_BLOCK_ROWS = 512


def stack_columns(columns: Sequence[Floats], n_rows: int) -> Floats2:
    x = np.empty((n_rows, len(columns)))
    step = max(_BLOCK_CELLS // len(columns), _FEWEST_BLOCK_ROWS)

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        x[rows] = np.array([values[rows] for values in columns]).T

    in_parallel(fill, range(0, n_rows, step), n_rows)
    return x
