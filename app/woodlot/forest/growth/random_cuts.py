"""Extra-Trees' search: each feature gets one cut, drawn evenly between its lowest and highest value in the node.

A large node's values don't stay in the cache, so it reads their codes. There, a cut that falls among the values of one
code moves to the gap beside them.
"""

import numpy as np

from woodlot.forest.growth.binning import fill_codes, fill_row_values
from woodlot.forest.growth.histogram import count_pairs
from woodlot.forest.growth.quads import QUAD_ROWS, full_quad, lane_maxima, load_quad, repeat_lanes, store_quad
from woodlot.forest.growth.samples import row_at
from woodlot.forest.growth.scoring import score_cuts
from woodlot.forest.growth.state import MOST_ROWS_BY_VALUE, Batch, GrowthData, Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, Lanes, gather, load, load_bytes, spread, store, store_pairs, where
from woodlot.forest.nodes import EVERY_NUMBER
from woodlot.forest.ranking import MISSING, TOP_CODE
from woodlot.forest.words import mask_bits

_N_SLOTS = 2  # the missing values, and those left of the cut; the node's totals give the right side


@inline
def search_random_cuts(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch) -> None:
    """Like `search_histograms`, but it leaves `scratch.positions` to `place_by_threshold`."""
    search, by_code = scratch.search, summary.n_rows > MOST_ROWS_BY_VALUE
    for lane in range(N_LANES):
        drawn = unsigned(batch.first + min(lane, batch.n_lanes - 1))
        scratch.offsets[lane], search["fraction"][lane] = scratch.candidates[drawn], scratch.fractions[drawn]
    if by_code:
        fill_codes(data, rules, scratch, summary, batch)
        low, high = load(search["low_code"]), load(search["high_code"])
        has_missing = _has_missing_code(scratch, summary, batch)
        _draw_codes(data, scratch, batch)
    else:
        low, high, has_missing = _gather_cells(data, rules, scratch, summary, batch)
        _draw_values(scratch, low, high)
    n_positions = where(high > low, 2.0, where(high >= low, 1.0, 0.0))
    store(search["last_position"], where(load(search["lane_number"]) < float(batch.n_lanes), n_positions, 0.0))
    if has_missing | (rules.min_samples_leaf > 1):
        _add_up_sides(rules, scratch, summary, batch, False)
    else:
        _add_up_sides(rules, scratch, summary, batch, True)
    score_cuts(rules, scratch, summary, _N_SLOTS, 0)


@inline
def place_by_threshold(scratch: Scratch, summary: Summary, batch: Batch, lane: int) -> None:
    """Give the rows of one lane their positions: 0 if missing, 1 left of the cut and 2 right of it."""
    if summary.n_rows > MOST_ROWS_BY_VALUE:
        last_left = repeat_lanes(load(scratch.search["last_left"]))
        for row in range(batch.block, batch.block + summary.n_rows, QUAD_ROWS):
            codes = load_quad(scratch.codes, row)
            store_quad(scratch.positions, row, where(codes > last_left, 2, where(codes > MISSING, 1, codes)))
        return
    threshold = scratch.search["threshold"][unsigned(lane)]
    for at in range(summary.n_rows):
        cell = scratch.cells[unsigned(at * N_LANES + lane)]
        scratch.positions[unsigned((batch.block + at) * N_LANES + lane)] = (cell == cell) + (cell > threshold)


@inline
def _draw_values(scratch: Scratch, low: Lanes, high: Lanes) -> None:
    fraction = load(scratch.search["fraction"])
    drawn = low * (1.0 - fraction) + high * fraction
    # Rounding must not empty a side. A constant feature can still part its missing values from the rest.
    threshold = where(high > low, where((drawn >= low) & (drawn < high), drawn, low), EVERY_NUMBER)
    store(scratch.search["threshold"], threshold)
    store(scratch.search["last_left"], threshold)


@inline
def _draw_codes(data: GrowthData, scratch: Scratch, batch: Batch) -> None:
    """Draw the highest code that goes left. Where that is one of the table's codes of a number, a threshold too."""
    search, bounds = scratch.search, data.bounds
    store(search["last_left"], spread(float(TOP_CODE)))
    store(search["threshold"], spread(np.nan))
    for lane in range(batch.n_lanes):
        feature, fraction = unsigned(scratch.offsets[lane]), search["fraction"][lane]
        code, n_cuts = int(search["low_code"][lane]), int(search["high_code"][lane] - search["low_code"][lane])
        if n_cuts <= 0:
            continue
        if search["by_value"][lane] or data.n_levels[feature]:  # these codes are evenly spaced
            search["last_left"][lane] = code + int(fraction * n_cuts)
            continue
        drawn = bounds[feature, code, 0] * (1.0 - fraction) + bounds[feature, code + n_cuts, 1] * fraction
        while n_cuts > 1:
            half = n_cuts >> 1
            code, n_cuts = code + half * (bounds[feature, unsigned(code + half), 0] <= drawn), n_cuts - half
        search["threshold"][lane], search["last_left"][lane] = drawn, code


