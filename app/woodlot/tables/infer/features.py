"""Deciding, from a whole column, whether it holds numbers, dates or categories."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.forest.arrays import Floats
from woodlot.tables.cells import LARGEST_EXACT_INTEGER, is_missing_number, parse_boolean, quote, quote_some
from woodlot.tables.column import Column
from woodlot.tables.encode.levels import are_abbreviations, find_levels
from woodlot.tables.infer.dates import NO_ORDER
from woodlot.tables.infer.numbers import MARKS, is_code
from woodlot.tables.infer.quantities import (
    DATES,
    KNOWN_DATES,
    NUMBERS,
    Quantity,
    Reading,
    check_finite,
    might_hold_quantities,
    read_plain_dates,
    read_plain_numbers,
)
from woodlot.tables.infer.units import check_signs, find_unit, without_unit
from woodlot.tables.spec import ColumnType, DecimalMark, FeatureSpec
from woodlot.tables.table import Table, as_arrow

NEARLY_ALL = 0.9
_WITNESS_COLUMNS = 40  # enough to learn a table's decimal mark
_SEASON = re.compile(r"\d{4}[-/]\d\d")  # 2011-12 could be a month, but 2012-13 shows that it is not
_FEW_CODES = 10
_OR_A_CATEGORY = ", or make the column a category with column_types"


@dataclass(frozen=True)
class Feature:
    spec: FeatureSpec
    values: Floats  # (n_rows,) encoded
    warnings: tuple[str, ...] = ()


class FeatureReader:
    """Types the columns of one table, with what they tell together about its decimal mark."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._missing = frozenset(table.options.missing_values or ())
        self._mark = table.options.decimal or self._expected_mark()
        self._has_na_among_numbers: bool | None = None

    def column(self, name: str) -> Column:
        return Column(self._table, name, self._missing)

    def read(self, column: Column, forced: ColumnType | None = None) -> Feature:
        if forced == "category":
            return self.category(column)
        if forced == "datetime" or (column.kind == "datetime" and not forced):
            return self._date(column, KNOWN_DATES) or self._refuse(column, KNOWN_DATES)
        if forced == "number":
            return self._number(column) or self._measure(column) or self._refuse(column, NUMBERS)
        if "%" in (self._table.options.date_format or "") and (dates := self._date(column, DATES)):
            return dates  # a pattern can claim digits too
        if plain := self._plain_readings(column):
            return self._from_readings(column, plain, may_be_codes=True)
        if _is_boolean(column) or not might_hold_quantities(column):
            return self._measure(column) or self.category(column)
        return self._number(column, may_be_codes=True) or self._date(column, DATES) or self._words(column)

    def category(self, column: Column, *warnings: str, keep_text: bool = False) -> Feature:
        levels, values = find_levels(column, keep_text=keep_text)
        if "NA" in levels and not are_abbreviations(levels) and self._writes_gaps_as_na():
            levels, values = find_levels(column, keep_text=keep_text, na_is_missing=True)
        return _feature(column, "category", values, warnings, levels=levels)

    def _writes_gaps_as_na(self) -> bool:
        if self._has_na_among_numbers is None:
            columns = (column for column in map(self.column, self._table.columns) if column.holds("NA"))
            self._has_na_among_numbers = any(
                np.isfinite(reading.values).any()
                for column in itertools.islice(columns, _WITNESS_COLUMNS)
                for reading in NUMBERS.complete_readings(column, [self._mark or "."]).values()
            )
        return self._has_na_among_numbers

    def _expected_mark(self) -> DecimalMark | None:
        """The mark to presume in a column that can be read with either. None where neither is safe."""
        delimiter = self._table.delimiter
        comma = self._is_proven(",")
        if not comma and delimiter != ";":
            return "."
        if comma == self._is_proven("."):
            return None
        return "." if not comma else None if delimiter in (",", None) else ","

    def _is_proven(self, mark: str) -> bool:
        samples = (column.sample() for column in map(self.column, self._table.columns) if column.kind != "number")
        witnesses = itertools.islice((sample for sample in samples if sample.holds(mark)), _WITNESS_COLUMNS)
        return any(list(NUMBERS.complete_readings(sample, MARKS)) == [mark] for sample in witnesses)

    def _notations(self, column: Column, quantity: Quantity) -> Iterable[str]:
        options = self._table.options
        given = options.decimal if quantity is NUMBERS else options.date_format
        return [given] if given else quantity.notations(column)

    def _plain_readings(self, column: Column) -> dict[str, Reading]:
        """The quick and common case."""
        if column.kind == "number":
            return {self._mark or ".": NUMBERS.read(column, ".")}
        if self._mark is None or column.missing or (values := read_plain_numbers(column, self._mark)) is None:
            return {}
        return {self._mark: Reading(values, plain=True)}

    def _number(self, column: Column, *, may_be_codes: bool = False) -> Feature | None:
        expected = NUMBERS.complete_readings(column, [self._mark]) if self._mark else {}
        others = [mark for mark in self._notations(column, NUMBERS) if mark != self._mark]
        readings = expected or NUMBERS.complete_readings(column, others)
        return self._from_readings(column, readings, may_be_codes=may_be_codes) if readings else None

    def _measure(self, column: Column) -> Feature | None:
        """Numbers that are all followed by one unit."""
        if (unit := find_unit(column)) is None:
            return None
        bare = without_unit(column, unit)
        number = self._number(bare) or self._refuse(bare, NUMBERS)
        return replace(number, spec=number.spec.model_copy(update={"unit": unit}))

    def _from_readings(self, column: Column, readings: dict[str, Reading], *, may_be_codes: bool) -> Feature:
        mark, reading = next(iter(readings.items()))
        if may_be_codes and _holds_codes(column, reading):
            return self.category(column)
        NUMBERS.check_agreement(column, readings.values())
        # A point is remembered only where a later file could make one doubt it.
        notable = len(readings) == 1 and (mark == "," or self._table.delimiter == ";" or self._table.options.decimal)
        return _feature(
            column,
            "number",
            check_finite(column, reading.values),
            () if reading.plain else check_signs(column, mark),
            decimal=cast(DecimalMark, mark) if notable else None,
            thousands_points=mark == "," and not reading.plain and column.holds("."),
        )

    def _date(self, column: Column, quantity: Quantity) -> Feature | None:
        given = self._table.options.date_format
        plain = read_plain_dates(column, given or NO_ORDER)
        readings = {NO_ORDER: plain} if plain else quantity.complete_readings(column, self._notations(column, quantity))
        if not readings:
            return None
        quantity.check_agreement(column, readings.values())
        date_format, reading = next(iter(readings.items()))
        learned = date_format if len(readings) == 1 else NO_ORDER
        warnings = () if reading.plain else _century_warnings(column, reading.values)
        return _feature(column, "datetime", reading.values, warnings, date_format=given or learned or None)

    def _best_reading(self, column: Column, quantity: Quantity) -> Reading:
        readings = (quantity.read(column, notation) for notation in self._notations(column, quantity))
        return min(readings, key=lambda reading: 0 if reading.unread is None else reading.unread.sum())

    def _refuse(self, column: Column, quantity: Quantity) -> Feature:
        unread = self._best_reading(column, quantity).unread
        assert unread is not None
        raise quantity.unreadable(column, unread)

    def _words(self, column: Column) -> Feature:
        """A category, unless it is a column of numbers or dates that a few stray cells spoil."""
        for quantity in (NUMBERS, DATES):
            reading = self._best_reading(column, quantity)
            if reading.unread is None or not _is_spoiled(column, reading, quantity):
                continue
            words = column.distinct().cells_of(reading.unread)
            if quantity is DATES and all(_SEASON.fullmatch(str(word)) for word in words):
                continue
            if quantity is DATES or not _is_coded(reading):
                raise quantity.unreadable(column, reading.unread, _OR_A_CATEGORY)
            return self.category(
                column,
                f"Column {quote(column.name)} is read as a category, because it has {quote_some(words)} among "
                "its numbers. If that marks a gap, list it in missing_values.",
            )
        return self.category(column)


