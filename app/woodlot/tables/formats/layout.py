"""Where the table is in a file or a sheet that people laid out: under titles, beside notes, between blank rows."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Ints
from woodlot.tables.cells import Cell, clean_text, count_of, is_missing_number, quote
from woodlot.tables.column import Column
from woodlot.tables.dates import cell_type
from woodlot.tables.numbers import MARKS, parse_number
from woodlot.tables.table import UNNAMED, Table
from woodlot.tables.values import Values, as_arrow

HEADER_SEARCH_ROWS = 60

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|totale|totaal|合计|合計", re.IGNORECASE)


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_word(cell: Cell) -> bool:
    return isinstance(cell, str) and not is_missing_number(cell.strip()) and cell_type(cell.strip()) == "category"


def find_header(rows: Sequence[Sequence[Cell]], header_row: int | None) -> tuple[int, list[Any]]:
    """The position of the row that names the columns (-1 for none), and the names. Above it are titles and notes.

    With `header_row`, the rows start there, and only blank rows and lone titles are passed over.
    """
    filled = [(position, cells) for position, row in enumerate(rows) if (cells := [c for c in row if not is_blank(c)])]
    if not filled:
        raise InvalidInputError("empty_table", "The table is empty: there is no row with column names.")
    if header_row == 0:
        return -1, [f"column_{number + 1}" for number in range(len(rows[filled[0][0]]))]
    header = 0
    widest = 0  # of the rows above, but for comments
    for index, ((_, cells), (next_position, below)) in enumerate(itertools.pairwise(filled)):
        may_be_header = index and widest < len(cells) <= len(rows[next_position]) and not (header_row and widest > 1)
        if may_be_header and _is_header(cells, below, widest):
            header = index
        if not (str(cells[0]).startswith("# ") and len(below) != len(cells)):
            widest = max(widest, len(cells))
    return filled[header][0], list(rows[filled[header][0]])


def _is_header(cells: list[Cell], below: list[Cell], widest_above: int) -> bool:
    if widest_above <= 1 and len(cells) >= 3:
        return True  # such a header may be years or wavelengths
    return all(map(is_word, cells)) and (len(cells) >= 2 * widest_above or not all(map(is_word, below)))


def title_warnings(rows: Sequence[Sequence[Cell]], header_line: int, unit: str) -> list[str]:
    titles = [cell for row in rows for cell in row if not is_blank(cell)]
    if not titles:
        return []
    return [
        f"The column names were taken from {unit} {header_line}, and the text above it ({quote(titles[0])}) was "
        "skipped. If that is wrong, set header_row."
    ]


def tidy(table: Table) -> Table:
    """Drop what a spreadsheet leaves around a table: empty margins, blank rows at the end, a row of totals.

    Files that were joined repeat their header, and that is dropped too.
    """
    margins = {name for name in table.columns if name.startswith(UNNAMED) and _blank_cells(table.columns[name]).all()}
    columns = {name: values for name, values in table.columns.items() if name not in margins}
    if not columns:
        return replace(table, columns={}, n_rows=0)
    table = replace(table, columns=columns)
    if repeats := _repeated_headers(table):
        warning = (
            f"Left out {count_of(len(repeats), 'row')} with the column names again, from {table.place(repeats[0])}."
        )
        table = replace(table.without(repeats), warnings=(*table.warnings, warning))
    blank = _blank_rows(table)
    n_trailing = int(np.count_nonzero(blank + np.arange(len(blank), 0, -1) == table.n_rows))
    # One blank row at the end may be a row of missing values that wants its prediction. Several are padding.
    if 2 <= n_trailing < table.n_rows:
        table, blank = _first_rows(table, table.n_rows - n_trailing), blank[:-n_trailing]
    if _ends_in_totals(table):
        warning = f"Left out {table.place(table.n_rows - 1)}, which holds the totals of the rows above it."
        table = replace(_first_rows(table, table.n_rows - 1), warnings=(*table.warnings, warning))
    return replace(table, blank_rows=blank if len(blank) else None)


def _repeated_headers(table: Table) -> list[int]:
    named = [name for name in reversed(table.columns) if not name.startswith(UNNAMED)]
    if len(named) < 2 or not pa.types.is_string((last := as_arrow(table.columns[named[0]])).type):
        return []
    rows = np.flatnonzero(pc.equal(pc.ascii_trim_whitespace(last), named[0]).fill_null(False).to_numpy())
    for name in named[1:]:
        if len(rows):
            rows = rows[
                [clean_text(str(cell)) == name for cell in as_arrow(table.columns[name]).take(rows).to_pylist()]
            ]
    return list(rows)


def _first_rows(table: Table, n_rows: int) -> Table:
    return replace(table, columns={name: values[:n_rows] for name, values in table.columns.items()}, n_rows=n_rows)


def _blank_cells(values: Values) -> np.ndarray:
    if isinstance(values, list):
        return np.array([is_blank(cell) for cell in values], np.bool_)
    blank = pc.utf8_is_space(values).fill_null(True) if pa.types.is_string(values.type) else values.is_null()
    return np.asarray(blank.to_numpy(), np.bool_)


def _blank_rows(table: Table) -> Ints:
    blank = np.ones(table.n_rows, np.bool_)
    for values in table.columns.values():
        if not blank.any():
            break
        blank &= _blank_cells(values)
    return np.flatnonzero(blank)


def _ends_in_totals(table: Table) -> bool:
    """Whether the last row says so, and one of its numbers is the sum of its column."""
    if table.n_rows < 4:
        return False
    ends = (values[-1] if isinstance(values, list) else values[-1].as_py() for values in table.columns.values())
    label = next((cell for cell in ends if not is_blank(cell)), None)
    if not isinstance(label, str) or not _TOTAL.fullmatch(label.strip()):
        return False
    for name, mark in itertools.product(table.columns, MARKS):
        distinct = Column(table, name, frozenset()).distinct()
        values = np.array([parse_number(cell, mark) for cell in distinct.cells], np.float64)[distinct.codes]
        with np.errstate(all="ignore"):
            if np.count_nonzero(values[:-1] > 0) > 1 and abs(np.nansum(values[:-1]) / values[-1] - 1) < 1e-4:
                return True
    return False


def ragged_row(line: int, n_fields: int, n_names: int) -> InvalidInputError:
    return InvalidInputError(
        "ragged_row",
        f"Line {line} has {count_of(n_fields, 'field')}, but the header has {n_names:,}. Correct that line, and quote "
        "any cell that holds the delimiter. If the whole file is misread, set delimiter or header_row.",
    )
