"""A table as it was uploaded: named columns whose cells have not been interpreted yet."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Ints
from woodlot.limits import Limits, claim_memory, setting_name
from woodlot.tables.blocks import BlockedColumns, InBlock, take_rows
from woodlot.tables.cells import clean_texts, label_text, quote, quote_some
from woodlot.tables.options import ReadOptions
from woodlot.tables.values import Values, to_values

UNNAMED = "Unnamed: "  # pandas' name for a column with none, so that both find it under one name


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Values]
    n_rows: int
    options: ReadOptions
    warnings: tuple[str, ...] = ()
    delimiter: str | None = None  # set for delimited text, where every cell is text whatever it stands for
    lines: Sequence[int] | None = None  # by row number: its line or sheet row, where that is known
    sheets: Sequence[str] = ()  # a workbook's, from the one that was read
    row_numbers: Ints | None = None  # set once rows have been left out
    blank_rows: Ints | None = None  # the rows of a file or sheet with nothing in any cell
    unusable: Mapping[str, str] = field(default_factory=dict)  # columns of lists and the like, with what they hold
    partly_unusable: Collection[str] = ()  # those of them that have ordinary cells too
    absent_keys: Mapping[str, int] = field(default_factory=dict)  # the first JSON row that lacks each key

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def cells(self) -> Mapping[str, Values | InBlock]:
        """`columns`, without taking any out of its block."""
        return self.columns.cells if isinstance(self.columns, BlockedColumns) else self.columns

    def numbers(self) -> Ints:
        """(n_rows,) each row's position among the upload's data rows."""
        return np.arange(self.n_rows) if self.row_numbers is None else self.row_numbers

    def take(self, rows: Ints) -> Self:
        """The rows at those positions. They keep their row numbers."""
        numbers = rows if self.row_numbers is None else self.row_numbers[rows]
        columns = take_rows(self.cells, rows)
        return replace(self, columns=columns, n_rows=len(rows), row_numbers=numbers, blank_rows=None)

    def without(self, rows: Sequence[int] | Ints) -> Self:
        """For rows that are not data rows, so the rest are numbered afresh."""
        kept = np.delete(np.arange(self.n_rows), rows)
        lines = None if self.lines is None else np.asarray(self.lines)[kept].tolist()
        return replace(self.take(kept), lines=lines, row_numbers=None)

    def without_blank_rows(self) -> Self:
        return self if self.blank_rows is None else self.without(self.blank_rows)

    def matching(self, wanted: Collection[str]) -> Self:
        """A wanted column that is absent takes over the one column whose name differs from it only in case."""
        cells = self.cells
        absent = {name.casefold(): name for name in wanted if name not in cells}
        spare = [name for name in set(cells).difference(wanted) if name.casefold() in absent] if absent else []
        counts = Counter(name.casefold() for name in spare)
        if not (renamed := {name: absent[name.casefold()] for name in sorted(spare) if counts[name.casefold()] == 1}):
            return self
        warning = f"Matched {quote_some(renamed)} to {quote_some(renamed.values())}: the names differ only in case."
        changed: dict[str, Any] = {"warnings": (*self.warnings, warning)}
        changed["columns"] = BlockedColumns({renamed.get(name, name): own for name, own in cells.items()})
        for by_name in ("unusable", "absent_keys"):
            changed[by_name] = {renamed.get(name, name): value for name, value in getattr(self, by_name).items()}
        return replace(self, **changed)

    def place(self, position: int) -> str:
        """Where a row is, for a message."""
        row = position if self.row_numbers is None else int(self.row_numbers[position])
        if self.lines is None:
            return f"row {row} (counted from 0)"
        return f"row {row} ({'line' if self.delimiter else 'sheet row'} {self.lines[row]})"


def check_size(n_rows: int, n_columns: int, limits: Limits) -> None:
    for count, noun in ((n_columns, "columns"), (n_rows, "rows"), (n_rows * n_columns, "cells")):
        if count > (limit := getattr(limits, f"max_{noun}")):
            detail = f"The table has more than {limit:,} {noun}. Send fewer, or raise {setting_name(f'max_{noun}')}."
            raise InvalidInputError(f"too_many_{noun}", detail)
    if n_columns:
        claim_memory("cells", 24 * n_rows * n_columns + 40 * n_rows)


def check_line_count(n_lines: int, limits: Limits) -> None:
    """Refuse a long text before its rows are known. Every other line may be blank."""
    check_size(n_lines // 2, 0, limits)


def column_names(header: Sequence[Any]) -> list[str]:
    names = clean_texts([cell if type(cell) is str else _name_text(cell) for cell in header])
    taken = set(names)
    for position in (position for position, name in enumerate(names) if not name):
        names[position] = f"{UNNAMED}{position}"
        while names[position] in taken:  # pandas saved an index beside one that it had read
            names[position] += ".1"
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        advice = "Give each its own name, or set header_row if the names are on another line (0 if there are none)."
        raise InvalidInputError("duplicate_column", f"{count} columns are named {quote(name)}. {advice}")
    return names


def _name_text(cell: Any) -> str:
    return label_text(cell) if isinstance(cell, int | float) else "" if cell is None else str(cell)


def table_from_columns(columns: Any, options: ReadOptions, limits: Limits) -> Table:
    """From a dict, or from pairs of a name and its cells."""
    pairs = list(columns.items() if hasattr(columns, "items") else columns)
    names, n_rows = column_names([name for name, _ in pairs]), _length(pairs[0][1]) if pairs else 0
    check_size(n_rows, len(names), limits)
    values: dict[str, Values | InBlock] = {}
    unusable, partly, nulls = {}, set(), pa.chunked_array([pa.nulls(n_rows)])
    for name, (_, cells) in zip(names, pairs, strict=True):
        if _length(cells) != n_rows:  # blocks too: a damaged file's may differ, and kernels don't check bounds
            detail = f"Column {quote(name)} has {_length(cells):,} values, but {quote(names[0])} has {n_rows:,}."
            raise InvalidInputError("ragged_row", detail)
        try:
            values[name] = cells if type(cells) is InBlock else to_values(cells)
        except TypeError:
            values[name], unusable[name] = nulls, "lists, objects or bytes"
            if isinstance(cells, list) and any(isinstance(cell, int | float | str) for cell in cells):
                row = next(row for row, cell in enumerate(cells) if not isinstance(cell, int | float | str | None))
                unusable[name] = f"a list or an object in row {row} (counted from 0)"
                partly.add(name)
    return Table(BlockedColumns(values), n_rows, options, unusable=unusable, partly_unusable=partly)


def _length(cells: Any) -> int:
    return cells.block.numbers.shape[1] if type(cells) is InBlock else len(cells)
