"""Columns into the row-major matrix that a forest takes."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from woodlot.forest.arrays import Floats, Floats2
from woodlot.tables.column import in_parallel
from woodlot.tables.values import Values

# A tile stays in the processor's cache while it is turned.
_TILE_ROWS, _TILE_COLUMNS = 2000, 32
_PLAIN_TYPES = {pa.float64().id, pa.int64().id, pa.int32().id}  # a float32 is rounded to decimals first


def stack_columns(columns: Sequence[Floats], n_rows: int) -> Floats2:
    x = np.empty((n_rows, len(columns)))

    def fill(corner: tuple[int, int]) -> None:
        rows, across = slice(corner[0], corner[0] + _TILE_ROWS), slice(corner[1], corner[1] + _TILE_COLUMNS)
        x[rows, across] = np.array([values[rows] for values in columns[across]]).T

    in_parallel(fill, itertools.product(range(0, n_rows, _TILE_ROWS), range(0, len(columns), _TILE_COLUMNS)), n_rows)
    return x


def stack_plain_numbers(columns: Sequence[Values], n_rows: int) -> Floats2 | None:
    """In one call, for short columns of finite numbers, where Python would take longer than the cells. Else None."""
    if n_rows > _TILE_ROWS or any(isinstance(values, list) or values.type.id not in _PLAIN_TYPES for values in columns):
        return None
    tensor = pa.Table.from_arrays(columns, [""] * len(columns)).to_tensor(null_to_nan=True)
    x = np.asarray(tensor.to_numpy(), np.float64)
    return None if np.isinf(x).any() else x
