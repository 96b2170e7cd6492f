"""Array annotations. Each carries the Numba type that a kernel is compiled for.

Arrays are C-contiguous, but for a `Matrix`. A digit in the name is the number of dimensions. `Out[...]` marks an array
that a kernel writes to; all others may be read-only, as memory-mapped ones are.
"""

from typing import Annotated, Any, TypeVar

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

WRITABLE = "writable"

_Array = TypeVar("_Array", bound=NDArray[Any])
Out = Annotated[_Array, WRITABLE]


def array_type(dtype: DTypeLike, n_dimensions: int = 1, layout: str = "C") -> Any:
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), n_dimensions, layout, readonly=True)


Floats = Annotated[NDArray[np.float64], array_type(np.float64)]
Floats2 = Annotated[NDArray[np.float64], array_type(np.float64, 2)]
Floats3 = Annotated[NDArray[np.float64], array_type(np.float64, 3)]
Ints = Annotated[NDArray[np.int64], array_type(np.int64)]
Ints2 = Annotated[NDArray[np.int64], array_type(np.int64, 2)]
Indices = Annotated[NDArray[np.uint32], array_type(np.uint32)]
Indices2 = Annotated[NDArray[np.uint32], array_type(np.uint32, 2)]
Bytes = Annotated[NDArray[np.uint8], array_type(np.uint8)]
Bytes2 = Annotated[NDArray[np.uint8], array_type(np.uint8, 2)]
Bools = Annotated[NDArray[np.bool_], array_type(np.bool_)]
# Rows to predict, as callers have them: float64 or float32, and row by row or column by column.
Matrix = Annotated[NDArray[np.floating], array_type(np.float64, 2, "A"), array_type(np.float32, 2, "A")]
Words = Annotated[NDArray[np.uint64], array_type(np.uint64)]


def read_only[Array: NDArray[Any]](array: Array) -> Array:
    """A view that can't be written to. Inside a named tuple, an array must match its annotation exactly."""
    view = array.view()
    view.flags.writeable = False
    return view


def runs(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end: each item's run, and its position in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def order_within(groups: Ints, values: Floats) -> Ints:
    """The order by group, and in each group by value. Ties may fall either way, which is faster than `lexsort`."""
    order = np.argsort(values)
    narrow = groups.astype(np.min_scalar_type(int(groups.max(initial=0))))  # NumPy sorts up to 16 bits by radix
    return np.asarray(order[np.argsort(narrow[order], kind="stable")])
