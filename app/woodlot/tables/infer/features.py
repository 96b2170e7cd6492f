"""Deciding, from a whole column, whether it holds numbers, dates or categories."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from woodlot.forest.arrays import Floats, Floats2
from woodlot.tables.blocks import InBlock, in_runs, may_hold
from woodlot.tables.cells import LARGEST_EXACT_INTEGER, date_text, quote, quote_some
from woodlot.tables.column import Column, NamedColumns, in_parallel, kind_of, named_column, stack_columns
from woodlot.tables.dates import CENTURY, NO_ORDER, cell_type, epoch_format, has_short_year
from woodlot.tables.infer.quantities import DATES, NUMBERS, Reading, has_padding, read_blocks, read_plain_numbers
from woodlot.tables.labels import are_abbreviations, find_levels
from woodlot.tables.numbers import MARKS, MINUTES, is_code, sign_of, unit_of
from woodlot.tables.scans import summarise
from woodlot.tables.spec import ColumnType, DecimalMark, FeatureSpec
from woodlot.tables.table import Table
from woodlot.tables.values import as_arrow

NEARLY_ALL = 0.9
_MOST_COLUMNS_CONSULTED = 40  # enough to learn how a table writes its numbers
_SEASON = re.compile(r"\d{4}[-/]\d\d")  # 2011-12 could be a month, but 2012-13 shows that it is not
_GAPS_TO_PANDAS = frozenset({"NA", "None", "null"})
_FEW_VALUES = 10  # so few make a good category
_HOW_READ = {
    "%": "holds percentages. They are read as fractions: 12% is 0.12.",
    MINUTES: "is read in seconds, with 25:30 as minutes and seconds. For hours, write 25:30:00.",
    ",": "has commas, which are read as thousands separators. If not, set decimal.",
}
_OR_A_CATEGORY = ", or make the column a category with column_types"


class Feature(NamedTuple):
    spec: FeatureSpec
    values: Floats  # (n_rows,) encoded
    warnings: tuple[str, ...] = ()


class FeatureReader:
    """Types the columns of one table, with what they tell together about its decimal mark and its gaps."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._missing = frozenset(table.options.missing_values or ())
        self._mark = table.options.decimal or self._expected_mark()
        self._writes_gaps_as_na: bool | None = None
        self._blocks: list[NamedColumns] = []
        self._in_blocks: dict[str, Feature] = {}

    def column(self, name: str) -> Column:
        return Column(self.table, name, self._missing)

    def read(self, column: Column, forced: ColumnType | None = None) -> Feature:
        likely, unit = (forced, None) if forced in ("category", "datetime") else likely_type(column)
        column_type = forced or likely
        if column_type == "category":
            return self.category(column)
        column, options, is_number = column.without_unit(unit), self.table.options, column_type == "number"
        quantity, given = (NUMBERS, options.decimal) if is_number else (DATES, options.date_format)
        readings = quantity.best_readings(column, self._mark if is_number else given or _epoch_format(column), given)
        notation, reading = next(iter(readings.items()))
        if reading.unread.any():
            if forced or unit:
                advice = f". The other cells are in {unit}: convert it{_OR_A_CATEGORY}" if unit else ""
                raise quantity.unreadable(column, reading.unread, advice)
            return self._with_words(column, reading, is_number)
        if is_number and not (forced or unit) and _holds_codes(column, reading):
            return self.category(column)
        values = quantity.settle(column, list(readings.values()))
        learned = notation if len(readings) == 1 else None
        if not is_number:
            values, warnings = (values, ()) if reading.plain else _settle_century(column, values)
            return _feature(column, "datetime", values, warnings, date_format=learned or None)
        # A point is remembered only where a later file could make one doubt it.
        decimal = learned if notation == "," or given or self.table.delimiter == ";" else None
        sign, warnings = (None, ()) if reading.plain else _read_sign(column, unit, notation)
        points = notation == "," and column.holds(".")
        written = {"decimal": decimal, "thousands_points": points, "unit": unit, "sign": sign}
        return _feature(column, "number", values, warnings, **written)

    def read_many(self, names: Iterable[str]) -> dict[str, Feature]:
        """What `read` gives, but quickly, for those of the columns that are plain numbers too small to be codes."""
        self._blocks = blocks = read_blocks(self.table, names, self._missing) if self._mark == "." else []
        summaries = in_parallel(summarise, [numbers for _, numbers in blocks], blocks[0][1].size if blocks else 0)
        self._in_blocks = {
            name: Feature(_spec(name, "number", summary), values)
            for (block, numbers), own in zip(blocks, summaries, strict=True)
            for name, values, summary in zip(block, numbers, own.tolist(), strict=True)
            if max(-summary[1], summary[2]) < LARGEST_EXACT_INTEGER
        }
        return self._in_blocks

    def stack(self, features: Sequence[Feature]) -> Floats2:
        """(n_rows, n_features) from features that this has read."""
        others = (each for each in features if each.spec.name not in self._in_blocks)
        blocks = self._blocks + [named_column(each.spec.name, each.values) for each in others]
        return stack_columns([each.spec.name for each in features], blocks, self.table.n_rows)

    def category(self, column: Column, *warnings: str, keep_text: bool = False) -> Feature:
        levels, values = find_levels(column, keep_text=keep_text)
        if "NA" in levels and not are_abbreviations(levels):
            if self._writes_gaps_as_na is None:
                readings = (NUMBERS.read_whole(each, self._mark or ".") for each in self._holding("NA", sample=False))
                self._writes_gaps_as_na = any(reading and np.isfinite(reading.values).any() for reading in readings)
            levels, values = find_levels(column, keep_text, na_is_gap=self._writes_gaps_as_na)
        spelled_gaps = [] if np.isnan(values).any() else sorted(_GAPS_TO_PANDAS.intersection(levels))
        return _feature(column, "category", values, warnings, levels=levels, gap_level=next(iter(spelled_gaps), None))

    def _holding(self, text: str, *, sample: bool) -> itertools.islice[Column]:
        loose = ((name, cells) for name, cells in self.table.cells.items() if not isinstance(cells, InBlock))
        worded = {name: values for name, values in loose if kind_of(values) != "number"}
        runs = in_runs(list(worded), self.table.n_rows)
        names = (name for run in runs if may_hold([worded[name] for name in run], text) for name in run)
        columns = map(self.column, names if runs else worded)
        parts = (column.sample() if sample else column for column in columns)
        return itertools.islice((part for part in parts if part.holds(text)), _MOST_COLUMNS_CONSULTED)

    def _expected_mark(self) -> DecimalMark | None:
        """The mark to presume in a column that can be read with either. None where neither is safe."""
        delimiter, comma = self.table.delimiter, self._is_proven(",")
        if not comma:
            return "." if delimiter != ";" or self._is_proven(".") else None
        return None if delimiter in (",", None) or self._is_proven(".") else ","

    def _is_proven(self, mark: str) -> bool:
        samples = self._holding(mark, sample=True)
        return any([each for each in MARKS if NUMBERS.read_whole(part, each)] == [mark] for part in samples)

    def _with_words(self, column: Column, reading: Reading, is_number: bool) -> Feature:
        """A category, unless the cells that could not be read look like strays among numbers or dates."""
        words, n_values = column.cells_of(reading.unread), count_distinct(reading.values)
        n_unread, n_read = np.count_nonzero(reading.unread), np.count_nonzero(~np.isnan(reading.values))
        mark_gaps = len(words) < min(n_values, 4) and (n_read >= n_unread or n_values > _FEW_VALUES)
        are_strays = n_read >= (4 if is_number else 0.3) * n_unread or mark_gaps  # codes seldom look like dates
        if not are_strays or (not is_number and all(_SEASON.fullmatch(str(word)) for word in words)):
            return self.category(column)
        # A few whole numbers and a regular word make one scale, as in 0, 1, 2, 3+.
        is_regular = n_unread >= max(3, 0.05 * len(column))
        if not (is_number and is_regular and is_whole(reading.values) and n_values <= _FEW_VALUES):
            raise (NUMBERS if is_number else DATES).unreadable(column, reading.unread, _OR_A_CATEGORY)
        name, advice = quote(column.name), "If that marks a gap, list it in missing_values."
        return self.category(column, f"Column {name} is a category: it has {quote_some(words)} among numbers. {advice}")


