"""A column of Python, NumPy, pandas or Arrow values, as one of a few types: boolean, number, timestamp or text."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from woodlot.errors import InvalidInputError
from woodlot.tables.cells import Cell, label_text

# JSON, workbooks and pandas can mix types in one column. Those columns stay Python lists.
type Values = pa.ChunkedArray | list[Cell]

NUMBER_IDS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "bBhHiIqQfd"}
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_TEXT_IDS = {pa.type_for_alias(f"{size}{name}").id for name in ("string", "binary") for size in ("", "large_")}
_TEXT_IDS |= {pa.string_view().id, pa.binary_view().id}
_CELL_TYPES = {bool, int, float, str, type(None)}
# By a float32's binary exponent: one over the finest power of ten that is coarser than its last bit.
_DECIMAL_SCALES = 10.0 ** np.clip(np.floor((150 - np.arange(256)) * np.log10(2)), 0, 22)


def frame_columns(
    frame: Any,
    of_matrix: Callable[[Any], Iterable[Any]] = np.transpose,
    of_arrow: Callable[[pa.Table], Iterable[Any]] = pa.Table.itercolumns,
) -> list[tuple[Any, Any]]:
    """The names and cells of a pandas, Polars or Arrow table, or of a dict of columns.

    The two functions give each column's cells: of the matrix of pandas' floats, and of an Arrow table.
    """
    if isinstance(frame, dict) and all(hasattr(c, "__len__") and type(c) is not str for c in frame.values()):
        return list(frame.items())
    if hasattr(frame, "iterrows"):  # Arrow would refuse pandas' mixed columns, and add its index
        is_float = (frame.dtypes == np.float64).to_numpy()  # these come as a block, since a Series each is slow
        floats, others = iter(of_matrix(frame.iloc[:, is_float].to_numpy())), frame.iloc[:, ~is_float].items()
        return [(name, next(floats)) if plain else next(others) for name, plain in zip(frame, is_float, strict=True)]
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        table = pa.table(frame)
        return list(zip(table.schema.names, of_arrow(table), strict=True))
    advice = "Give a path, a pandas, Polars or Arrow table, a list of rows as dicts, or a dict of columns as lists."
    raise InvalidInputError("invalid_table", f"This {type(frame).__name__} is not a table. {advice}")


def to_values(cells: Any) -> Values:
    """Raises TypeError for lists, objects and bytes that are not text."""
    if isinstance(cells, pa.ChunkedArray):
        return _simplify(cells)
    types = {type(None)} if hasattr(cells, "dtype") and cells.dtype != object else set(map(type, cells))
    if any(issubclass(each, list | dict | tuple | set | np.ndarray) for each in types):
        raise TypeError
    if len(types - {type(None)}) <= 1 or types <= {int, float, type(None)}:
        with contextlib.suppress(OverflowError, pa.ArrowException):  # such as integers that Arrow would round
            array = pa.array(cells, from_pandas=True)
            return _simplify(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))
    return [cell if type(cell) in _CELL_TYPES else _to_cell(cell) for cell in cells]


def as_arrow(values: Values) -> pa.ChunkedArray:
    if isinstance(values, list):
        return pa.chunked_array([[None if cell is None else label_text(cell) for cell in values]], pa.string())
    return values


def cast_if_exact(values: Any, arrow_type: pa.DataType) -> Any:
    try:
        return values.cast(arrow_type)
    except pa.ArrowInvalid:
        return values


def widen(singles: Any) -> NDArray[np.float64]:
    """A float32 typed as 5.1 becomes 5.1, as in a CSV file, not 5.099999904. Doubles that no float32 holds stay."""
    with np.errstate(invalid="ignore", over="ignore"):
        doubles, singles = singles.astype(np.float64), singles.astype(np.float32, copy=False)
        scales = _DECIMAL_SCALES.take((singles.view(np.uint32) >> 23).astype(np.uint8))
        rounded = np.rint(doubles * scales) / scales
        widened: NDArray[np.float64] = np.where(rounded.astype(np.float32) == doubles, rounded, doubles)
    return widened


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type.id in _TEXT_IDS


def is_usable(arrow_type: pa.DataType) -> bool:
    if pa.types.is_primitive(arrow_type):
        return not pa.types.is_interval(arrow_type)
    if pa.types.is_dictionary(arrow_type):
        return is_usable(arrow_type.value_type)
    is_known = pa.types.is_decimal(arrow_type) or pa.types.is_null(arrow_type) or isinstance(arrow_type, pa.UuidType)
    return is_known or is_text(arrow_type)


def _to_cell(value: Any) -> Cell:
    """Dates and decimals become text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if type(value) in _CELL_TYPES else None if str(value) in ("<NA>", "NaT") else str(value)


def _simplify(values: pa.ChunkedArray) -> pa.ChunkedArray:
    arrow_type = values.type
    if arrow_type.id in NUMBER_IDS:
        values.validate()
        return values
    if not is_usable(arrow_type):
        raise TypeError
    values.validate(full=True)
    if pa.types.is_dictionary(arrow_type) and not is_text(arrow_type.value_type):
        return _simplify(values.cast(arrow_type.value_type))
    if pa.types.is_dictionary(arrow_type) or is_text(arrow_type):
        return _to_text(values)
    if pa.types.is_time(arrow_type) or pa.types.is_duration(arrow_type):
        counts = values.cast(pa.int32() if arrow_type.bit_width == 32 else pa.int64())
        return pc.divide(counts.cast(pa.float64(), safe=False), PER_SECOND[arrow_type.unit])
    if pa.types.is_decimal(arrow_type):  # through text, which gives the nearest double and keeps long codes whole
        return cast_if_exact(values.cast(pa.string()), pa.float64() if arrow_type.scale else pa.int64())
    if isinstance(arrow_type, pa.UuidType):
        return pa.chunked_array([[value and str(value) for value in values.to_pylist()]], pa.string())
    return values.cast(pa.float32()) if pa.types.is_float16(arrow_type) else values


def _to_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    is_encoded = pa.types.is_dictionary(values.type)
    text_type = pa.dictionary(pa.int32(), pa.large_string()) if is_encoded else pa.large_string()
    if values.type != pa.string() and (values := cast_if_exact(values, text_type)).type != text_type:
        raise TypeError
    return pa.chunked_array(map(_null_in_indices, values.chunks), text_type) if is_encoded else values


def _null_in_indices(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    """Arrow can't merge dictionaries that hold a null."""
    if not chunk.dictionary.null_count:
        return chunk
    indices = pc.if_else(chunk.dictionary.is_valid().take(chunk.indices), chunk.indices, None)
    return pa.DictionaryArray.from_arrays(indices, chunk.dictionary.fill_null(""))
