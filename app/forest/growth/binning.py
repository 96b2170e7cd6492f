"""Place a node's rows in a histogram. Bins span the node's own range, so resolution sharpens with depth."""

import numpy as np

from app.forest.arrays import Bytes
from app.forest.growth.levels import fill_level_means
from app.forest.growth.scoring import add_sample, channels_per_position, clear_histogram, score_cuts
from app.forest.growth.state import (
    BY_VALUE,
    HIGH_CODE,
    LANE_NUMBER,
    LAST_POSITION,
    LOW_CODE,
    Rules,
    Scratch,
    Summary,
    Table,
)
from app.forest.jit import inline, signed, unsigned
from app.forest.lanes import ceil, largest, load, spread, store, where
from app.forest.ranking import MISSING, TOP_CODE

_MOST_ROWS_RANKED = 16  # up to here, comparing every pair of rows costs less than empty bins do
_FEWEST_BINS = 24
_ROWS_PER_BIN = 4
_FEWEST_CODES = 16  # a narrower range of merged codes is too blunt, and the values are read instead


@inline
def search_histograms(table: Table, rules: Rules, scratch: Scratch, summary: Summary, first: int, n_lanes: int) -> None:
    """Find a cut for each of `scratch.features[first : first + n_lanes]`, and fill `scratch.positions`."""
    lanes = scratch.lanes
    _gather_codes(table, scratch, summary, first, n_lanes)
    for lane in range(n_lanes):
        feature = scratch.features[unsigned(first + lane)]
        narrow = lanes[HIGH_CODE, lane] - lanes[LOW_CODE, lane] < min(summary.n_rows // 2, _FEWEST_CODES)
        if (table.n_levels[unsigned(feature)] > 0) | (table.merged[unsigned(feature)] & narrow):
            fill_values(table, rules, scratch, summary, feature, lane)
            _recode(scratch, summary.n_rows, lane)
    n_positions = _place_rows(scratch, summary.n_rows, n_lanes)
    clear_histogram(scratch, 0, (n_positions + 1) * channels_per_position(rules, summary))
    for at in range(summary.n_rows):
        for lane in range(n_lanes):
            add_sample(rules, scratch, summary, at, lane, signed(scratch.positions[at, lane]))
    score_cuts(rules, scratch, summary, n_positions, 0)


@inline
def fill_values(table: Table, rules: Rules, scratch: Scratch, summary: Summary, feature: int, lane: int) -> None:
    """Put in `scratch.values` the numbers by which a feature orders the node's rows."""
    scratch.lanes[BY_VALUE, lane] = True
    if table.n_levels[unsigned(feature)]:
        fill_level_means(table, rules, scratch, summary, feature, lane)
    else:
        for at in range(summary.n_rows):
            scratch.values[at] = table.x[scratch.samples[unsigned(summary.start + at)]["row"], unsigned(feature)]


@inline
def code_layout(table: Table, n_rows: int) -> tuple[Bytes, int, int]:
    """The copy of the codes in which a node's rows lie closest, with its steps between rows and between features."""
    if n_rows * 16 > table.x.shape[0]:
        return table.by_feature, 1, table.x.shape[0]
    return table.by_row, table.x.shape[1], 1


@inline
def _gather_codes(table: Table, scratch: Scratch, summary: Summary, first: int, n_lanes: int) -> None:
    """Copy the features' codes to `scratch.codes`, and note their ranges."""
    source, row_step, feature_step = code_layout(table, summary.n_rows)
    for at in range(summary.n_rows):
        row_start = scratch.samples[unsigned(summary.start + at)]["row"] * row_step
        for lane in range(n_lanes):
            feature = scratch.features[unsigned(first + lane)]
            scratch.codes[at, lane] = source[unsigned(row_start + feature * feature_step)]
    low, high = spread(float(TOP_CODE)), spread(float(MISSING))
    for at in range(summary.n_rows):
        codes = load(scratch.codes, at)
        observed = where(codes > float(MISSING), codes, float(TOP_CODE))
        low, high = where(observed < low, observed, low), where(codes > high, codes, high)
    store(scratch.lanes, LOW_CODE, low)
    store(scratch.lanes, HIGH_CODE, high)


@inline
def _recode(scratch: Scratch, n_rows: int, lane: int) -> None:
    """Replace a lane's codes with `scratch.values`, spread evenly over all the codes."""
    values = scratch.values
    low, high = np.inf, -np.inf
    for at in range(n_rows):
        low, high = values[at] if values[at] < low else low, values[at] if values[at] > high else high
    shrink = 0.5 if high - low == np.inf else 1.0
    width = high * shrink - low * shrink if high > low else 1.0
    for at in range(n_rows):
        code = 1 + np.ceil((values[at] * shrink - low * shrink) / width * (TOP_CODE - 1))
        scratch.codes[at, lane] = signed(code if code == code else MISSING)
    scratch.lanes[LOW_CODE, lane], scratch.lanes[HIGH_CODE, lane] = 1, TOP_CODE if high > low else 1


@inline
def _place_rows(scratch: Scratch, n_rows: int, n_lanes: int) -> int:
    """Turn codes into positions, of which the lowest is 1. Returns the highest."""
    low, last = load(scratch.lanes, LOW_CODE), spread(0.0)
    width = load(scratch.lanes, HIGH_CODE) - low
    n_steps = float(min(_FEWEST_BINS + n_rows // _ROWS_PER_BIN, TOP_CODE - 1))
    step = where(width > n_steps, n_steps / width, 1.0)
    for at in range(n_rows):
        codes = load(scratch.codes, at)
        if n_rows <= _MOST_ROWS_RANKED:
            positions = spread(1.0)
            for other in range(n_rows):
                others = load(scratch.codes, other)
                positions = positions + where((others < codes) & (others > float(MISSING)), 1.0, 0.0)
        else:
            # Rounding up gives the lowest value, often a crowded zero, a bin of its own.
            positions = ceil((codes - low) * step) + 1.0
        positions = where(codes > float(MISSING), positions, 0.0)
        store(scratch.positions, at, positions)
        last = where(positions > last, positions, last)
    last = where(load(scratch.lanes, LANE_NUMBER) < float(n_lanes), last, 0.0)
    store(scratch.lanes, LAST_POSITION, last)
    return int(largest(last))
