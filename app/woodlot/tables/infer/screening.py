"""Columns that a forest should not learn from, and things about the data that its user should know."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats
from woodlot.tables.cells import Cell, is_missing_number, quote, quote_some
from woodlot.tables.column import Column
from woodlot.tables.dates import cell_type
from woodlot.tables.infer.features import NEARLY_ALL, Feature, FeatureReader, count_distinct, is_whole, likely_type
from woodlot.tables.numbers import is_code, parse_number
from woodlot.tables.spec import ColumnType, Label
from woodlot.tables.table import UNNAMED, Table

EMPTY = "empty: it has no values"
ROW_NUMBER = "row number: it only counts the rows"
IDENTIFIER = "identifier: nearly every row has its own value"

_IF_A_GAP = "If it marks a gap, list it in missing_values."
_FEWEST_ROWS_TO_JUDGE = 20
_NINES = {10.0**digits - 1 for digits in range(2, 13)}
_FEWEST_QUANTITIES = 12  # fewer make a good category
_ROWS_PER_GOOD_LEVEL = 25
_MOST_NAMES_JUDGED = 50
_MOST_LEVELS_COMPARED = 10_000

# Names of columns that label rows, from the surest sign to the weakest. R and Excel give a saved index a default name.
_ROW_NAME = re.compile(
    rf"(?P<index>{UNNAMED}0(\.\d+)*|__index_level_\d+__|\.\.\.1|row\.?names?)"
    r"|(?P<id>(.*[\W_])?(id|uid|uuid|guid)|id[\W_].*|(row|record|case|user|customer|patient|subject)id"
    r"|(?-i:.*[a-z]I[dD]))"
    r"|(?P<key>index|idx|level_0|key|pk|row[\W_]?(no\.?|nr|num|number|index)?|(record|obs|observation|case|sample"
    r"|serial|order|invoice|ticket|account|customer|patient|subject)[\W_]?(no\.?|nr|num|number|#))"
    r"|(?P<counter>#|n|i|rn|seq|seqno|subject|patient|participant|num|number|nr\.?|no\.?|s[lr]?\W{0,2}no?\.?|record"
    r"|obs|observation|case|sample|serial|line)|(?P<default>(?-i:X1?|V1|Column1))",
    re.IGNORECASE,
)
# Signs that a short text is a date or a number, in Arrow's regular expressions. 555-0199, V45.8 and 1.2.3 are codes.
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DAY = rf"\b(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{{4}}|\d{{8}}T\d+|\d\d?.{_MONTH}|{_MONTH}.\d+)(\b|T)"
_UNIT = r"( ?([\p{Ll}\p{Lo}]+\.?|[KMBW]\b|[KMGT]B\b|[°'\x22\x{2032}\x{2033}/%‰+±()*])| \p{Lu}\p{Ll}{0,2}\b)"
_AMOUNT = r"(^|[^\pL\d.])\d+\.\d+([^.\d]|$)|\d,\d{3}\b|(\p{Sc}|\bR[sMp]\.?) ?\d|\d( - |\[)\d|\b\d\d?:[0-5]\d\b|^PT\d"
_QUANTITY_SIGNS = {
    "date": rf"{_DAY}|\d年|^\d{{4}}-?W\d|^Q\d.\d{{4}}$",
    "number": rf"{_AMOUNT}|^[<>≤≥~≈=' -]{{0,3}}\p{{Nd}}+({_UNIT}{{1,3}} ?\d*){{0,4}}$",
}
_DIGIT = re.compile(r"\d")
TIME_NAME = re.compile(r"(t|time|trend|period|age|day|week|month|quarter|year)([\W_].*)?", re.IGNORECASE)


def check_header(table: Table, target: str | None) -> None:
    """Refuse a file whose first line is data: most names are like the cells below them, and the target's is."""
    if table.options.header_row is not None or not (table.delimiter or table.lines):
        return
    is_data = {}
    for name in sorted(table.columns, key=lambda name: name != target)[:_MOST_NAMES_JUDGED]:
        cells = Column(table, name).sample().present()
        is_data[name] = cell_type(name) != "category" or name in cells
        if not is_data[name] and (name == target or (cells and cell_type(cells[0]) != "category")):
            return
    # Years, wavelengths and pandas' 0, 1, 2 do name columns.
    steps = np.diff([number for name in table.columns if (number := parse_number(name, ".")) is not None])
    are_in_order = len(steps) and ((steps == 1).all() or (len(steps) > 3 and abs(np.sign(steps).sum()) == len(steps)))
    if sum(is_data.values()) > len(is_data) / 2 and not are_in_order:
        advice = "If so, set header_row=0, which names the columns column_1 and so on. If not, set header_row=1."
        detail = f"The first line looks like data, not names: {quote_some(table.columns)}. {advice}"
        raise InvalidInputError("missing_header", detail)


