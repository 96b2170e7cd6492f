"""Whole columns as numbers or instants.

Text can be written in more than one notation: 1,200 has two decimal marks to choose from, and 01/02/2024 two orders.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats
from woodlot.tables.blocks import InBlock, in_runs
from woodlot.tables.cells import MISSING_AMONG_NUMBERS, Cell, is_missing_number
from woodlot.tables.column import Column, NamedColumns, in_parallel, kind_of, to_floats
from woodlot.tables.dates import EPOCH_UNITS, likely_orders, parse_known_date
from woodlot.tables.numbers import EITHER_MARK, MARKS, parse_number
from woodlot.tables.table import Table
from woodlot.tables.values import as_arrow

_UNPADDED = re.compile(r"-?(0|[1-9]\d*)(\.\d*)?([eE][-+]?\d+)?")
_MISSING_SPELLINGS = ["NaT", *{spell(word) for word in MISSING_AMONG_NUMBERS for spell in (str, str.upper, str.title)}]


class Reading(NamedTuple):
    values: Floats  # (n_rows,) NaN for a gap, and for a cell that could not be read
    unread: Bools  # (n_rows,)
    plain: bool  # no cell needed more than Arrow's own parser


@dataclass(frozen=True)
class Quantity:
    """Numbers, or dates."""

    noun: str
    read_plain: Callable[[Column, str], Floats | None]  # the fast way, or None if it can't read every cell
    parse: Callable[[Cell, str], float | None]
    notations: Callable[[Column], Sequence[str]]  # those that a column may be in
    ambiguity: str

    def read(self, column: Column, notation: str) -> Reading:
        if (values := self.read_plain(column, notation)) is not None:
            return Reading(values, np.zeros(len(values), np.bool_), plain=True)
        values = column.map(lambda cell: None if is_missing_number(cell) else self.parse(cell, notation), np.float64)
        return Reading(values, np.isnan(values) & ~column.map(is_missing_number), plain=False)

    def best_readings(self, column: Column, presumed: str | None, given: str | None = None) -> dict[str, Reading]:
        """The presumed notation's if it fits every cell, or else those that read the most cells."""
        if presumed is not None and (reading := self.read_whole(column, presumed)):
            return {presumed: reading}
        notations = [given] if given else self.notations(column)
        for part in column.sample_then_all():
            readings = {each: self.read(part, each) for each in notations}
            n_unread = {each: np.count_nonzero(reading.unread) for each, reading in readings.items()}
            notations = [each for each in readings if n_unread[each] == min(n_unread.values())]
        return {each: readings[each] for each in notations}

    def read_whole(self, column: Column, notation: str) -> Reading | None:
        """None unless the notation fits every cell."""
        for part in column.sample_then_all():
            if (reading := self.read(part, notation)).unread.any():
                return None
        return reading

    def read_as_trained(self, column: Column, presumed: str | None) -> tuple[Floats, bool]:
        """New rows, and whether they are plain. Other rows may get a cell refused, but never give it another value."""
        best = self.best_readings(column, presumed)
        if next(iter(best.values())).unread.any() or presumed not in (None, *best):
            best = {each: self.read(column, each) for each in (*self.notations(column), presumed) if each is not None}
        return self.settle(column, list(best.values())), all(reading.plain for reading in best.values())

    def settle(self, column: Column, readings: Sequence[Reading]) -> Floats:
        """Each cell's value. Some reading must give it one, and no two may differ."""
        values, unread = readings[0].values, readings[0].unread
        for other in readings[1:]:
            if (differ := (values < other.values) | (values > other.values)).any():
                raise column.refuse(differ, f"ambiguous_{self.noun}", self.ambiguity)
            values, unread = np.fmax(values, other.values), unread & other.unread
        if unread.any():
            raise self.unreadable(column, unread)
        if (infinite := np.isinf(values)).any():
            problem = "which is infinite. Replace it with a finite number, or leave the cell empty."
            raise column.refuse(infinite, "infinite_value", problem)
        return drop_missing_numbers(values, column.missing) if self is NUMBERS else values

    def unreadable(self, column: Column, unread: Bools, advice: str = "") -> InvalidInputError:
        noun = self.noun if self is NUMBERS else "date (see date_format)"
        problem = f"which is not a {noun}. Correct it, or list it in missing_values if it marks a gap{advice}."
        return column.refuse(unread, f"invalid_{self.noun}", problem)


