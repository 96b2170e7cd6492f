"""Columns into the row-major matrix that a forest takes."""

import itertools
from collections.abc import Sequence

import numpy as np

from woodlot.forest.arrays import Floats, Floats2
from woodlot.tables.column import in_parallel

# A tile stays in the processor's cache while it is turned.
_TILE_ROWS, _TILE_COLUMNS = 2000, 32


def stack_columns(columns: Sequence[Floats], n_rows: int) -> Floats2:
    x = np.empty((n_rows, len(columns)))

    def fill(corner: tuple[int, int]) -> None:
        rows, across = slice(corner[0], corner[0] + _TILE_ROWS), slice(corner[1], corner[1] + _TILE_COLUMNS)
        x[rows, across] = np.array([values[rows] for values in columns[across]]).T

    in_parallel(fill, itertools.product(range(0, n_rows, _TILE_ROWS), range(0, len(columns), _TILE_COLUMNS)), n_rows)
    return x
