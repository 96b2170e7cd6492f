"""Whole columns as numbers or instants.

Text can be written in more than one notation: 1,200 has two decimal marks to choose from, and 01/02/2024 two orders.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats
from woodlot.tables.cells import MISSING_AMONG_NUMBERS, Cell, is_missing_number
from woodlot.tables.column import Column, to_floats
from woodlot.tables.infer.dates import DATE_ORDERS, likely_orders, parse_date, parse_known_date
from woodlot.tables.infer.numbers import EITHER_MARK, MARKS, parse_number
from woodlot.tables.table import as_arrow

_FLOAT = pa.float64()
_TO_FLOAT = pc.CastOptions(_FLOAT)
_CAST = pc.get_function("cast")
_MISSING_SPELLINGS = sorted(
    {spell(word) for word in MISSING_AMONG_NUMBERS for spell in (str, str.upper, str.title)} | {"NaT"}
)


@dataclass(frozen=True)
class Reading:
    values: Floats  # (n_rows,) NaN for a gap, and for a cell that could not be read
    unread: Bools | None = None  # None when every cell was read
    plain: bool = False  # no cell needed more than Arrow's own parser


@dataclass(frozen=True)
class Quantity:
    """Numbers, or dates."""

    read: Callable[[Column, str], Reading]  # under one notation
    notations: Callable[[Column], Sequence[str]]  # those that a column may be in
    noun: str
    code: str  # of the error for a cell that can't be read
    ambiguity_code: str
    ambiguity: str

    def complete_readings(self, column: Column, notations: Iterable[str]) -> dict[str, Reading]:
        """The notations that fit every cell."""
        sample = column.sample()
        likely = [each for each in notations if sample is column or self.read(sample, each).unread is None]
        return {each: reading for each in likely if (reading := self.read(column, each)).unread is None}

    def check_agreement(self, column: Column, readings: Iterable[Reading]) -> None:
        values = [reading.values for reading in readings]
        if len(values) > 1 and (differ := np.fmin.reduce(values) < np.fmax.reduce(values)).any():
            raise column.refuse(differ, self.ambiguity_code, self.ambiguity)

    def unreadable(self, column: Column, unread: Bools, advice: str = "") -> InvalidInputError:
        return column.refuse(
            unread,
            self.code,
            f"which is not a {self.noun}. Correct it, or list it in missing_values if it marks a gap{advice}.",
        )

    def read_as_trained(self, column: Column, presumed: str | None) -> Floats:
        """Read new rows. The other rows of a batch may get a cell refused, but never give it another value."""
        if presumed is None:
            fitting = self.complete_readings(column, self.notations(column))
            readings = list(fitting.values()) or [self.read(column, each) for each in self.notations(column)]
        elif (expected := self.read(column, presumed)).unread is None:
            return check_finite(column, expected.values)
        else:
            readings = [expected, *(self.read(column, each) for each in self.notations(column) if each != presumed)]
        self.check_agreement(column, readings)
        masks = [reading.unread for reading in readings if reading.unread is not None]
        if len(masks) == len(readings) and (unread := np.logical_and.reduce(masks)).any():
            raise self.unreadable(column, unread)
        return check_finite(column, np.fmax.reduce([reading.values for reading in readings]))


def check_finite(column: Column, values: Floats) -> Floats:
    if (infinite := np.isinf(values)).any():
        raise column.refuse(
            infinite, "infinite_value", "which is infinite. Replace it with a finite number, or leave the cell empty."
        )
    return values


def read_numbers(column: Column, mark: str) -> Reading:
    if column.kind == "number":
        reading = Reading(to_floats(column.values), plain=True)
    elif (values := read_plain_numbers(column, mark)) is not None:
        reading = Reading(values, plain=True)
    else:
        reading = _read_cells(column, parse_number, mark)
    if not column.missing:
        return reading
    return Reading(drop_missing_numbers(reading.values, column.missing), reading.unread, reading.plain)


def drop_missing_numbers(values: Floats, missing: Iterable[str]) -> Floats:
    """-999 in `missing_values` also stands for -999.0."""
    numbers = [number for word in missing if (number := parse_number(word, EITHER_MARK)) is not None]
    return np.where(np.isin(values, numbers), np.nan, values) if numbers else values


def read_plain_numbers(column: Column, mark: str) -> Floats | None:
    """The fast way, for text with nothing but digits, signs, the mark and gaps."""
    if column.kind != "text":
        return None
    first = as_arrow(column.values)[0].as_py() if len(column) else None
    if first and first[0].isalpha() and is_word(first) and first.strip() not in column.missing:
        return None
    # Arrow takes far longer to fail on every row than to succeed, so a sample goes first.
    for part in dict.fromkeys((column.sample(), column)):
        if mark == "," and part.holds("."):
            return None
        text = pc.replace_substring(part.values, ",", ".") if "," in mark else part.values
        if (numbers := _cast(part, text, _TO_FLOAT)) is None:
            return None
    return to_floats(numbers)


def read_dates(column: Column, date_format: str) -> Reading:
    """Read a column that may or may not hold dates."""
    return read_plain_dates(column, date_format) or _read_cells(column, parse_date, date_format)


def read_known_dates(column: Column, date_format: str) -> Reading:
    return read_plain_dates(column, date_format) or _read_cells(column, parse_known_date, date_format)


def read_plain_dates(column: Column, date_format: str) -> Reading | None:
    """The fast way, for typed dates and ISO 8601."""
    if column.kind == "datetime" and not column.missing:
        return Reading(to_floats(column.values), plain=True)
    if column.kind != "text" or "%" in date_format:
        return None
    for zone in (None, "UTC"):
        cast = pc.CastOptions(pa.timestamp("us", zone))
        sample = column.sample()
        if _cast(sample, sample.values, cast) is not None and (dates := _cast(column, column.values, cast)) is not None:
            return Reading(to_floats(dates), plain=True)
    return None


def _cast(column: Column, text: pa.ChunkedArray, cast: pc.CastOptions) -> pa.ChunkedArray | None:
    if not column.missing:
        try:
            return _CAST.call([text], cast)
        except pa.ArrowInvalid:
            pass
    text = pc.ascii_trim_whitespace(text)
    gaps = pc.is_in(text, pa.array([*_MISSING_SPELLINGS, *column.missing], text.type))
    try:
        return _CAST.call([pc.if_else(gaps, pa.scalar(None, text.type), text)], cast)
    except pa.ArrowInvalid:
        return None


def _read_cells(column: Column, parse: Callable[[Cell, str], float | None], notation: str) -> Reading:
    distinct = column.distinct()
    parsed = [math.nan if is_missing_number(cell) else parse(cell, notation) for cell in distinct.cells]
    values = distinct.spread((math.nan if value is None else value for value in parsed), np.float64)
    return Reading(values, distinct.spread((value is None for value in parsed), np.bool_) if None in parsed else None)


def might_hold_quantities(column: Column) -> bool:
    """False if a sample has words, and not one number or date."""
    cells = [cell for cell in column.sample().distinct().cells if not is_missing_number(cell)]
    return not cells or not all(map(is_word, cells))


def is_word(cell: Cell) -> bool:
    if not isinstance(cell, str) or is_missing_number(text := cell.strip()):
        return False
    if text.isalpha():
        return parse_number(text, ".") is None  # it may be inf
    numbers = (parse_number(text, mark) for mark in MARKS)
    return all(value is None for value in (*numbers, *(parse_date(text, order) for order in DATE_ORDERS)))


def _date_orders(column: Column) -> Sequence[str]:
    return likely_orders(column.sample().distinct().cells)


_WHICH_ORDER = (
    "where day and month can't be told apart. Set date_format to dmy, mdy or ymd, or write dates as 2024-12-31."
)
NUMBERS = Quantity(
    read_numbers,
    lambda _: MARKS,
    "number",
    "invalid_number",
    "ambiguous_number",
    "which may have a decimal mark or a thousands separator. Set decimal to '.' or ','.",
)
DATES = Quantity(read_dates, _date_orders, "date (see date_format)", "invalid_date", "ambiguous_date", _WHICH_ORDER)
KNOWN_DATES = Quantity(read_known_dates, _date_orders, DATES.noun, DATES.code, DATES.ambiguity_code, _WHICH_ORDER)