def likely_type(column: Column) -> tuple[ColumnType, str | None]:
    """What a sample of the cells suggests, and the unit that follows them if they are measurements."""
    if column.kind in ("number", "datetime"):
        return column.kind, None
    sample, date_format = column.sample(), column.table.options.date_format or NO_ORDER
    if "%" not in date_format and (plain := read_plain_numbers(sample, ".")) is not None and np.isfinite(plain).any():
        return "number", None
    cells = sample.present() or column.present()
    types = {cell: cell_type(cell, date_format) for cell in cells}
    counts, words = Counter(types.values()), [cell for cell in cells if types[cell] == "category"]
    for unit, _ in Counter(filter(None, map(unit_of, words))).most_common(1):
        n_alike = sum(unit_of(cell) == unit for cell in cells)  # 3:14 beside 58:30 is no word, but in minutes too
        if n_alike >= max(_FEW_VALUES, 0.5 * len(words)):
            return "number", unit
    if counts["datetime"] > counts["number"]:
        return "datetime", None
    return "number" if counts["number"] or not cells else "category", None


def is_whole(values: Floats) -> bool:
    return not any((part > np.floor(part)).any() for part in (values[:64], values[64:]))


def count_distinct(values: Floats) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def _feature(column: Column, kind: ColumnType, values: Floats, warnings: tuple[str, ...], **learned: Any) -> Feature:
    (summary,) = summarise(np.ascontiguousarray(values).reshape(1, -1)).tolist()
    return Feature(_spec(column.name, kind, summary, **learned), values, warnings)