def drop_missing_numbers(values: Floats, missing: Iterable[str]) -> Floats:
    """-999 in `missing_values` also stands for -999.0."""
    numbers = [number for word in missing if (number := parse_number(word, EITHER_MARK)) is not None]
    return np.where(np.isin(values, numbers), np.nan, values) if numbers else values


def read_plain_numbers(column: Column, mark: str) -> Floats | None:
    """Typed numbers, or text with nothing but digits, signs, the mark and gaps."""
    if column.kind == "number":
        return drop_missing_numbers(to_floats(column.values), column.missing)
    if column.kind != "text" or (mark == "," and column.holds(".")):
        return None
    return _cast(column, pc.replace_substring(column.values, ",", ".") if "," in mark else column.values, pa.float64())


def read_blocks(table: Table, names: Iterable[str], missing: Collection[str]) -> list[NamedColumns]:
    """Those columns that are plain finite numbers, in blocks. The caller reads the rest."""
    if table.delimiter == ";" or table.options.decimal:
        return []
    by_block, by_type = defaultdict(list), defaultdict(list)
    cells: Mapping[str, Any] = table.cells
    plain_text = None if table.options.date_format else "text"  # digits may be a date
    for name in names:
        if isinstance(values := cells[name], InBlock):
            by_block[id(values.block)].append(name)
        elif (kind := kind_of(values)) == "number" or (kind == plain_text and _UNPADDED.fullmatch(str(values[0]))):
            by_type[as_arrow(values).type.id].append(name)

    def take(block: list[str]) -> NamedColumns:
        numbers = cells[block[0]].block.numbers
        positions = [cells[name].position for name in block]
        chosen = numbers if positions == list(range(len(numbers))) else numbers[positions]
        return block, drop_missing_numbers(chosen, missing)

    def join(block: Sequence[str]) -> NamedColumns | None:
        chunks = [chunk for name in block for chunk in cells[name].chunks]
        joined = Column(table, block[0], missing, pa.chunked_array([pa.concat_arrays(chunks)]))
        if (plain := read_plain_numbers(joined, ".")) is None or has_padding(joined, plain) or np.isinf(plain).any():
            return None
        return list(block), drop_missing_numbers(plain, missing).reshape(len(block), -1)

    runs = [run for same in by_type.values() for run in in_runs(same, table.n_rows)]
    joined = in_parallel(join, runs, table.n_rows * max(map(len, runs), default=0))
    return [*map(take, by_block.values()), *filter(None, joined)]


def has_padding(column: Column, numbers: Floats) -> bool:
    """Whether plain text has a leading zero, as in 07."""
    if column.kind != "text":
        return False
    starts = pc.starts_with(pc.ascii_ltrim_whitespace(column.values), "0").fill_null(False).to_numpy()
    return bool((starts & (numbers >= 1)).any())


def _read_plain_dates(column: Column, date_format: str) -> Floats | None:
    """Typed dates, counts since 1970, or ISO 8601."""
    if column.kind == "datetime" and not column.missing:
        return to_floats(column.values)
    if date_format in EPOCH_UNITS and (counts := read_plain_numbers(column, ".")) is not None:
        return counts / EPOCH_UNITS[date_format]
    if column.kind != "text" or "%" in date_format:
        return None
    local = _cast(column, column.values, pa.timestamp("us"))
    return _cast(column, column.values, pa.timestamp("us", "UTC")) if local is None else local


def _cast(column: Column, text: pa.ChunkedArray, arrow_type: pa.DataType) -> Floats | None:
    """Arrow takes far longer to fail on every row than to succeed, so the first rows go first."""
    cast, options = pc.get_function("cast").call, pc.CastOptions(arrow_type)  # with less overhead than `text.cast`
    for has_words in (True,) if column.missing else (False, True):
        if has_words:
            text = pc.ascii_trim_whitespace(text)
            gaps = pc.is_in(text, pa.array([*_MISSING_SPELLINGS, *column.missing], text.type))
            text = pc.if_else(gaps, pa.scalar(None, text.type), text)
        try:
            if len(text) > 1000:
                cast([text[:100]], options)
            return to_floats(cast([text], options))
        except pa.ArrowInvalid:
            pass
    return None


NUMBERS = Quantity(
    "number",
    read_plain_numbers,
    parse_number,
    lambda _: MARKS,
    "which may have a decimal mark or a thousands separator. Set decimal to '.' or ','.",
)
DATES = Quantity(
    "date",
    _read_plain_dates,
    parse_known_date,
    lambda column: likely_orders(column.sample().present()),
    "where day and month can't be told apart. Set date_format to dmy, mdy or ymd, or write dates as 2024-12-31.",
)
