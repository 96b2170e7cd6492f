"""Numbers with a sign of their unit: $5, 12%, 70 kg."""

import re

import numpy as np
import pyarrow.compute as pc

from woodlot.tables.cells import is_missing_number, quote
from woodlot.tables.column import Column
from woodlot.tables.infer.numbers import CURRENCY
from woodlot.tables.infer.quantities import NUMBERS

_FEWEST_MEASURES = 10  # fewer make a good category
# With no space before it, a capital is more likely the end of a code, as in 12B.
_MEASURE = re.compile(r"-?\d[\d.,]*(?: ([^\W\d][\w/]{0,9}|°[CF]?)|([a-zµ][a-z/²³]{0,5}|°[CF]?))")


def find_unit(column: Column) -> str | None:
    """The word that follows the number in every cell of a sample."""
    units = []
    for cell in column.sample().distinct().cells:
        if not is_missing_number(cell):
            if not isinstance(cell, str) or not (measure := _MEASURE.fullmatch(cell)):
                return None
            units.append(measure[1] or measure[2])
    return units[0] if len(units) >= _FEWEST_MEASURES and len(set(units)) == 1 else None


def without_unit(column: Column, unit: str | None) -> Column:
    if unit is None:
        return column
    column, pattern = column.spelled_out(), f"([0-9])[ \N{NO-BREAK SPACE}]?{unit} *$"
    if isinstance(column.values, list):
        return column.with_values([re.sub(pattern, r"\1", c) if isinstance(c, str) else c for c in column.values])
    return (
        column.with_values(pc.replace_substring_regex(column.values, pattern, r"\1"))
        if column.kind == "text"
        else column
    )


def check_signs(column: Column, mark: str) -> tuple[str, ...]:
    """Refuse numbers in different currencies, and say how signs that could be meant otherwise were read."""
    distinct, table = column.distinct(), column.table
    written = "\n".join(cell for cell in distinct.cells if isinstance(cell, str))
    signs = list(dict.fromkeys(CURRENCY.findall(written))) + ["%"] * ("%" in written)
    if len(signs) > 1:
        others = distinct.spread((isinstance(cell, str) and signs[1] in cell for cell in distinct.cells), np.bool_)
        raise column.refuse(
            others,
            "invalid_number",
            f"but other cells are in {signs[0]}. Convert them to one unit, or make the column a category with "
            "column_types.",
        )
    if signs == ["%"]:
        return (f"Column {quote(column.name)} holds percentages. They are read as fractions: 12% is 0.12.",)
    unsure = mark == "." and table.delimiter != "," and not table.options.decimal and not signs
    if unsure and "," in written and NUMBERS.complete_readings(column, [","]):
        return (f"The commas in column {quote(column.name)} are read as thousands separators. If not, set decimal.",)
    return ()
