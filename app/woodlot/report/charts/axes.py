"""Where a value falls along an axis, and which values get a tick."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from woodlot.report.wording import number
from woodlot.tables.cells import date_text

_SUFFIXES = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))
_DAY = 86_400


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    logarithmic: bool = False

    def share(self, value: float) -> float:
        """0 at the low end and 1 at the high end."""
        if self.low == self.high:
            return 0.5
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)  # halved, as the span itself may overflow


def linear_axis(title: str, values: Iterable[float], n_ticks: int = 5, percent: bool = False) -> Axis:
    """An axis that spans the values, with ticks at round numbers."""
    low, high = _extent(values)
    ticks = _round_values(low, high, n_ticks)
    if len(whole := [tick for tick in ticks if tick.is_integer()]) >= 3:  # half a year or half a person looks wrong
        ticks = whole
    labels = [f"{text}%" for text in _spell([100 * tick for tick in ticks])] if percent else _spell(ticks)
    return Axis(title, low, high, dict(zip(ticks, labels, strict=True)))


def count_axis(title: str, counts: Iterable[float], logarithmic: bool = False) -> Axis:
    """An axis for whole numbers. A logarithmic one needs them to be at least 1."""
    low, high = _extent(counts)
    if logarithmic and high >= 20 * low:
        multiples = (1,) if high > 1000 * low else (1, 2, 5)
        ticks = [float(multiple * 10**power) for power in range(10) for multiple in multiples]
        return Axis(title, low, high, {tick: number(tick) for tick in ticks if low <= tick <= high}, logarithmic=True)
    return Axis(title, low, high, {tick: number(tick) for tick in _round_values(low, high, 6) if tick.is_integer()})


def time_axis(title: str, seconds: Iterable[float]) -> Axis:
    """An axis for seconds since 1970, with a date at each end."""
    low, high = _extent(seconds)
    unit = _DAY if high - low > 3 * _DAY else 1
    return Axis(title, low, high, {end: date_text(end - end % unit).replace("T", " ") for end in (low, high)})


def bare_axis(values: Iterable[float]) -> Axis:
    """An axis whose numbers would mean nothing to the reader."""
    return Axis("", *_extent(values), {})


def _extent(values: Iterable[float]) -> tuple[float, float]:
    finite = [float(value) for value in values if math.isfinite(value)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    return (low, high) if high / 2 - low / 2 > 1e-300 else (low, low)


def _round_values(low: float, high: float, at_most: int) -> list[float]:
    if low == high:
        return [low]
    rough = high / at_most - low / at_most or high - low
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(multiple * power for multiple in (1, 2, 5, 10) if multiple * power >= rough * (1 - 1e-9))
    ticks = {i * step for i in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)}
    return sorted({min(max(tick, low), high) for tick in ticks}) if len(ticks) > 1 else [low, high]


def _spell(ticks: list[float]) -> list[str]:
    """The shortest labels that place each tick to within a hundredth of the axis."""
    largest = max(map(abs, ticks))
    if 1000 <= largest < 10_000 and all(tick.is_integer() for tick in ticks):
        return [f"{tick:.0f}" for tick in ticks]  # may be years, which take no comma
    span = ticks[-1] - ticks[0] or largest or 1
    digits = min(17, 3 + max(0, math.ceil(math.log10(max(largest / span, 1)))))
    unit, suffix = next(((unit, suffix) for unit, suffix in _SUFFIXES if unit <= span / 3 < 1e12), (1, ""))
    return [number(tick / unit, digits) + (suffix if tick else "") for tick in ticks]
