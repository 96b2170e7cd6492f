"""Place a node's rows in a histogram. Bins span the node's own range, so resolution sharpens with depth."""

import numpy as np

from woodlot.forest.growth.histogram import fill_histogram
from woodlot.forest.growth.levels import order_levels
from woodlot.forest.growth.quads import (
    QUAD_ROWS,
    Quad,
    full_quad,
    lane_maxima,
    load_quad,
    repeat_lanes,
    repeat_row,
    store_quad,
)
from woodlot.forest.growth.samples import row_at
from woodlot.forest.growth.scoring import score_cuts
from woodlot.forest.growth.state import Batch, GrowthData, Rules, Scratch, Summary, code_layout
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, largest, load, store, where
from woodlot.forest.ranking import MISSING, TOP_CODE

_MOST_ROWS_RANKED = 24  # up to here, comparing every pair of rows costs less than empty bins do
_FEWEST_BINS = 20
_ROWS_PER_BIN = 8
_FEWEST_CODES = 16  # a narrower range of merged codes is too blunt, and the values are read instead


@inline
def search_histograms(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch) -> None:
    """Find a cut for each of the batch's features, and fill its block of `scratch.positions`."""
    fill_codes(data, rules, scratch, summary, batch)
    # The few nodes near the root can afford a bin for every code.
    is_near_root = summary.n_rows * _ROWS_PER_BIN >= len(data.rows)
    n_bins = TOP_CODE if is_near_root else min(_FEWEST_BINS + summary.n_rows // _ROWS_PER_BIN, TOP_CODE)
    n_slots = _place_rows(scratch, summary, batch, n_bins) + 1
    fill_histogram(rules, scratch, summary, batch, n_slots)
    score_cuts(rules, scratch, summary, n_slots, 0)


@inline
def fill_codes(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch) -> None:
    """Fill the batch's block of `scratch.codes`, and note each lane's range."""
    search = scratch.search
    _gather_codes(data, scratch, summary, batch)
    _find_ranges(scratch, summary, batch)
    for lane in range(batch.n_lanes):
        feature = scratch.candidates[unsigned(batch.first + lane)]
        narrow = search["high_code"][lane] - search["low_code"][lane] < min(summary.n_rows >> 1, _FEWEST_CODES)
        if (data.n_levels[unsigned(feature)] > 2) | (data.merged[unsigned(feature)] & narrow):
            _recode(data, rules, scratch, summary, batch, lane)


@inline
def fill_values(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, feature: int, lane: int) -> int:
    """Fill `scratch.values` with what a feature orders the node's rows, or its levels, by. Returns how many."""
    scratch.search["by_value"][lane] = True
    if data.n_levels[unsigned(feature)]:
        return order_levels(data, rules, scratch, summary, feature, lane)
    for at in range(summary.n_rows):
        scratch.values[at] = data.x[unsigned(row_at(scratch.samples, summary.start + at)), unsigned(feature)]
    return summary.n_rows


@inline
def fill_row_values(
    data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, feature: int, lane: int
) -> None:
    """Like `fill_values`, but each row gets the value of its level."""
    n_values = fill_values(data, rules, scratch, summary, feature, lane)
    if data.n_levels[unsigned(feature)]:
        scratch.level_values[MISSING] = np.nan
        for slot in range(n_values):
            scratch.level_values[scratch.levels[slot]] = scratch.values[slot]
        for at in range(summary.n_rows):
            scratch.values[at] = scratch.level_values[scratch.row_levels[at]]


@inline
def _gather_codes(data: GrowthData, scratch: Scratch, summary: Summary, batch: Batch) -> None:
    source, row_step, feature_step = code_layout(data, summary.n_rows)
    drawn, last = scratch.candidates[batch.first :], batch.n_lanes - 1
    features = drawn[0], drawn[min(1, last)], drawn[min(2, last)], drawn[unsigned(last)]  # a tuple stays in registers
    for at in range(summary.n_rows):
        row_start = row_at(scratch.samples, summary.start + at) * row_step
        for lane in range(N_LANES):
            if lane < batch.n_lanes:
                code = source[unsigned(row_start + features[lane] * feature_step)]
                scratch.codes[unsigned((batch.block + at) * N_LANES + lane)] = code
    store_quad(scratch.codes, batch.block + summary.n_rows, full_quad(MISSING))  # rounds off the last quad


@inline
def _find_ranges(scratch: Scratch, summary: Summary, batch: Batch) -> None:
    # Negated, codes wrap around so that the lowest is the largest and MISSING is still 0.
    negated_low, high = full_quad(0), full_quad(0)
    for row in range(batch.block, batch.block + summary.n_rows, QUAD_ROWS):
        codes = load_quad(scratch.codes, row)
        negated_low, high = where(0 - codes > negated_low, 0 - codes, negated_low), where(codes > high, codes, high)
    store(scratch.search["low_code"], 65536.0 - lane_maxima(negated_low))
    store(scratch.search["high_code"], lane_maxima(high))


@inline
def _recode(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch, lane: int) -> None:
    """Replace a lane's codes with the node's own: its values, spread evenly over all the codes."""
    feature, values = scratch.candidates[unsigned(batch.first + lane)], scratch.values
    n_values = fill_values(data, rules, scratch, summary, feature, lane)
    low, high = np.inf, -np.inf
    for at in range(n_values):
        low, high = values[at] if values[at] < low else low, values[at] if values[at] > high else high
    scratch.search["low_code"][lane], scratch.search["high_code"][lane] = 1, TOP_CODE if high > low else 1
    shrink = 0.5 if high - low == np.inf else 1.0
    width = high * shrink - low * shrink if high > low else 1.0
    is_category, first_code = data.n_levels[unsigned(feature)] > 0, batch.block * N_LANES + lane
    for at in range(n_values):
        step = np.ceil((values[at] * shrink - low * shrink) / width * (TOP_CODE - 1))
        code = signed(1 + step if step == step else MISSING)
        if is_category:
            scratch.level_codes[scratch.levels[at]] = code
        else:
            scratch.codes[unsigned(first_code + at * N_LANES)] = code
    if is_category:
        for at in range(summary.n_rows):
            scratch.codes[unsigned(first_code + at * N_LANES)] = scratch.level_codes[scratch.row_levels[at]]


@inline
def _place_rows(scratch: Scratch, summary: Summary, batch: Batch, n_bins: int) -> int:
    """Turn codes into positions, of which the lowest is 1. Returns the highest."""
    start, stop, last = batch.block, batch.block + summary.n_rows, full_quad(0)
    if summary.n_rows <= _MOST_ROWS_RANKED:
        for row in range(start, stop, QUAD_ROWS):
            codes, positions = load_quad(scratch.codes, row), full_quad(1)
            for other in range(start, stop):
                positions = where(codes - 1 > repeat_row(scratch.codes, other) - 1, positions + 1, positions)
            positions = where(codes > MISSING, positions, 0)
            store_quad(scratch.positions, row, positions)
            last = where(positions > last, positions, last)
    else:
        width = load(scratch.search["high_code"]) - load(scratch.search["low_code"])
        low, n_steps = repeat_lanes(load(scratch.search["low_code"])), n_bins - 1.0
        step = repeat_lanes(where(width > n_steps, 256 * n_steps / width, 256.0))  # in 256ths of a position
        for row in range(start, stop, QUAD_ROWS):
            store_quad(scratch.positions, row, _positions(load_quad(scratch.codes, row), low, step))
        last = _positions(repeat_lanes(load(scratch.search["high_code"])), low, step)
    in_use = where(load(scratch.search["lane_number"]) < float(batch.n_lanes), lane_maxima(last), 0.0)
    store(scratch.search["last_position"], in_use)
    return int(largest(in_use))


@inline
def _positions(codes: Quad, low: Quad, step: Quad) -> Quad:
    """Rounding up gives the lowest value, often a crowded zero, a bin of its own."""
    return where(codes > MISSING, (((codes - low) * step + 255) >> 8) + 1, 0)
