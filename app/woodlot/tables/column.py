"""One column of a table, seen the same way whatever file it came from."""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats, Floats2, Ints
from woodlot.forest.workers import Workers
from woodlot.tables.cells import Cell, clean_text, date_text, is_missing_number, label_text, quote
from woodlot.tables.numbers import IN_MINUTES, MINUTES
from woodlot.tables.scans import place_columns
from woodlot.tables.table import Table
from woodlot.tables.values import NUMBER_IDS, PER_SECOND, Values, widen

Kind = Literal["number", "datetime", "text", "other"]
NamedColumns = tuple[list[str], Floats2]  # (n_columns, n_rows)

_KINDS: dict[int, Kind] = dict.fromkeys(NUMBER_IDS, "number")
_KINDS |= {each.id: "text" for each in (pa.string(), pa.large_string())}
_KINDS |= {each.id: "datetime" for each in (pa.date32(), pa.date64(), pa.timestamp("s"))}
_SAMPLE_ROWS = 256
_TILE_ROWS = 4000  # stay in the processor's cache while their columns are filled
_CELLS_WORTH_A_THREAD = 50_000
# Threads pay only where Arrow and NumPy, which release the GIL, take longer than the Python around them.
_PARALLEL_CELLS = 20_000
_workers = functools.cache(Workers)


def table_workers() -> Workers:
    return _workers(pa.cpu_count())


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], cells_each: int
) -> list[Result]:
    return table_workers().map(function, items) if cells_each >= _PARALLEL_CELLS else list(map(function, items))


def stack_columns(names: Sequence[str], blocks: Iterable[NamedColumns], n_rows: int) -> Floats2:
    """The row-major matrix that a forest takes, of the named columns. Of two with one name, the later counts."""
    x, positions = np.empty((n_rows, len(names))), dict(zip(names, itertools.count()))
    placed = [(numbers, np.array([positions.get(name, -1) for name in own])) for own, numbers in blocks]

    def fill(rows: slice) -> None:
        for numbers, columns in placed:
            place_columns(numbers, columns, rows.start, rows.stop, x)

    workers = table_workers()
    workers.map(fill, workers.blocks(n_rows, 1 + _CELLS_WORTH_A_THREAD // len(names), _TILE_ROWS))
    return x


def named_column(name: str, values: Floats) -> NamedColumns:
    return [name], np.ascontiguousarray(values).reshape(1, -1)


class Column:
    def __init__(self, table: Table, name: str, missing: Collection[str] = (), values: Values | None = None) -> None:
        self.table = table
        self.name = name
        self.missing = missing  # the cells that the client calls missing
        self.values = table.columns[name] if values is None else values
        self.kind = kind_of(self.values)
        self._distinct: tuple[list[Cell], Ints] | None = None
        self._sample: Column | None = None

    def __len__(self) -> int:
        return len(self.values)

    def distinct(self) -> tuple[list[Cell], Ints]:
        """The different cells, tidied and with None for a gap, and each row's position among them."""
        if self._distinct is None:
            cells, codes = _distinct_cells(self.values)
            self._distinct = [self._tidy(cell) for cell in cells], codes
        return self._distinct

    def map(self, rule: Callable[[Cell], Any], dtype: type = np.bool_) -> Any:
        """(n_rows,) from a rule for one cell, which is applied to each different one. As a float, None is NaN."""
        cells, codes = self.distinct()
        return np.array([rule(cell) for cell in cells], dtype)[codes]

    def present(self) -> list[Cell]:
        """The different cells that would be no gap among numbers."""
        return [cell for cell in self.distinct()[0] if not is_missing_number(cell)]

    def cells_of(self, rows: Bools) -> list[Cell]:
        cells, codes = self.distinct()
        return list(dict.fromkeys(cells[code] for code in np.unique(codes[rows]).tolist()))

    def sample(self) -> Column:
        """Evenly spread rows, to rule a reading out before it is tried on all."""
        if self._sample is None and len(self) > 2 * _SAMPLE_ROWS:
            # Slices, because taking single rows would first join all the chunks.
            starts = range(0, len(self), -(-len(self) // 4))
            runs = [self.values[start : start + _SAMPLE_ROWS // 4] for start in starts]
            parts = [part for run in runs for part in getattr(run, "chunks", run)]
            self._sample = self._with(parts if isinstance(self.values, list) else pa.chunked_array(parts)).spelled_out()
        return self._sample or self

    def sample_then_all(self) -> list[Column]:
        return [self] if self.kind == "number" or self.sample() is self else [self.sample(), self]

    def spelled_out(self) -> Column:
        """Dictionary-encoded text as plain text, which Arrow's string functions take."""
        if isinstance(self.values, list) or not pa.types.is_dictionary(self.values.type):
            return self
        return self._with(self.values.cast(self.values.type.value_type))

    def without_unit(self, unit: str | None) -> Column:
        if unit is None:
            return self
        after_digit = f"([0-9])[ \xa0]?{re.escape(unit)} *$"
        pattern, plain = (IN_MINUTES.pattern, r"0:\1") if unit == MINUTES else (after_digit, r"\1")
        if isinstance(self.values, list):
            return self._with([re.sub(pattern, plain, c) if isinstance(c, str) else c for c in self.values])
        column = self.spelled_out()
        return self._with(pc.replace_substring_regex(column.values, pattern, plain)) if column.kind == "text" else self

    def holds(self, text: str) -> bool:
        """Whether any cell contains the text."""
        if self.kind == "text":
            return bool(pc.any(pc.match_substring(self.values, text)).as_py())
        return self.kind == "other" and any(isinstance(cell, str) and text in cell for cell in self.distinct()[0])

    def refuse(self, rows: Bools, code: str, problem: str) -> InvalidInputError:
        """An error that names the first of the marked cells. `problem` goes on from there."""
        position = int(rows.argmax())
        sent = self.table.columns[self.name][position : position + 1]  # with its unit
        (cell,) = sent if isinstance(sent, list) else _to_cells(sent)
        shown = "an empty cell" if cell in (None, "") else quote(cell)
        more = f" (and {rows.sum() - 1:,} more like it)" if rows.sum() > 1 else ""
        place = self.table.place(position)
        return InvalidInputError(code, f"Column {quote(self.name)} has {shown} in {place}{more}, {problem}")

    def _with(self, values: Values) -> Column:
        return Column(self.table, self.name, self.missing, values)

    def _tidy(self, cell: Cell) -> Cell:
        cell = clean_text(cell) if isinstance(cell, str) else cell
        is_gap = cell is None or cell == "" or cell != cell or (self.missing and label_text(cell) in self.missing)
        return None if is_gap else cell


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
    return list(to_floats(values).tolist() if pa.types.is_floating(values.type) else values.to_pylist())


def to_floats(values: pa.ChunkedArray) -> Floats:
    """Numbers as they are, and dates in seconds. NaN for a gap."""
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(values.type):
        # Dates in text are read to the microsecond too.
        times = values.cast(pa.timestamp("us", values.type.tz), safe=False) if values.type.unit == "ns" else values
        return to_floats(times.cast(pa.int64())) / PER_SECOND[times.type.unit]
    array = values.chunk(0).to_numpy(zero_copy_only=False) if values.num_chunks == 1 else values.to_numpy()
    return widen(array) if array.dtype == np.float32 else np.asarray(array, np.float64)
