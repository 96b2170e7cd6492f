"""Numbers and dates in new rows, held to the way in which training's were written."""

import numpy as np

from woodlot.forest.arrays import Floats
from woodlot.tables.column import Column
from woodlot.tables.dates import CENTURY, EPOCH_UNITS, NO_ORDER, has_short_year
from woodlot.tables.infer.quantities import DATES, NUMBERS
from woodlot.tables.numbers import EITHER_MARK, sign_of
from woodlot.tables.spec import FeatureSpec
from woodlot.tables.table import Table


def read_quantity(column: Column, feature: FeatureSpec) -> Floats:
    """A spec of format 1 has no extent, and knows too little to doubt a cell."""
    given = column.table.options.date_format
    if feature.type == "datetime":
        seconds, plain = DATES.read_as_trained(column, given or feature.date_format or NO_ORDER)
        if feature.extent and (not plain or feature.date_format in EPOCH_UNITS):
            return _check_instants(column, seconds, feature, *feature.extent)
        return seconds
    column = column.without_unit(feature.unit)
    values, plain = NUMBERS.read_as_trained(column, _presumed_mark(column.table, feature))
    if feature.extent and not plain:
        _check_signs(column, values, feature, *feature.extent)
    return values


def _presumed_mark(table: Table, feature: FeatureSpec) -> str | None:
    """The decimal mark for a cell such as 1,200. None where training and the kind of file suggest different ones."""
    if table.options.decimal:
        return table.options.decimal
    if feature.decimal is None:
        return None if table.delimiter == ";" else "."
    if feature.decimal == "." or table.delimiter not in (",", None):
        return feature.decimal
    return EITHER_MARK if not feature.thousands_points else None if table.delimiter else ","


@np.errstate(over="ignore")  # infinity compares as the huge product would
def _check_signs(column: Column, values: Floats, feature: FeatureSpec, low: float, high: float) -> None:
    """Where training had plain numbers, any sign will do, but % only if they were fractions."""
    if trained := feature.sign or feature.unit:
        allowed = (None, trained, "h:mm:ss" if trained == "h:mm" else None)
        doubtful = column.map(lambda cell: sign_of(cell) not in allowed)
    else:
        fits_as_written = (values != 0) & (low <= 100 * values) & (100 * values <= high)
        doubtful = column.map(lambda cell: sign_of(cell) == "%") & (fits_as_written | (max(-low, high) > 1))
    if doubtful.any():
        written = f"in {feature.unit or trained}" if trained else f"plain numbers from {low:g} to {high:g}"
        raise column.refuse(doubtful, "invalid_number", f"but training's cells were {written}. Write it as they were.")


@np.errstate(over="ignore")
def _check_instants(column: Column, seconds: Floats, feature: FeatureSpec, low: float, high: float) -> Floats:
    """A year of two digits is in the century nearest to training. The unit of a count must be beyond doubt."""

    def distance(instants: Floats) -> Floats:
        return np.maximum(np.maximum(low - instants, instants - high), 0)

    if (earlier := distance(seconds - CENTURY) < distance(seconds)).any():
        seconds = np.where(earlier & column.map(has_short_year), seconds - CENTURY, seconds)
    if column.table.options.date_format:
        return seconds
    counts = NUMBERS.read(column, ".").values
    doubtful = np.fmin(distance(seconds / 1e3), distance(seconds * 1e3)) < distance(seconds)
    # Where training spans 1970 two units can fit, because small counts of milliseconds have the size of seconds.
    if feature.date_format not in EPOCH_UNITS:
        doubtful |= (counts == seconds) & (distance(seconds / 1e3) == 0)
    elif np.fmax.reduce(distance(seconds * 1e3)) == 0:
        doubtful |= seconds != 0
    if (doubtful := doubtful & (np.abs(counts) >= 1e8)).any():  # 20241231 is no count
        problem = "whose unit is in doubt. Set date_format to unix or unix_ms, or write dates as 2024-12-31."
        raise column.refuse(doubtful, "ambiguous_date", problem)
    return seconds