def _spec(name: str, kind: ColumnType, summary: list[float], **learned: Any) -> FeatureSpec:
    n_missing, low, high, lower, upper = summary
    extent = (low, high) if kind != "category" and low <= high else None
    plausible = (lower, upper) if kind == "number" and low < high else None
    if plausible and learned.get("sign") == "%" and high <= 1:
        plausible = (lower, min(upper, 1))  # so that 2.5, sent for 2.5%, is noticed
    return FeatureSpec(name=name, type=kind, n_missing=int(n_missing), extent=extent, plausible=plausible, **learned)


def _epoch_format(column: Column) -> str:
    """One unit for a whole column of counts since 1970, in which those near 1970 are small."""
    counts = read_plain_numbers(column, ".")
    return NO_ORDER if counts is None else epoch_format(np.fmax.reduce(np.abs(counts), initial=0))


def _read_sign(column: Column, unit: str | None, mark: str) -> tuple[str | None, tuple[str, ...]]:
    """The one sign that the numbers have, and a warning if they could be meant otherwise."""
    signs = [sign for sign, _ in Counter(map(sign_of, column.present())).most_common() if sign]
    if len(signs) > 1:
        problem = f"but other cells are in {signs[0]}. Use one unit, and h:mm:ss for times{_OR_A_CATEGORY}."
        raise column.refuse(column.map(lambda cell: sign_of(cell) == signs[1]), "invalid_number", problem)
    sign, table = signs[0] if signs else None, column.table
    unsure = mark == "." and table.delimiter != "," and not (table.options.decimal or sign)
    doubt = "," if unsure and column.holds(",") and NUMBERS.read_whole(column, ",") else unit or sign
    return sign, (f"Column {quote(column.name)} {_HOW_READ[doubt]}",) if doubt in _HOW_READ else ()


def _settle_century(column: Column, seconds: Floats) -> tuple[Floats, tuple[str, ...]]:
    """Years of two digits are 1950 to 2049. Where they run from 49 into 50, the century turns at their widest gap."""
    years = 1970 + 100 * seconds / CENTURY
    if not ((years > 2040).any() and (years < 1960).any()) or not (short := column.map(has_short_year)).any():
        return seconds, ()
    ordered = np.unique(seconds[~np.isnan(seconds)])
    last = ordered[np.diff(ordered, append=ordered[0] + CENTURY).argmax()]
    warning = f"Two-digit years in {quote(column.name)} are read up to {date_text(last)[:4]}. If not, use four digits."
    return np.where(short & (seconds > last), seconds - CENTURY, seconds), (warning,)


def _holds_codes(column: Column, reading: Reading) -> bool:
    """Whether the digits name things: zero-padded, or too long to be held exactly."""
    values = reading.values
    if column.kind == "number" and pa.types.is_floating(as_arrow(column.values).type):
        return False
    largest, whole = np.fmax.reduce(np.abs(values), initial=0), is_whole(values)
    if whole and largest >= LARGEST_EXACT_INTEGER:
        # Nanoseconds since 1970 are that long too, but they seldom repeat and stay apart when rounded.
        if largest < 1 << 63 and count_distinct(values) >= max(NEARLY_ALL * len(values), 20):
            return False
    elif column.kind == "number" or (whole and reading.plain and not has_padding(column, values)):
        return False
    cells = (column if whole else column.sample()).present()
    # A padded measurement has a fixed number of decimals, and a code such as 038.1 or 038.10 has not.
    return any(map(is_code, cells)) and (whole or len({len(str(cell).partition(".")[2]) for cell in cells}) > 1)
