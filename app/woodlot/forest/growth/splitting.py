"""Carry out a cut: write it to its node in the table's own units, and part the node's rows."""

import numpy as np

from woodlot.forest.growth.choosing import Cut
from woodlot.forest.growth.levels import write_level_set
from woodlot.forest.growth.quads import QUAD_ROWS, full_quad, lane_bits, lane_maxima, load_quad
from woodlot.forest.growth.samples import move_four, move_one, other_half, row_at
from woodlot.forest.growth.state import MOST_ROWS_BY_VALUE, RANDOM, GrowthData, Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, store, where
from woodlot.forest.nodes import CUT, EVERY_NUMBER, LEVEL_LIST, Node
from woodlot.forest.ranking import TOP_CODE


@inline
def write_split(
    data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, cut: Cut, node: Node, n_extras: int
) -> int:
    """Returns the new length of `scratch.extras`."""
    node["feature"], node["kind"], node["missing_right"] = cut.feature, CUT, cut.missing_right
    if data.n_levels[unsigned(cut.feature)]:
        write_level_set(data, scratch, summary, cut.block * N_LANES + cut.lane, cut.last_left, node, n_extras)
        return n_extras + (int(scratch.extras[n_extras]) + 1 if node["kind"] == LEVEL_LIST else 0)
    if rules.method == RANDOM and summary.n_rows <= MOST_ROWS_BY_VALUE:
        node["value"] = cut.threshold
        return n_extras
    below, above = _gap_in_values(data, scratch, summary, cut) if cut.by_value else _gap(data, scratch, summary, cut)
    # The cut must be finite, with below <= cut < above, even for neighbouring or huge doubles.
    is_drawn = rules.method == RANDOM and below <= cut.threshold < above
    middle = cut.threshold if is_drawn else below / 2 + above / 2
    node["value"] = EVERY_NUMBER if above == np.inf else middle if below <= middle < above else below
    return n_extras


@inline
def _gap(data: GrowthData, scratch: Scratch, summary: Summary, cut: Cut) -> tuple[float, float]:
    """The highest number on the left of a cut and the lowest on its right, as far as their codes tell."""
    highest, lowest_from_top = full_quad(0), full_quad(0)
    for row in range(cut.block, cut.block + summary.n_rows, QUAD_ROWS):
        codes, on_right = load_quad(scratch.codes, row), load_quad(scratch.positions, row) > cut.last_left
        left, right = where(on_right, 0, codes), where(on_right, TOP_CODE + 1 - codes, 0)
        highest = where(left > highest, left, highest)
        lowest_from_top = where(right > lowest_from_top, right, lowest_from_top)
    store(scratch.search["low_code"], lane_maxima(highest))
    store(scratch.search["high_code"], TOP_CODE + 1.0 - lane_maxima(lowest_from_top))
    last_code = int(scratch.search["low_code"][unsigned(cut.lane)])
    next_code = int(scratch.search["high_code"][unsigned(cut.lane)])
    above = data.bounds[unsigned(cut.feature), unsigned(next_code), 0] if next_code <= TOP_CODE else np.inf
    return data.bounds[unsigned(cut.feature), unsigned(last_code), 1], above


@inline
def _gap_in_values(data: GrowthData, scratch: Scratch, summary: Summary, cut: Cut) -> tuple[float, float]:
    below, above = -np.inf, np.inf
    for at in range(summary.n_rows):
        value = data.x[unsigned(row_at(scratch.samples, summary.start + at)), unsigned(cut.feature)]
        on_right = scratch.positions[unsigned((cut.block + at) * N_LANES + cut.lane)] > cut.last_left
        below = value if (not on_right) & (value > below) else below
        above = value if on_right & (value < above) else above
    return below, above


@inline
def partition(scratch: Scratch, summary: Summary, cut: Cut) -> int:
    """Move a node's samples to the other half, left ones first. Returns how many went left."""
    samples, moved = scratch.samples, other_half(scratch.samples, summary.start)
    ends, n_single = (moved, moved + summary.n_rows), summary.n_rows & (QUAD_ROWS - 1)
    # Taking 1 wraps the missing position, 0, around to the far right.
    shift = signed(cut.missing_right)
    for at in range(n_single):
        position = scratch.positions[unsigned((cut.block + at) * N_LANES + cut.lane)]
        ends = move_one(samples, summary.start + at, signed((position - shift) & 0xFFFF > cut.last_left - shift), ends)
    for at in range(n_single, summary.n_rows, QUAD_ROWS):
        on_right = load_quad(scratch.positions, cut.block + at) - shift > cut.last_left - shift
        ends = move_four(samples, summary.start + at, lane_bits(on_right, cut.lane), ends)
    return ends[0] - moved
