"""One column of a table, seen the same way whatever file it came from."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats, Ints
from woodlot.forest.workers import Workers
from woodlot.tables.cells import Cell, clean_text, date_text, is_missing_number, label_text, quote
from woodlot.tables.numbers import IN_MINUTES, MINUTES
from woodlot.tables.table import Table
from woodlot.tables.values import NUMBER_TYPES, Values

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

Kind = Literal["number", "datetime", "text", "other"]

_KINDS: dict[int, Kind] = {each.id: "number" for each in NUMBER_TYPES}
_KINDS |= {each.id: "text" for each in (pa.string(), pa.large_string())}
_KINDS |= {each.id: "datetime" for each in (pa.date32(), pa.date64(), pa.timestamp("s"))}
_SAMPLE_ROWS = 256
# Threads pay only where Arrow and NumPy, which release the GIL, take longer than the Python around them.
_PARALLEL_ROWS = 20_000
_workers = functools.cache(Workers)


def in_parallel(function: Callable[[_Item], _Result], items: Iterable[_Item], n_rows: int) -> list[_Result]:
    return _workers(pa.cpu_count() if n_rows >= _PARALLEL_ROWS else 1).map(function, items)


@dataclass(frozen=True)
class Distinct:
    """A column as its different cells. Rules written for one cell are applied to these, not to every row."""

    cells: list[Cell]  # tidied, so two may be equal; None for a gap
    codes: Ints  # (n_rows,) positions in `cells`

    def spread(self, results: Iterable[Any], dtype: type) -> Any:
        """(n_rows,) from one result a cell."""
        return np.fromiter(results, dtype, len(self.cells))[self.codes]

    def present(self) -> list[Cell]:
        """The cells that would be no gap among numbers."""
        return [cell for cell in self.cells if not is_missing_number(cell)]

    def cells_of(self, rows: Bools) -> list[Cell]:
        """The different cells in the marked rows."""
        return list(dict.fromkeys(self.cells[code] for code in np.unique(self.codes[rows]).tolist()))


class Column:
    def __init__(self, table: Table, name: str, missing: frozenset[str], values: Values | None = None) -> None:
        self.table = table
        self.name = name
        self.missing = missing  # the cells that the client calls missing
        self.values = table.columns[name] if values is None else values
        self.kind = kind_of(self.values)
        self._distinct: Distinct | None = None
        self._sample: Column | None = None

    def __len__(self) -> int:
        return len(self.values)

    def distinct(self) -> Distinct:
        if self._distinct is None:
            cells, codes = _distinct_cells(self.values)
            self._distinct = Distinct([self._tidy(cell) for cell in cells], codes)
        return self._distinct

    def sample(self) -> "Column":
        """Evenly spread rows, to rule a reading out before it is tried on all."""
        if self._sample is None and len(self) > 2 * _SAMPLE_ROWS:
            # Slices, because taking single rows would first join all the chunks.
            starts = range(0, len(self), -(-len(self) // 4))
            runs = [self.values[start : start + _SAMPLE_ROWS // 4] for start in starts]
            parts = [part for run in runs for part in getattr(run, "chunks", run)]
            self._sample = self._with(parts if isinstance(self.values, list) else pa.chunked_array(parts)).spelled_out()
        return self._sample or self

    def sample_then_all(self) -> list["Column"]:
        return [self] if self.kind == "number" or self.sample() is self else [self.sample(), self]

    def spelled_out(self) -> "Column":
        """Dictionary-encoded text as plain text, which Arrow's string functions take."""
        if isinstance(self.values, list) or not pa.types.is_dictionary(self.values.type):
            return self
        return self._with(self.values.cast(self.values.type.value_type))

    def without_unit(self, unit: str | None) -> "Column":
        if unit is None:
            return self
        pattern, plain = (IN_MINUTES.pattern, r"0:\1") if unit == MINUTES else (f"([0-9])[ \xa0]?{unit} *$", r"\1")
        if isinstance(self.values, list):
            return self._with([re.sub(pattern, plain, c) if isinstance(c, str) else c for c in self.values])
        column = self.spelled_out()
        return self._with(pc.replace_substring_regex(column.values, pattern, plain)) if column.kind == "text" else self

    def where(self, test: Callable[[Cell], Any]) -> Bools:
        """(n_rows,) whether each row's cell passes."""
        distinct = self.distinct()
        return np.fromiter(map(bool, map(test, distinct.cells)), np.bool_, len(distinct.cells))[distinct.codes]

    def holds(self, text: str) -> bool:
        """Whether any cell contains the text."""
        if self.kind == "text":
            return bool(pc.any(pc.match_substring(self.values, text)).as_py())
        return self.kind == "other" and any(isinstance(cell, str) and text in cell for cell in self.distinct().cells)

    def refuse(self, rows: Bools, code: str, problem: str) -> InvalidInputError:
        """An error that names the first of the marked cells. `problem` goes on from there."""
        position = int(rows.argmax())
        sent = self.table.columns[self.name][position : position + 1]  # with its unit
        (cell,) = sent if isinstance(sent, list) else _to_cells(sent)
        shown = "an empty cell" if cell in (None, "") else quote(cell)
        others = int(rows.sum()) - 1
        more = f" (and {others:,} more like it)" if others else ""
        return InvalidInputError(
            code, f"Column {quote(self.name)} has {shown} in {self.table.place(position)}{more}, {problem}"
        )

    def _with(self, values: Values) -> "Column":
        return Column(self.table, self.name, self.missing, values)

    def _tidy(self, cell: Cell) -> Cell:
        if isinstance(cell, str):
            cell = clean_text(cell)
        if cell is None or cell == "" or cell != cell or (self.missing and label_text(cell) in self.missing):
            return None
        return cell