def _check_not_quantities(column: Column, feature: Feature | None) -> Feature | None:
    """Refuse numbers or dates with something around them. With many rows for each they can serve as a category."""
    cells: Sequence[Cell] = feature.spec.levels if feature else column.sample().present()
    words = [cell for cell in cells[:: len(cells) // 300 + 1] if isinstance(cell, str) and not is_code(cell)]
    may_be = len(words) >= _FEWEST_QUANTITIES and _name_kind(column.name) not in ("index", "id")
    # Every sign has a digit, and Arrow takes 10 ms to compile a pattern.
    may_be = may_be and sum(map(bool, map(_DIGIT.search, words))) >= 0.8 * len(words)
    for noun, pattern in _QUANTITY_SIGNS.items() if may_be else ():
        found = [w for w in pc.filter(words, pc.match_substring_regex(words, pattern)).to_pylist() if len(w) < 50]
        if len(found) >= 0.8 * len(words) and (unread := {each for each in found if cell_type(each) == "category"}):
            advice = f"Write plain {noun}s, list the column in ignore, or make it a category with column_types."
            problem = f"which looks like a {noun} but can't be read as one. {advice}"
            error = column.refuse(column.map(unread.__contains__), f"invalid_{noun}", problem)
            if not feature or len(column) < _ROWS_PER_GOOD_LEVEL * len(cells):
                raise error
            return feature._replace(warnings=(error.detail,))
    return feature


def screen(
    reader: FeatureReader, name: str, known: Feature | None, forced: ColumnType | None, is_wanted: bool, is_alone: bool
) -> Feature | str:
    """The column as a feature, or the reason to leave it out. `known` is given if it has been read already."""
    if fault := reader.table.unusable.get(name):
        if name not in reader.table.partly_unusable:
            return f"unsupported: it holds {fault}"
        raise InvalidInputError("invalid_value", f"Column {quote(name)} holds {fault}. Correct it, or ignore it.")
    if known is None:
        column = reader.column(name)
        known = None if not is_wanted and _is_free_text(column) else reader.read(column, forced)
        known = known if forced else _check_not_quantities(column, known)
    return (_reason_to_ignore(reader.table, known, is_wanted, is_alone) or known) if known else IDENTIFIER


def _is_free_text(column: Column) -> bool:
    """Spot a long column of names or ids before the work of listing its levels."""
    sample = column.sample()
    if sample is column or sample.kind != "text" or likely_type(sample)[0] != "category":
        return False
    return all(len(pc.unique(part.spelled_out().values)) >= NEARLY_ALL * len(part) for part in (sample, column))


def _reason_to_ignore(table: Table, feature: Feature, is_wanted: bool, is_alone: bool) -> str | None:
    """Numbers are left out only if their name says so too: timestamps and doses can be distinct and in order."""
    spec, values = feature.spec, feature.values
    if spec.extent and not spec.extent[0].is_integer():
        return None  # only levels and whole numbers can label rows
    n_present, n_levels, named = len(values) - spec.n_missing, len(spec.levels), _name_kind(spec.name)
    if not n_present or (n_levels == 1 and is_missing_number(spec.levels[0])):
        return EMPTY
    is_sure, is_long = named in ("index", "id"), n_present >= _FEWEST_ROWS_TO_JUDGE
    if not is_wanted and ((is_sure and n_levels == len(values)) or (is_long and n_levels >= NEARLY_ALL * n_present)):
        return IDENTIFIER
    if is_wanted or not named or spec.type != "number" or (is_alone and not is_sure) or not is_whole(values):
        return None
    if named == "counter" or (named == "default" and spec.name == table.names[0]):
        return ROW_NUMBER if _counts_rows(np.sort(values)) else None
    if named == "index" or (named != "default" and _counts_rows(values)):
        return ROW_NUMBER
    n_needed = NEARLY_ALL * n_present if named == "id" else len(values) if named == "key" and is_long else np.inf
    return IDENTIFIER if count_distinct(values) >= n_needed else None


def _name_kind(name: str) -> str | None:
    return match.lastgroup if (match := _ROW_NAME.fullmatch(name)) else None


def _counts_rows(values: Floats) -> bool:
    """Whether the values run up from 0 or 1, with a few skipped at most."""
    if not (0 <= values[0] <= 1 + 0.1 * len(values) and values[-1] <= len(values) / NEARLY_ALL):
        return False
    return bool((values[1:] > values[:-1]).all()) and is_whole(values)


@np.errstate(over="ignore")  # a distance that no float holds is far
def gap_code(table: Table, feature: Feature) -> float | None:
    """A whole number that repeats far from all others, and is either negative or all nines, as -200 and 9999 are."""
    if table.options.missing_values is not None or not (feature.spec.plausible and feature.spec.extent):
        return None
    (low, high), values = feature.spec.extent, feature.values
    for code in [low] * (low < 0 and low.is_integer()) + [high] * (high in _NINES):
        has_code = values == code
        if np.count_nonzero(has_code) > 1 and len(others := np.unique(values[~(has_code | np.isnan(values))])) > 2:
            # Below values that are never negative, a smaller distance tells.
            usual = 5 * np.median(np.diff(others)) if code < 0 <= others[0] else np.inf
            if np.abs(others - code).min() > max(8, min(usual, others[-1] - others[0])):
                return code
    return None


def feature_warnings(table: Table, feature: Feature, is_alone: bool) -> list[str]:
    spec, levels, warnings = feature.spec, feature.spec.levels, list(feature.warnings)
    if spec.extent and not (spec.extent[0].is_integer() or spec.extent[1].is_integer()):
        return warnings  # what follows is about whole numbers and levels
    name = quote(spec.name)
    may_count = spec.type == "number" and not is_alone and len(feature.values) >= _FEWEST_ROWS_TO_JUDGE
    if may_count and _counts_rows(feature.values) and not TIME_NAME.fullmatch(spec.name):
        warnings.append(f"Column {name} counts up with the rows. If it is only a row number, list it in ignore.")
    if code := gap_code(table, feature):
        warnings.append(f"{quote(code)} in column {name} is far from the other values. {_IF_A_GAP}")
    if "NA" in levels and table.options.missing_values is None:
        warnings.append(f"'NA' in column {name} is read as a value. {_IF_A_GAP}")
    if levels and (alike := _look_alikes(levels)):
        advice = "If they mean the same, spell them the same."
        warnings.append(f"Column {name} has values that look alike but are kept apart: {quote_some(alike)}. {advice}")
    return warnings


def _look_alikes(levels: Sequence[Label]) -> list[str]:
    """Words that differ only in case, width, spacing or a full stop."""
    spellings = defaultdict(list)
    for level in levels[:_MOST_LEVELS_COMPARED]:
        if isinstance(level, str):
            spellings[" ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")].append(level)
    return [level for word, alike in spellings.items() if len(alike) > 1 and len(word) > 1 for level in alike]
