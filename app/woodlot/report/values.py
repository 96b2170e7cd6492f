"""Encoded values as their table wrote them: 12.5% and 4:51:00, rather than 0.125 and 17460."""

import math
from collections.abc import Sequence
from dataclasses import replace

from woodlot.report.charts.axes import Axis, linear_axis
from woodlot.report.wording import number
from woodlot.tables.cells import date_text, label_text
from woodlot.tables.numbers import MINUTES
from woodlot.tables.spec import FeatureSpec

_EXACT_DIGITS = 15  # a float's last two digits are mostly noise, as in 42.349999999999994


def is_time(column: FeatureSpec | None) -> bool:
    """Whether the column holds times of day or durations, which are encoded as seconds."""
    return column is not None and (column.unit == MINUTES or column.sign in ("h:mm", "h:mm:ss"))


def spell_value(column: FeatureSpec, value: float) -> str:
    """In full, and so that it can be typed in again. Empty for a gap."""
    if math.isnan(value):
        return ""
    if column.type == "category":
        return label_text(column.levels[int(value)])
    if column.type == "datetime":
        return date_text(value)
    if is_time(column):
        return _clock(column, value)
    return f"{100 * value:.{_EXACT_DIGITS}g}%" if column.sign == "%" else f"{value:.{_EXACT_DIGITS}g}"


def spell_amount(column: FeatureSpec | None, value: float, error: float) -> str:
    """Rounded to suit its error, which would show with two digits."""
    digits = 4
    if value and 0 < error < math.inf:
        digits = min(_EXACT_DIGITS, max(1, math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2))
    if column and is_time(column):
        return _clock(column, round(value, 0 if error >= 10 else 2))
    return f"{number(100 * value, digits)}%" if column and column.sign == "%" else number(value, digits)


def amount_axis(column: FeatureSpec | None, title: str, values: Sequence[float], n_ticks: int = 5) -> Axis:
    if column is None or not is_time(column):
        return linear_axis(title, values, n_ticks, percent=column is not None and column.sign == "%")
    span = max(values) - min(values)
    unit = 3600 if span > 3 * 3600 else 60 if span > 3 * 60 else 1
    axis = linear_axis(title, [value / unit for value in values], n_ticks)
    ticks = {tick * unit: _clock(column, round(tick * unit)) for tick in axis.ticks}
    return replace(axis, low=axis.low * unit, high=axis.high * unit, ticks=ticks)


def _clock(column: FeatureSpec, value: float) -> str:
    minutes, seconds = divmod(round(abs(value), 3), 60)
    sign, tail = "-" * (value < 0), f":{seconds:06.3f}".rstrip("0").rstrip(".")
    if column.unit == MINUTES:
        return f"{sign}{minutes:.0f}{tail}"
    return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}{tail if seconds or column.sign == 'h:mm:ss' else ''}"
