"""Extra-Trees' search: each feature gets one cut, drawn evenly between its lowest and highest value in the node."""

import numpy as np

from woodlot.forest.growth.binning import fill_row_values
from woodlot.forest.growth.histogram import count_pairs
from woodlot.forest.growth.scoring import score_cuts
from woodlot.forest.growth.state import SQUARED_ERROR, Batch, GrowthData, Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, Lanes, gather, load, spread, store, store_pairs, where
from woodlot.forest.nodes import EVERY_NUMBER
from woodlot.forest.words import mask_bits, prefetch

_ROWS_AHEAD = 24  # how early a row's first and last cells are fetched, which is all of a narrow row
_N_SLOTS = 2  # the missing values, and those left of the cut; the node's totals give the right side


@inline
def search_random_cuts(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch) -> None:
    """Like `search_histograms`, but it leaves `scratch.positions` to `place_by_threshold`."""
    search = scratch.search
    low, high, has_missing = _gather_cells(data, rules, scratch, summary, batch)
    fraction = load(search["spare"])
    drawn = low * (1.0 - fraction) + high * fraction
    # Rounding must not empty a side. A constant feature can still part its missing values from the rest.
    threshold = where(high > low, where((drawn >= low) & (drawn < high), drawn, low), EVERY_NUMBER)
    store(search["threshold"], threshold)
    n_positions = where(high > low, 2.0, where(high >= low, 1.0, 0.0))
    store(search["last_position"], where(load(search["lane_number"]) < float(batch.n_lanes), n_positions, 0.0))
    if has_missing | (rules.min_samples_leaf > 1):
        _add_up_sides(rules, scratch, summary, threshold, False)
    else:
        _add_up_sides(rules, scratch, summary, threshold, True)
    score_cuts(rules, scratch, summary, _N_SLOTS, 0)


@inline
def place_by_threshold(scratch: Scratch, summary: Summary, batch: Batch, lane: int) -> None:
    """Give the rows of one lane their positions: 0 if missing, 1 left of the cut and 2 right of it."""
    threshold = scratch.search["threshold"][unsigned(lane)]
    for at in range(summary.n_rows):
        cell = scratch.cells[unsigned(at * N_LANES + lane)]
        scratch.positions[unsigned((batch.block + at) * N_LANES + lane)] = (cell == cell) + (cell > threshold)


@inline
def _gather_cells(
    data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch
) -> tuple[Lanes, Lanes, bool]:
    """Fill `scratch.cells`, and "spare" with the cuts' fractions. Returns the ranges, and whether a cell is missing."""
    for lane in range(N_LANES):
        drawn = unsigned(batch.first + min(lane, batch.n_lanes - 1))
        scratch.offsets[lane], scratch.search["spare"][lane] = scratch.candidates[drawn], scratch.fractions[drawn]
    low, high, poisoned = spread(np.inf), spread(-np.inf), spread(0.0)
    for at in range(summary.n_rows):
        upcoming = scratch.samples[unsigned(summary.start + min(at + _ROWS_AHEAD, summary.n_rows - 1))]["row"]
        prefetch(data.x, upcoming * data.x.shape[1])
        prefetch(data.x, upcoming * data.x.shape[1] + data.x.shape[1] - 1)
        row = scratch.samples[unsigned(summary.start + at)]["row"]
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
def _add_up_sides(rules: Rules, scratch: Scratch, summary: Summary, threshold: Lanes, is_plain: bool) -> None:
    """Fill the histogram. `is_plain` is a constant that promises no missing values and no minimum leaf size."""
    n_class_pairs, at = (summary.n_channels + 1) >> 1, 0
    n_missing = n_left = spread(0.0)
    for pair in range(n_class_pairs):
        missing_0 = missing_1 = left_0 = left_1 = spread(0.0)
        # The rows are in the order of their channels, so each pair's are a run.
        while at < summary.n_rows:
            sample, cells = scratch.samples[unsigned(summary.start + at)], load(scratch.cells, at)
            if rules.criterion == SQUARED_ERROR:
                first, second = sample["weight"], sample["weight"] * (sample["target"] - summary.origin)
            elif signed(sample["channel"]) >> 1 == pair:
                second = sample["weight"] * (signed(sample["channel"]) & 1)
                first = sample["weight"] - second
            else:
                break
            is_left, is_missing = cells <= threshold, cells != cells
            left_0, left_1 = left_0 + where(is_left, first, 0.0), left_1 + where(is_left, second, 0.0)
            if not is_plain:
                missing_0 = missing_0 + where(is_missing, first, 0.0)
                missing_1 = missing_1 + where(is_missing, second, 0.0)
                n_missing, n_left = n_missing + where(is_missing, 1.0, 0.0), n_left + where(is_left, 1.0, 0.0)
            at += 1
        store_pairs(scratch.histogram, missing_0, missing_1, pair * _N_SLOTS)
        store_pairs(scratch.histogram, left_0, left_1, pair * _N_SLOTS + 1)
    if count_pairs(rules, summary) > n_class_pairs:
        store_pairs(scratch.histogram, n_missing, spread(0.0), n_class_pairs * _N_SLOTS)
        store_pairs(scratch.histogram, n_left, spread(0.0), n_class_pairs * _N_SLOTS + 1)