@inline
def _has_missing_code(scratch: Scratch, summary: Summary, batch: Batch) -> bool:
    # The last quad overlaps the one before, as its padding looks missing.
    missing, last = full_quad(0), batch.block + summary.n_rows - QUAD_ROWS
    for row in range(batch.block, last + QUAD_ROWS, QUAD_ROWS):
        missing = where(load_quad(scratch.codes, min(row, last)) > MISSING, missing, 1)
    return mask_bits(lane_maxima(missing) > 0.0) & ((1 << batch.n_lanes) - 1) != 0


@inline
def _gather_cells(
    data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch
) -> tuple[Lanes, Lanes, bool]:
    """Fill `scratch.cells`. Returns their ranges, and whether one is missing."""
    low, high, poisoned = spread(np.inf), spread(-np.inf), spread(0.0)
    for at in range(summary.n_rows):
        row = row_at(scratch.samples, summary.start + at)
        cells = gather(data.x, row * data.x.shape[1], scratch.offsets, 0)
        store(scratch.cells, cells, at)
        low, high = where(cells < low, cells, low), where(cells > high, cells, high)
        poisoned = poisoned * cells  # stays 0 until it meets a NaN
    for lane in range(batch.n_lanes):
        if data.n_levels[unsigned(scratch.offsets[lane])] > 2:
            fill_row_values(data, rules, scratch, summary, scratch.offsets[lane], lane)
            lowest, highest = np.inf, -np.inf
            for at in range(summary.n_rows):
                value = scratch.cells[unsigned(at * N_LANES + lane)] = scratch.values[at]
                lowest, highest = value if value < lowest else lowest, value if value > highest else highest
            is_other = load(scratch.search["lane_number"]) != float(lane)
            low, high = where(is_other, low, lowest), where(is_other, high, highest)
    return low, high, mask_bits(poisoned != 0.0) != 0


@inline
def _add_up_sides(rules: Rules, scratch: Scratch, summary: Summary, batch: Batch, is_plain: bool) -> None:
    """Fill the histogram. `is_plain` is a constant that promises no missing values and no minimum leaf size."""
    last_left = load(scratch.search["last_left"])
    n_class_pairs, by_code, stop = (summary.n_channels + 1) >> 1, summary.n_rows > MOST_ROWS_BY_VALUE, 0
    n_missing = n_left = spread(0.0)
    for pair in range(n_class_pairs):
        # The rows are in the order of their channels, so each pair's are a run.
        start, stop = stop, summary.n_rows if pair == n_class_pairs - 1 else stop
        while stop < summary.n_rows and signed(scratch.pairs[unsigned(stop)]) == pair:
            stop += 1
        missing_0 = missing_1 = left_0 = left_1 = spread(0.0)
        for at in range(start, stop):
            first, second = scratch.amounts[unsigned(2 * at)], scratch.amounts[unsigned(2 * at + 1)]
            cells = load_bytes(scratch.codes, batch.block + at) if by_code else load(scratch.cells, at)
            if by_code and not is_plain:
                cells = where(cells > float(MISSING), cells, np.nan)
            is_left, is_missing = cells <= last_left, cells != cells
            left_0, left_1 = left_0 + where(is_left, first, 0.0), left_1 + where(is_left, second, 0.0)
            if not is_plain:
                missing_0 = missing_0 + where(is_missing, first, 0.0)
                missing_1 = missing_1 + where(is_missing, second, 0.0)
                n_missing, n_left = n_missing + where(is_missing, 1.0, 0.0), n_left + where(is_left, 1.0, 0.0)
        store_pairs(scratch.histogram, missing_0, missing_1, pair * _N_SLOTS)
        store_pairs(scratch.histogram, left_0, left_1, pair * _N_SLOTS + 1)
    if count_pairs(rules, summary) > n_class_pairs:
        store_pairs(scratch.histogram, n_missing, spread(0.0), n_class_pairs * _N_SLOTS)
        store_pairs(scratch.histogram, n_left, spread(0.0), n_class_pairs * _N_SLOTS + 1)
