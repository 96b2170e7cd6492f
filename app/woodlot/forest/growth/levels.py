"""Categories. A node orders the levels by its own rows' targets, and then cuts that order as it would a number."""

import numpy as np

from woodlot.forest.arrays import Floats
from woodlot.forest.growth.histogram import add_pair
from woodlot.forest.growth.samples import label_of, row_at
from woodlot.forest.growth.sorting import merge_sort
from woodlot.forest.growth.state import SQUARED_ERROR, GrowthData, Rules, Scratch, Summary, code_layout
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, load_pair, make_pair
from woodlot.forest.nodes import BLOCK_LEVELS, LEVEL_LIST, LEVEL_MASK, MASK_LEVELS, Node
from woodlot.forest.random import draw_below
from woodlot.forest.ranking import MISSING


@inline
def order_levels(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, feature: int, lane: int) -> int:
    """List the node's levels in `scratch.levels`, and their mean targets in `scratch.values`. Returns how many.

    For regression and for two classes, the best subset is a cut in that order. With more classes, the target is one
    random row's class against the rest.
    """
    sums, levels, values = scratch.level_sums, scratch.levels, scratch.values
    _read_levels(data, scratch, summary, feature)
    # The two sums are those of the node's pair of channels. With more classes, of the chosen one and of the rest.
    chosen, is_regression, n_present = -1, rules.criterion == SQUARED_ERROR, 0
    if summary.n_channels > 2:
        chosen = label_of(scratch.samples[summary.start + draw_below(scratch.stream, summary.n_rows)])
    # With few levels, it costs less to look for those present afterwards than to note them row by row.
    n_codes = data.n_levels[unsigned(feature)] + 1
    has_few_levels = n_codes <= 2 * summary.n_rows
    sums[2 * MISSING] = 1.0
    for at in range(summary.n_rows):
        code, amounts = signed(scratch.row_levels[at]), load_pair(scratch.amounts, 2 * at)
        if chosen >= 0:
            weight = scratch.amounts[unsigned(2 * at)] + scratch.amounts[unsigned(2 * at + 1)]
            rest = weight * (label_of(scratch.samples[unsigned(summary.start + at)]) != chosen)
            amounts = make_pair(weight - rest, rest)
        if not has_few_levels:
            levels[unsigned(n_present)] = code
            n_present += not _is_present(sums, code)
        add_pair(sums, 2 * code, amounts)
    for code in range(1, n_codes if has_few_levels else 0):
        levels[unsigned(n_present)] = code
        n_present += _is_present(sums, code)
    sums[2 * MISSING] = sums[2 * MISSING + 1] = 0.0
    all_alike = True
    for slot in range(n_present):
        first, second = unsigned(2 * levels[slot]), unsigned(2 * levels[slot] + 1)
        values[slot] = sums[second] / (sums[first] if is_regression else sums[first] + sums[second])
        sums[first] = sums[second] = 0.0
        all_alike &= values[slot] == values[0]
    if all_alike:
        # No subset gains anything, so any order will do: a split may still open the way to one that gains.
        for slot in range(n_present):
            values[slot] = levels[slot]
    scratch.search["n_present_levels"][lane] = n_present
    return n_present


@inline
def _is_present(sums: Floats, code: int) -> bool:
    return bool((sums[unsigned(2 * code)] != 0) | (sums[unsigned(2 * code + 1)] != 0))


@inline
def _read_levels(data: GrowthData, scratch: Scratch, summary: Summary, feature: int) -> None:
    """Fill `scratch.row_levels`. Only a column with more levels than there are codes is read from `x`."""
    codes, row_step, feature_step = code_layout(data, summary.n_rows)
    if data.merged[unsigned(feature)]:
        for at in range(summary.n_rows):
            level = data.x[unsigned(row_at(scratch.samples, summary.start + at)), unsigned(feature)]
            scratch.row_levels[at] = signed(level + 1 if level == level else MISSING)
    else:
        for at in range(summary.n_rows):
            row = row_at(scratch.samples, summary.start + at)
            scratch.row_levels[at] = codes[unsigned(row * row_step + feature * feature_step)]


@inline
def write_level_set(
    data: GrowthData,
    scratch: Scratch,
    summary: Summary,
    first_position: int,
    last_left: int,
    node: Node,
    n_extras: int,
) -> None:
    """Record in the node the levels that go against its missing side. A list goes to the end of `scratch.extras`."""
    _read_levels(data, scratch, summary, signed(node["feature"]))
    missing_right, mask, high_bits = node["missing_right"] != 0, 0, 0
    for at in range(summary.n_rows):
        against = (scratch.positions[unsigned(first_position + at * N_LANES)] > last_left) != missing_right
        code = scratch.row_levels[at] = scratch.row_levels[at] * against
        mask, high_bits = mask | 1 << (code & 63), high_bits | code
    if high_bits <= MASK_LEVELS:
        node["kind"], node["value"] = LEVEL_MASK, np.uint64(unsigned(mask) >> unsigned(1)).view(np.float64)
        return
    node["kind"], node["value"] = LEVEL_LIST, n_extras
    _write_blocks(scratch, summary.n_rows, n_extras)


@inline
def _write_blocks(scratch: Scratch, n_rows: int, start: int) -> None:
    """List the levels in `scratch.row_levels` as blocks. If few blocks are empty, those too, so none needs seeking."""
    bits, used, extras = scratch.level_bits, scratch.levels, scratch.extras
    n_used = highest = 0
    bits[0] = 1  # block b is kept at b + 1, which leaves 0 for the rows that are not listed
    for at in range(n_rows):
        shifted = signed(scratch.row_levels[at]) + BLOCK_LEVELS - 1
        place = used[unsigned(n_used)] = shifted >> 5
        n_used += bits[unsigned(place)] == 0
        bits[unsigned(place)] |= 1 << (shifted & 31)
        highest = max(highest, place)
    is_full = highest <= 2 * n_used + 2
    if not is_full:
        for slot in range(n_used):
            scratch.level_values[used[slot]] = used[slot]
        merge_sort(scratch.level_values, used, scratch.row_levels, 0, n_used)
    n_blocks = extras[start] = highest if is_full else n_used
    for slot in range(n_blocks):
        place = slot + 1 if is_full else signed(used[slot])
        extras[start + 1 + slot], bits[place] = (place - 1 << BLOCK_LEVELS) + bits[place], 0