def is_whole(values: Floats) -> bool:
    return not any((part > np.floor(part)).any() for part in (values[:64], values[64:]))


def count_distinct(values: Floats) -> int:
    ordered = np.sort(values[~np.isnan(values)])
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))


def _feature(
    column: Column, column_type: ColumnType, values: Floats, warnings: tuple[str, ...] = (), **learned: Any
) -> Feature:
    n_missing = int(np.count_nonzero(np.isnan(values)))
    return Feature(FeatureSpec(name=column.name, type=column_type, n_missing=n_missing, **learned), values, warnings)


def _century_warnings(column: Column, seconds: Floats) -> tuple[str, ...]:
    """Years of two digits that run from 49 into 50 are read a century apart."""
    years = 1970 + seconds / (365.25 * 86_400)
    if not ((years > 2040).any() and (years < 1960).any()):
        return ()
    if all(re.search(r"\d{4}", str(cell)) for cell in column.distinct().cells if not is_missing_number(cell)):
        return ()
    return (f"Two-digit years in column {quote(column.name)} are read as 1950 to 2049. If wrong, write four digits.",)


def _is_boolean(column: Column) -> bool:
    cells = [cell for cell in column.sample().distinct().cells if not is_missing_number(cell)]
    if not cells:  # the sample fell among gaps
        cells = [cell for cell in column.distinct().cells if not is_missing_number(cell)]
    return bool(cells) and all(parse_boolean(cell) is not None for cell in cells)


