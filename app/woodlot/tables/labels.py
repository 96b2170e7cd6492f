"""Categories and class labels: finding a column's levels, and matching new cells to them."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats
from woodlot.tables.cells import MISSING_AMONG_WORDS, Cell, is_missing_number, label_text, plain_number, quote_some
from woodlot.tables.column import Column
from woodlot.tables.numbers import EITHER_MARK, is_code, parse_number
from woodlot.tables.spec import Label

# A comma before three digits could separate thousands, so such a label stays text.
_BARE_NUMBER = re.compile(r"-?\d+(?:\.\d+|,(?!\d{3}$)\d+)?(?:[eE][-+]\d+)?", re.ASCII)
_ABBREVIATION = re.compile(r"[A-Z]{2,3}|APAC|EMEA|LATAM")
# Spreadsheets translate their booleans, and write them in capitals.
_TRUE = re.compile("(?i:true)|WAHR|VRAI|VERDADERO|VERO|WAAR|VERDADEIRO")
_FALSE = re.compile("(?i:false)|FALSCH|FAUX|FALSO|ONWAAR")


def find_levels(column: Column, keep_text: bool = False, na_is_gap: bool = False) -> tuple[tuple[Label, ...], Floats]:
    """The sorted levels, and each row's position among them (NaN for a gap).

    Levels are all booleans, all numbers or all text. With `keep_text`, a column of strings stays one.
    """
    (cells, codes), present = column.distinct(), column.present()
    if present and _all_typed(present):
        as_text = keep_text and all(isinstance(cell, str) for cell in present)
        labels = [None if is_missing_number(cell) else cell if as_text else typed(cell) for cell in cells]
    else:
        # A column with empty cells already has a way to say "missing", so its words mean something else.
        has_own_gaps = None in cells or column.table.options.missing_values is not None
        gaps = frozenset() if has_own_gaps else MISSING_AMONG_WORDS | ({"NA"} if na_is_gap else set())
        labels = [None if cell is None or cell in gaps else label_text(cell) for cell in cells]
    levels = tuple(sorted({label for label in labels if label is not None and label_text(label) not in column.missing}))
    positions: dict[Cell, float] = {level: position for position, level in enumerate(levels)}
    return levels, np.array([positions.get(label) for label in labels], np.float64)[codes]


def are_abbreviations(levels: Sequence[Label]) -> bool:
    """Whether NA would be at home among the levels, as it is beside EU and APAC."""
    return any(isinstance(level, str) and level != "NA" and _ABBREVIATION.fullmatch(level) for level in levels)


def typed(cell: Cell, default: Cell = None) -> Cell:
    """The boolean or number that a cell spells, if any."""
    if _TRUE.fullmatch(str(cell)) or _FALSE.fullmatch(str(cell)):
        return bool(_TRUE.fullmatch(str(cell)))
    if isinstance(cell, str) and not _BARE_NUMBER.fullmatch(cell):
        return default
    number = parse_number(cell, EITHER_MARK)
    return plain_number(number) if number is not None and math.isfinite(number) else default


def _all_typed(cells: Sequence[Cell]) -> bool:
    if all(isinstance(typed(cell), bool) for cell in cells):
        return True
    if any(is_code(cell) or type(typed(cell)) not in (int, float) for cell in cells):
        return False
    # 1 and 1.0 are one level, but 1.1 and 1.10 are two.
    fractions = [typed(cell) for cell in set(cells) if isinstance(cell, str) and isinstance(typed(cell), float)]
    return len(set(fractions)) == len(fractions)


class LevelIndex:
    """Finds a cell among a model's levels, whatever type the client's format gave it."""

    def __init__(self, levels: Sequence[Label], gap_level: Label | None = None) -> None:
        self._levels = levels
        self._is_text = any(isinstance(level, str) for level in levels)
        self._by_text = {label_text(level): position for position, level in enumerate(levels)}
        self._gap = levels.index(gap_level) if gap_level in levels else math.nan
        self._by_value: dict[Cell, int] | None = None

    def match(self, column: Column) -> tuple[Floats, Bools]:
        """Each row's level (NaN if it has none), and whether it is one that training never saw."""
        positions = column.map(lambda cell: -1 if (position := self.find(cell)) is None else position, np.float64)
        return np.where(unseen := positions < 0, np.nan, positions), unseen

    def find(self, cell: Cell) -> float | None:
        """The level's position; NaN for a gap; None for a level that training never saw."""
        if cell is None:
            return self._gap
        if (position := self._by_text.get(label_text(cell))) is not None:
            return position
        is_gap_word = cell in MISSING_AMONG_WORDS or (cell == "NA" and not are_abbreviations(self._levels))
        if is_gap_word or (not self._is_text and is_missing_number(cell)):
            return self._gap
        if is_code(cell) and not isinstance(cell, str):
            return None
        if self._is_text and isinstance(cell, str):  # 07 is not the code 7, but pandas writes 7 as 7.0 beside a gap
            return self._by_text.get(cell.removesuffix(".0")) if _BARE_NUMBER.fullmatch(cell) else None
        if self._by_value is None:
            values = [typed(level) for level in self._levels]
            counts = Counter(values)
            self._by_value = {value: position for position, value in enumerate(values) if counts[value] == 1}
        return None if (value := typed(cell)) is None else self._by_value.get(value)


def class_number(classes: Sequence[Label], label: Label, option: str) -> int:
    """The class that an option names. Query strings and JSON keys can only spell a label as text."""
    if (position := LevelIndex(classes).find(label_text(label))) is None or math.isnan(position):
        detail = f"{option} names {quote_some([label])}, which is not a class: {quote_some(classes, 20)}."
        raise InvalidInputError("invalid_option", detail)
    return int(position)
