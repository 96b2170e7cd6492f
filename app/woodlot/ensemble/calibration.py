"""The last step of a prediction. It only ever rises with the raw output, so it keeps monotonic constraints."""

import math
from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Out
from woodlot.forest.jit import inline, kernel


class Line(NamedTuple):
    """For regression. A forest's means lie too near the middle if there is signal, and too far from it if not."""

    slope: float  # 0 or more
    pivot: float  # a raw output
    level: float  # what the pivot becomes
    low: float
    high: float

    def apply(self, raw: Floats2) -> Floats2:
        outputs = np.empty_like(raw)
        _apply_line(raw, self.slope, self.pivot, self.level, self.low, self.high, outputs)
        return outputs


class Softmax(NamedTuple):
    """For classes. A raw share s gets the logit `power * log(s + floor) + slope * s`, plus its class's bias."""

    power: float  # 0 or more
    floor: float  # above 0
    slope: float  # 0 or more
    biases: Floats  # (n_classes,)

    def apply(self, raw: Floats2) -> Floats2:
        probabilities = np.empty_like(raw)
        _apply_softmax(raw, self.power, self.floor, self.slope, self.biases, probabilities)
        return probabilities

    def logits(self, raw: Floats2) -> Floats2:
        return np.asarray(self.power * np.log(raw.clip(0) + self.floor) + self.slope * raw + self.biases)


Calibration = Line | Softmax


@kernel
def _apply_line(
    raw: Floats2, slope: float, pivot: float, level: float, low: float, high: float, out: Out[Floats2]
) -> None:
    for row in range(len(raw)):
        value = (raw[row, 0] - pivot) * slope + level
        out[row, 0] = low if value < low else high if value > high else value


@inline
def logit(share: float, power: float, floor: float, slope: float) -> float:
    """A trend or a residual can take a share below 0."""
    return power * math.log((0.0 if share < 0 else share) + floor) + slope * share


@kernel
def _apply_softmax(raw: Floats2, power: float, floor: float, slope: float, biases: Floats, out: Out[Floats2]) -> None:
    n_classes, of_nothing = len(biases), logit(0.0, power, floor, slope)
    for row in range(len(raw)):
        if n_classes == 2:  # from the last share alone, so that not even rounding can break a constraint
            last = raw[row, 1]
            gap = logit(last, power, floor, slope) - logit(1 - last, power, floor, slope) + (biases[1] - biases[0])
            out[row, 0], out[row, 1] = 1 / (1 + math.exp(gap)), 1 / (1 + math.exp(-gap))
            continue
        largest, total = -np.inf, 0.0
        for k in range(n_classes):
            out[row, k] = biases[k] + (of_nothing if raw[row, k] == 0 else logit(raw[row, k], power, floor, slope))
            largest = max(largest, out[row, k])
        for k in range(n_classes):
            out[row, k] = math.exp(out[row, k] - largest)
            total += out[row, k]
        for k in range(n_classes):
            out[row, k] /= total
