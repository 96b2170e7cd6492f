"""The best cut through a histogram, for four features at once."""

import math

import numpy as np

from woodlot.forest.growth.histogram import count_pairs
from woodlot.forest.growth.monotonic import keeps_order
from woodlot.forest.growth.state import GINI, SQUARED_ERROR, Rules, Scratch, Summary
from woodlot.forest.jit import inline, unsigned
from woodlot.forest.lanes import Lanes, load, load_pairs, split_exponent, spread, store, where
from woodlot.forest.words import mask_bits

_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)


@inline
def score_cuts(rules: Rules, scratch: Scratch, summary: Summary, n_slots: int, offset: int) -> None:
    """Improve each lane's best cut with those after positions 1 to `n_slots - 1`, which stand `offset` higher."""
    histogram, search = scratch.histogram, scratch.search
    missing_weight, second = load_pairs(histogram, 0)
    if rules.criterion != SQUARED_ERROR:
        missing_weight = missing_weight + second
        for pair in range(1, (summary.n_channels + 1) >> 1):
            first, second = load_pairs(histogram, pair * n_slots)
            missing_weight = missing_weight + first + second
    store(search["missing_weight"], missing_weight)
    for missing_left in range(1 + (mask_bits(missing_weight > 0.0) != 0)):
        # A cut after the last position leaves the missing values alone on the right, if there are any.
        stop = load(search["last_position"]) + where(missing_weight > 0.0, 1.0 - missing_left, 0.0)
        if rules.criterion <= GINI and count_pairs(rules, summary) == 1 and not rules.is_monotonic:
            _sweep(rules, scratch, summary, n_slots, offset, float(missing_left), stop, True)
        else:
            _sweep(rules, scratch, summary, n_slots, offset, float(missing_left), stop, False)


@inline
def _sweep(
    rules: Rules,
    scratch: Scratch,
    summary: Summary,
    n_slots: int,
    offset: int,
    missing_left: float,
    stop: Lanes,
    is_plain: bool,
) -> None:
    """Score the cuts with missing values on one side. A score is a constant less the sides' weighted impurities.

    `is_plain` promises one pair of channels, no logarithms and no constraints. As a constant, it gets its own loop.
    """
    histogram, running, totals, search = scratch.histogram, scratch.running, scratch.totals, scratch.search
    n_class_pairs, n_pairs = (summary.n_channels + 1) >> 1, 1 if is_plain else count_pairs(rules, summary)
    takes_logs = not is_plain and rules.criterion > GINI
    first, second = load_pairs(histogram, 0)
    left_0, left_1, total_0, total_1 = first * missing_left, second * missing_left, totals[0], totals[1]
    for pair in range(1, n_pairs):
        first, second = load_pairs(histogram, pair * n_slots)
        store(running, first * missing_left, 2 * pair)
        store(running, second * missing_left, 2 * pair + 1)

    best_score, best_position = load(search["best_score"]), load(search["best_position"])
    best_left_weight, place = load(search["left_weight"]), spread(float(offset))
    for position in range(1, n_slots):
        first, second = load_pairs(histogram, position)
        left_0, left_1, place = left_0 + first, left_1 + second, place + 1.0
        left_weight, left_sum, right_sum = left_0, _term(left_1, takes_logs), _term(total_1 - left_1, takes_logs)
        if rules.criterion != SQUARED_ERROR:
            left_weight, left_sum = left_weight + left_1, left_sum + _term(left_0, takes_logs)
            right_sum = right_sum + _term(total_0 - left_0, takes_logs)
        room = stop - place  # above 0 while the cut is allowed: one number costs less than several masks
        for pair in range(1, n_pairs):
            first, second = load_pairs(histogram, pair * n_slots + position)
            first, second = first + load(running, 2 * pair), second + load(running, 2 * pair + 1)
            store(running, first, 2 * pair)
            store(running, second, 2 * pair + 1)
            if pair == n_class_pairs:
                most_rows = float(summary.n_rows - rules.min_samples_leaf)
                room = _least(room, _least(first - float(rules.min_samples_leaf), most_rows - first) + 0.5)
            else:
                left_weight = left_weight + (first + second)
                left_sum = left_sum + (_term(first, takes_logs) + _term(second, takes_logs))
                first, second = totals[unsigned(2 * pair)] - first, totals[unsigned(2 * pair + 1)] - second
                right_sum = right_sum + (_term(first, takes_logs) + _term(second, takes_logs))
        right_weight = summary.weight - left_weight
        if takes_logs:
            score = left_sum + right_sum - times_log2(left_weight) - times_log2(right_weight)
        else:
            score = (left_sum * right_weight + right_sum * left_weight) / (left_weight * right_weight)
        room = _least(room, _least(left_weight, right_weight) - summary.min_side_weight)
        if not is_plain and rules.is_monotonic:
            room = where(keeps_order(rules, scratch, summary, place, left_weight, left_1), room, 0.0)
        score = where(room > 0.0, score, -np.inf)
        better = score > best_score
        best_score, best_left_weight = where(better, score, best_score), where(better, left_weight, best_left_weight)
        best_position = where(better, place * (1 - 2 * missing_left), best_position)
    store(search["best_score"], best_score)
    store(search["best_position"], best_position)
    store(search["left_weight"], best_left_weight)


@inline
def _least(first: Lanes, second: Lanes) -> Lanes:
    return where(first < second, first, second)


@inline
def _term(total: Lanes, takes_logs: bool) -> Lanes:
    return times_log2(total) if takes_logs else total * total


@inline
def times_log2(x: Lanes) -> Lanes:
    """x log2 x, and 0 where x isn't positive. The C library would take the lanes one by one."""
    power, exponent = split_exponent(x * math.sqrt(2))
    # ln(x / power) = 2 atanh(z), and |z| < 0.172, so ten terms of the series fill a double.
    z = (x - power) / (x + power)
    series = spread(1 / 19)
    for odd in range(17, 0, -2):
        series = series * (z * z) + 1 / odd
    return where(x > _SMALLEST_NORMAL, x * (exponent + z * series * (2 / math.log(2))), 0.0)
