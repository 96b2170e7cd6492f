"""Histograms of a node's rows, and the best cut through each, for eight features at once."""

import math

import numpy as np

from app.forest.growth.state import (
    BEST_POSITION,
    BEST_SCORE,
    GINI,
    LAST_POSITION,
    LEFT_WEIGHT,
    MISSING_WEIGHT,
    SQUARED_ERROR,
    Rules,
    Scratch,
    Summary,
)
from app.forest.jit import inline, unsigned
from app.forest.lanes import Lanes, exponent, largest, load, power_below, spread, store, where

_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)


@inline
def channels_per_position(rules: Rules, summary: Summary) -> int:
    return summary.n_channels + (rules.min_samples_leaf > 1)


@inline
def clear_histogram(scratch: Scratch, start: int, stop: int) -> None:
    for slot in range(unsigned(start), unsigned(stop)):
        store(scratch.histogram, slot, spread(0.0))


@inline
def add_sample(rules: Rules, scratch: Scratch, summary: Summary, at: int, lane: int, position: int) -> None:
    """Count the node's row `at` in one lane of the histogram."""
    sample, histogram = scratch.samples[unsigned(summary.start + at)], scratch.histogram
    slot = position * channels_per_position(rules, summary)
    if rules.criterion == SQUARED_ERROR:
        histogram[unsigned(slot), lane] += sample["weight"]
        histogram[unsigned(slot + 1), lane] += sample["weight"] * (sample["target"] - summary.origin)
    else:
        histogram[unsigned(slot + sample["channel"]), lane] += sample["weight"]
    if rules.min_samples_leaf > 1:
        histogram[unsigned(slot + summary.n_channels), lane] += 1.0


@inline
def score_cuts(rules: Rules, scratch: Scratch, summary: Summary, n_positions: int, offset: int) -> None:
    """Improve each lane's best cut with those after positions 1 to `n_positions`, which stand `offset` higher.

    Leaves the histogram cumulative from position 1 on.
    """
    histogram, lanes, stride = scratch.histogram, scratch.lanes, channels_per_position(rules, summary)
    missing_weight = spread(0.0)
    for channel in range(stride):
        running = spread(0.0)
        for position in range(1, n_positions + 1):
            running = running + load(histogram, position * stride + channel)
            store(histogram, position * stride + channel, running)
        if channel < (1 if rules.criterion == SQUARED_ERROR else summary.n_channels):
            missing_weight = missing_weight + load(histogram, channel)
    store(lanes, MISSING_WEIGHT, missing_weight)

    best_score, best_position = load(lanes, BEST_SCORE), load(lanes, BEST_POSITION)
    best_left_weight = load(lanes, LEFT_WEIGHT)
    for missing_left in range(1 + (largest(missing_weight) > 0)):
        # A cut after the last position leaves the missing values alone on the right, if there are any.
        stop = load(lanes, LAST_POSITION) + where(missing_weight > 0.0, 1.0 - missing_left, 0.0)
        for position in range(1, n_positions + 1):
            score, left_weight = _score(rules, scratch, summary, position * stride, missing_left != 0)
            place = float(position + offset)
            better = (score > best_score) & (place < stop)
            better = better & (left_weight > summary.min_side_weight)
            better = better & (summary.weight - left_weight > summary.min_side_weight)
            if rules.min_samples_leaf > 1:
                n_left = _left(scratch, position * stride, summary.n_channels, missing_left != 0)
                better = better & (n_left >= float(rules.min_samples_leaf))
                better = better & (n_left <= float(summary.n_rows - rules.min_samples_leaf))
            best_score = where(better, score, best_score)
            best_position = where(better, -place if missing_left else place, best_position)
            best_left_weight = where(better, left_weight, best_left_weight)
    store(lanes, BEST_SCORE, best_score)
    store(lanes, BEST_POSITION, best_position)
    store(lanes, LEFT_WEIGHT, best_left_weight)


@inline
def _left(scratch: Scratch, slot: int, channel: int, missing_left: bool) -> Lanes:
    left = load(scratch.histogram, slot + channel)
    return left + load(scratch.histogram, channel) if missing_left else left


@inline
def _score(rules: Rules, scratch: Scratch, summary: Summary, slot: int, missing_left: bool) -> tuple[Lanes, Lanes]:
    """A cut's score and its left side's weight. The score is a constant less the two sides' weighted impurities."""
    left_weight = left_sum = right_sum = spread(0.0)
    if rules.criterion == SQUARED_ERROR:
        left_weight, left = _left(scratch, slot, 0, missing_left), _left(scratch, slot, 1, missing_left)
        right = scratch.totals[1, 0] - left
        left_sum, right_sum = left * left, right * right
    else:
        for channel in range(summary.n_channels):
            left = _left(scratch, slot, channel, missing_left)
            right = scratch.totals[channel, 0] - left
            left_weight = left_weight + left
            left_sum = left_sum + (left * left if rules.criterion == GINI else times_log2(left))
            right_sum = right_sum + (right * right if rules.criterion == GINI else times_log2(right))
    right_weight = summary.weight - left_weight
    if rules.criterion > GINI:
        return left_sum + right_sum - times_log2(left_weight) - times_log2(right_weight), left_weight
    return (left_sum * right_weight + right_sum * left_weight) / (left_weight * right_weight), left_weight


@inline
def times_log2(x: Lanes) -> Lanes:
    """x log2 x, and 0 where x isn't positive. The C library would take the lanes one by one."""
    widened = x * math.sqrt(2)
    power = power_below(widened)
    # ln(x / power) = 2 atanh(z), and |z| < 0.172, so ten terms of the series fill a double.
    z = (x - power) / (x + power)
    series = spread(1 / 19)
    for odd in range(17, 0, -2):
        series = series * (z * z) + 1 / odd
    return where(x > _SMALLEST_NORMAL, x * (exponent(widened) + z * series * (2 / math.log(2))), 0.0)