def kind_of(values: Values) -> Kind:
    return "other" if isinstance(values, list) else _KINDS.get(values.type.id, "other")


def _distinct_cells(values: Values) -> tuple[list[Cell], Ints]:
    if isinstance(values, list):
        positions: dict[tuple[type, Cell], int] = {}  # with the type, because True == 1
        codes = np.array([positions.setdefault((type(cell), cell), len(positions)) for cell in values], np.int64)
        return [cell for _, cell in positions], codes
    if values.null_count == len(values):
        return [None], np.zeros(len(values), np.int64)
    encoded = values.unify_dictionaries() if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    dictionary = encoded.chunks[-1].dictionary
    indices = pa.chunked_array([chunk.indices for chunk in encoded.chunks]).cast(pa.int64())
    codes = (indices.fill_null(len(dictionary)) if indices.null_count else indices).to_numpy()
    used = np.bincount(codes, minlength=len(dictionary) + 1) > 0  # a file's dictionary may list values that no row has
    cells = _to_cells(pa.chunked_array([dictionary.filter(used[:-1])])) + [None] * int(used[-1])
    return cells, codes if used[:-1].all() else (np.cumsum(used) - 1)[codes]


def _to_cells(values: pa.ChunkedArray) -> list[Cell]:
    if pa.types.is_temporal(values.type):
        return [None if seconds != seconds else date_text(seconds) for seconds in to_floats(values).tolist()]
    cells: list[Cell] = (to_floats(values).tolist()) if pa.types.is_floating(values.type) else values.to_pylist()
    return cells


def to_floats(values: pa.ChunkedArray) -> Floats:
    """Numbers as they are, and dates in seconds. NaN for a gap."""
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(values.type):
        counts = values.cast(pa.int64())
        unit = values.type.unit
        if unit == "ns":  # dates in text are read to the microsecond too
            counts, unit = pc.divide(counts, 1000), "us"
        return to_floats(counts) / {"s": 1, "ms": 1e3, "us": 1e6}[unit]
    array = values.chunk(0).to_numpy(zero_copy_only=False) if values.num_chunks == 1 else values.to_numpy()
    return widen(array) if array.dtype == np.float32 else np.asarray(array, np.float64)


# By a float32's binary exponent: one over the finest power of ten that is coarser than its last bit.
_DECIMAL_SCALES = 10.0 ** np.clip(np.floor((150 - np.arange(256)) * np.log10(2)), 0, 22)


def widen(singles: Any) -> Floats:
    """A float32 that was typed as 5.1 becomes 5.1, as it is in a CSV file, rather than 5.099999904.

    It also takes doubles that came from float32. Those that no float32 holds stay as they are.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        doubles, singles = singles.astype(np.float64), singles.astype(np.float32, copy=False)
        scales = _DECIMAL_SCALES.take((singles.view(np.uint32) >> 23).astype(np.uint8))
        rounded = np.rint(doubles * scales) / scales
        widened: Floats = np.where(rounded.astype(np.float32) == doubles, rounded, doubles)
    return widened