def _holds_codes(column: Column, reading: Reading) -> bool:
    """Whether the digits name things: zero-padded, or too long to be held exactly."""
    values = reading.values
    if (column.kind == "number" and pa.types.is_floating(as_arrow(column.values).type)) or not is_whole(values):
        return False
    largest = np.fmax.reduce(np.abs(values), initial=0)
    if largest >= LARGEST_EXACT_INTEGER:
        cells = column.distinct().cells
        # Nanoseconds since 1970 are that long too, but they seldom repeat and stay apart when rounded.
        are_instants = largest < 1 << 63 and count_distinct(values) >= max(NEARLY_ALL * len(values), 20)
        return not are_instants and any(map(is_code, cells))
    if column.kind == "text" and reading.plain:
        text = pc.ascii_ltrim_whitespace(column.values) if column.sample().holds(" ") else column.values
        padded = pc.starts_with(text, "0").fill_null(False).to_numpy()
        return bool((padded & (values >= 1)).any())
    return column.kind != "number" and any(map(is_code, column.distinct().cells))


def _is_spoiled(column: Column, reading: Reading, quantity: Quantity) -> bool:
    """Whether the cells that could not be read look like exceptions, rather than like the column's own kind."""
    assert reading.unread is not None
    n_unread = int(reading.unread.sum())
    n_read = int(np.count_nonzero(~np.isnan(reading.values)))
    n_words = len(column.distinct().cells_of(reading.unread))
    # Codes are often digits, but seldom look like dates.
    return n_read >= (4 if quantity is NUMBERS else 0.3) * n_unread or (
        n_words <= 3 and count_distinct(reading.values) > n_words
    )


def _is_coded(reading: Reading) -> bool:
    """Whether a few whole numbers and a regular word make one scale, as in 0, 1, 2, 3+."""
    assert reading.unread is not None
    regular = reading.unread.sum() >= max(3, 0.05 * len(reading.unread))
    return bool(regular) and is_whole(reading.values) and count_distinct(reading.values) <= _FEW_CODES
