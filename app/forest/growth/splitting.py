"""Choose a node's split among random features."""

import math

import numpy as np

from app.forest.growth.binning import search_histograms
from app.forest.growth.exact import search_exactly
from app.forest.growth.levels import write_level_set
from app.forest.growth.state import (
    BEST_POSITION,
    BEST_SCORE,
    BY_VALUE,
    GAIN_RATIO,
    GINI,
    HIGH_CODE,
    LEFT_WEIGHT,
    LOW_CODE,
    MISSING_WEIGHT,
    N_PRESENT_LEVELS,
    Rules,
    Scratch,
    Summary,
    Table,
)
from app.forest.jit import inline, unsigned
from app.forest.lanes import N_LANES, load, spread, store, where
from app.forest.nodes import CUT, EVERY_NUMBER, Node
from app.forest.random import draw_below
from app.forest.ranking import MISSING, TOP_CODE

BY_NODE = -1  # in place of a last code: only the node itself can route the rows


@inline
def find_split(
    table: Table, rules: Rules, scratch: Scratch, summary: Summary, node: Node, n_extras: int
) -> tuple[float, int]:
    """Write the best split to `node`. Returns its gain, or -inf if there is none, and the last code that goes left."""
    features, lanes = scratch.features, scratch.lanes
    best_merit, best_gain, last_code = -np.inf, -np.inf, BY_NODE
    # Gain ratio needs every feature's gain before it can choose, so it searches its choice a second time.
    surveying = rules.criterion == GAIN_RATIO and rules.max_features > 1
    first, stop, n_drawn = 0, rules.max_features, 0
    while first < stop:
        n_lanes = min(N_LANES, stop - first)
        while n_drawn < first + n_lanes:
            drawn = unsigned(n_drawn + draw_below(scratch.stream, len(features) - n_drawn))
            features[unsigned(n_drawn)], features[drawn] = features[drawn], features[unsigned(n_drawn)]
            n_drawn += 1
        _search(table, rules, scratch, summary, first, n_lanes)

        best_lane, drawing_on = -1, first >= rules.max_features
        for lane in range(n_lanes):
            merit = lanes[BEST_SCORE, lane] - summary.score - _chance_gain(rules, scratch, summary, lane)
            if surveying:
                _note_ratio(scratch, summary, first, lane, merit)
            elif merit > best_merit and not (drawing_on and best_lane >= 0):
                best_merit, best_lane = merit, lane
        if best_lane >= 0:
            best_gain = max(lanes[BEST_SCORE, best_lane] - summary.score, 0.0)
            last_code = _write_split(table, scratch, summary, features[first + best_lane], best_lane, node, n_extras)

        first += n_lanes
        if first == stop and surveying:
            surveying = False
            chosen = _best_ratio(scratch, stop)
            if chosen >= 0:
                first, stop = chosen, chosen + 1
        if first == stop and best_gain < 0:
            first, stop = n_drawn, min(n_drawn + N_LANES, len(features))
    return best_gain, last_code


@inline
def _search(table: Table, rules: Rules, scratch: Scratch, summary: Summary, first: int, n_lanes: int) -> None:
    store(scratch.lanes, BEST_SCORE, spread(-np.inf))
    store(scratch.lanes, N_PRESENT_LEVELS, spread(0.0))
    store(scratch.lanes, BY_VALUE, spread(0.0))
    if rules.exact:
        search_exactly(table, rules, scratch, summary, first, n_lanes)
    else:
        search_histograms(table, rules, scratch, summary, first, n_lanes)


@inline
def _chance_gain(rules: Rules, scratch: Scratch, summary: Summary, lane: int) -> float:
    """About how much more than a single cut a free choice among the node's levels gains from noise alone."""
    n_spare_levels = max(scratch.lanes[N_PRESENT_LEVELS, lane] - 2, 0.0)
    per_level = summary.impurity if rules.criterion <= GINI else 1 / (2 * math.log(2))
    return float(rules.level_penalty * n_spare_levels * per_level * summary.weight / summary.n_rows)


@inline
def _note_ratio(scratch: Scratch, summary: Summary, first: int, lane: int, gain: float) -> None:
    left = scratch.lanes[LEFT_WEIGHT, lane] / summary.weight
    scratch.ratios[first + lane, 0] = gain
    scratch.ratios[first + lane, 1] = -gain / (left * math.log2(left) + (1 - left) * math.log2(1 - left))


@inline
def _best_ratio(scratch: Scratch, n_drawn: int) -> int:
    """C4.5's choice: the best ratio among the features with at least average gain. -1 if none can split."""
    ratios = scratch.ratios
    total, n_able, chosen = 0.0, 0, -1
    for slot in range(n_drawn):
        if ratios[slot, 0] > -np.inf:
            total, n_able = total + ratios[slot, 0], n_able + 1
            if chosen < 0 or ratios[slot, 0] > ratios[chosen, 0]:
                chosen = slot
    for slot in range(n_drawn):
        if n_able and ratios[slot, 0] >= total / n_able and ratios[slot, 1] > ratios[chosen, 1]:
            chosen = slot
    return chosen


@inline
def _write_split(
    table: Table, scratch: Scratch, summary: Summary, feature: int, lane: int, node: Node, n_extras: int
) -> int:
    lanes = scratch.lanes
    last_left = abs(lanes[BEST_POSITION, lane])
    node["feature"], node["kind"] = feature, CUT
    if lanes[MISSING_WEIGHT, lane] > 0:
        node["missing_right"] = lanes[BEST_POSITION, lane] > 0
    else:
        node["missing_right"] = 2 * lanes[LEFT_WEIGHT, lane] < summary.weight
    if table.n_levels[unsigned(feature)]:
        write_level_set(table, scratch, summary, lane, int(last_left), node, n_extras)
        return BY_NODE
    if lanes[BY_VALUE, lane]:
        below, above = -np.inf, np.inf
        for at in range(summary.n_rows):
            value = table.x[scratch.samples[unsigned(summary.start + at)]["row"], unsigned(feature)]
            is_left = scratch.positions[at, lane] <= last_left
            below = value if is_left & (value > below) else below
            above = value if (not is_left) & (value < above) else above
        node["value"] = _midpoint(below, above)
        return BY_NODE

    low, high = spread(float(MISSING)), spread(TOP_CODE + 1.0)
    for at in range(summary.n_rows):
        codes, on_left = load(scratch.codes, at), load(scratch.positions, at) <= last_left
        left_codes, right_codes = where(on_left, codes, float(MISSING)), where(on_left, TOP_CODE + 1.0, codes)
        low, high = where(left_codes > low, left_codes, low), where(right_codes < high, right_codes, high)
    store(lanes, LOW_CODE, low)
    store(lanes, HIGH_CODE, high)
    last_code, next_code = int(lanes[LOW_CODE, lane]), int(lanes[HIGH_CODE, lane])
    above = table.bounds[unsigned(feature), unsigned(next_code), 0] if next_code <= TOP_CODE else np.inf
    node["value"] = _midpoint(table.bounds[unsigned(feature), unsigned(last_code), 1], above)
    return last_code


@inline
def _midpoint(below: float, above: float) -> float:
    """A finite cut with below <= cut < above, even for neighbouring or huge doubles."""
    if above == np.inf:
        return EVERY_NUMBER
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below
