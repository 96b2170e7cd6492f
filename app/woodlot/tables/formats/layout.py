"""Where the table is in a file or a sheet that people laid out: under titles, beside notes, between blank rows."""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Ints
from woodlot.tables.cells import Cell, count_of, is_missing_number, quote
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
    taken = f"The column names were taken from {unit} {header_line}, and the text above it"
    return [f"{taken} ({quote(title)}) was skipped. If that is wrong, set header_row." for title in titles[:1]]


def tidy(table: Table) -> Table:
    """Drop what is around or among the data: empty margins, repeated headers, blank rows at the end, and totals."""
    margins = {name for name in table.columns if name.startswith(UNNAMED) and _are_blank(table.columns[name]).all()}
    table = replace(table, columns={name: values for name, values in table.columns.items() if name not in margins})
    if not table.columns:
        return replace(table, n_rows=0)
    named = [name for name in reversed(table.names) if not name.startswith(UNNAMED)]
    if len(named) > 1 and len(repeats := _rows_where(table, named, _are_name)):
        warning = f"Left out {count_of(len(repeats), 'row')} with the names again, from {table.place(repeats[0])}."
        table = replace(table.without(repeats), warnings=(*table.warnings, warning))
    blank = _rows_where(table, table.names, _are_blank)
    n_trailing = int(np.count_nonzero(blank + np.arange(len(blank), 0, -1) == table.n_rows))
    # One blank row at the end may be a row of missing values that wants its prediction. Several are padding.
    if 2 <= n_trailing < table.n_rows:
        table, blank = table.without(blank[-n_trailing:]), blank[:-n_trailing]
    if _ends_in_totals(table):
        warning = f"Left out {table.place(table.n_rows - 1)}, which holds the totals of the rows above it."
        table = replace(table.without([table.n_rows - 1]), warnings=(*table.warnings, warning))
    return replace(table, blank_rows=blank if len(blank) else None)


def _rows_where(table: Table, names: list[str], test: Callable[[Values, str], Any]) -> Ints:
    """The rows that pass in every one of those columns. Most tables have none left after the first."""
    passing = np.ones(table.n_rows, np.bool_)
    for name in names:
        if not (passing := passing & test(table.columns[name], name)).any():
            break
    return np.flatnonzero(passing)


def _are_blank(values: Values, name: str = "") -> Any:
    text = as_arrow(values)
    is_empty = pc.utf8_is_space(text) if pa.types.is_string(text.type) else text.is_null()
    return is_empty.fill_null(True).to_numpy()


def _are_name(values: Values, name: str) -> Any:
    text = pc.utf8_trim(as_arrow(values).cast(pa.string()), ' "\N{ZERO WIDTH NO-BREAK SPACE}')
    return pc.equal(text, name).fill_null(False).to_numpy()


def _ends_in_totals(table: Table) -> bool:
    """Whether the last row says so, and one of its numbers is the sum of its column."""
    if table.n_rows < 4:
        return False
    ends = (values[-1] if isinstance(values, list) else values[-1].as_py() for values in table.columns.values())
    label = next((cell for cell in ends if not is_blank(cell)), None)
    if not isinstance(label, str) or not _TOTAL.fullmatch(label.strip()):
        return False
    for name, mark in itertools.product(table.columns, MARKS):
        values = Column(table, name).map(functools.partial(parse_number, mark=mark), np.float64)
        with np.errstate(all="ignore"):
            if np.count_nonzero(values[:-1] > 0) > 1 and abs(np.nansum(values[:-1]) / values[-1] - 1) < 1e-4:
                return True
    return False


def ragged_row(line: int, n_fields: int, n_names: int) -> InvalidInputError:
    problem = f"Line {line} has {count_of(n_fields, 'field')}, but the header has {n_names:,}."
    advice = "Correct it, and quote any cell that holds the delimiter. If all is misread, set delimiter or header_row."
    return InvalidInputError("ragged_row", f"{problem} {advice}")
