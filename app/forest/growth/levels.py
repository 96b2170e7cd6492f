"""Categories. A node orders the levels by its own rows' targets, and then cuts that order as it would a number."""

import numpy as np

from app.forest.arrays import Floats, Out
from app.forest.growth.state import N_PRESENT_LEVELS, SQUARED_ERROR, Rules, Scratch, Summary, Table
from app.forest.jit import inline, signed, unsigned
from app.forest.nodes import LEVEL_LIST, LEVEL_MASK, MASK_LEVELS, Node
from app.forest.random import draw_below
from app.forest.ranking import MISSING


@inline
def level_code(table: Table, row: int, feature: int) -> int:
    """A row's level plus 1, or MISSING. Only a column with more levels than codes is read from `x`."""
    if not table.merged[unsigned(feature)]:
        return unsigned(table.by_row[unsigned(row * table.x.shape[1] + feature)])
    level = table.x[unsigned(row), unsigned(feature)]
    return unsigned(signed(level + 1 if level == level else MISSING))


@inline
def fill_level_means(table: Table, rules: Rules, scratch: Scratch, summary: Summary, feature: int, lane: int) -> None:
    """Give each of the node's rows, in `scratch.values`, the mean target of its level.

    For regression and for two classes, the best subset is a cut in that order. With more classes, the target is one
    random row's class against the rest.
    """
    sums, levels, values = scratch.level_sums, scratch.levels, scratch.values
    chosen = summary.origin
    if summary.n_channels > 2:
        chosen = scratch.samples[summary.start + draw_below(scratch.stream, summary.n_rows)]["target"]
    n_present = 0
    for at in range(summary.n_rows):
        sample = scratch.samples[unsigned(summary.start + at)]
        code = level_code(table, sample["row"], feature)
        target = sample["target"] - chosen if rules.criterion == SQUARED_ERROR else 1.0 * (sample["target"] == chosen)
        values[at] = levels[unsigned(n_present)] = signed(code)
        n_present += (sums[code, 0] == 0) & (code != unsigned(MISSING))
        sums[code, 0] += sample["weight"]
        sums[code, 1] += sample["weight"] * target
    scratch.lanes[N_PRESENT_LEVELS, lane] = n_present

    all_alike = True
    for slot in range(n_present):
        code = unsigned(levels[slot])
        sums[code, 1] /= sums[code, 0]
        all_alike &= sums[code, 1] == sums[unsigned(levels[0]), 1]
    sums[MISSING, 1] = np.nan
    for at in range(summary.n_rows):
        # When no subset gains anything, any order will do: a split may still open the way to one that gains.
        mean = sums[unsigned(signed(values[at])), 1]
        values[at] = values[at] if all_alike and mean == mean else mean
    levels[n_present] = MISSING
    for slot in range(n_present + 1):
        sums[unsigned(levels[slot]), 0] = sums[unsigned(levels[slot]), 1] = 0.0


@inline
def write_level_set(
    table: Table, scratch: Scratch, summary: Summary, lane: int, last_left: int, node: Node, n_extras: int
) -> None:
    """Record in the node the levels that go against its missing side. A list goes to the end of `scratch.extras`."""
    seen, levels = scratch.level_sums, scratch.levels
    n_listed = 0
    for at in range(summary.n_rows):
        code = level_code(table, scratch.samples[unsigned(summary.start + at)]["row"], node["feature"])
        against = (scratch.positions[at, lane] > last_left) != (node["missing_right"] != 0)
        levels[unsigned(n_listed)] = signed(code) - 1
        n_listed += against & (seen[code, 0] == 0) & (code != unsigned(MISSING))
        seen[code, 0] = against
    seen[MISSING, 0] = 0.0
    mask, highest = unsigned(0), 0
    for slot in range(n_listed):
        seen[unsigned(levels[slot] + 1), 0] = 0.0
        mask |= unsigned(1) << unsigned(levels[slot] & 63)
        highest = max(highest, levels[slot])
    if highest < MASK_LEVELS:
        node["kind"], node["value"] = LEVEL_MASK, np.uint64(mask).view(np.float64)
        return
    node["kind"], node["value"], scratch.extras[n_extras] = LEVEL_LIST, n_extras, n_listed
    for slot in range(n_listed):
        scratch.extras[n_extras + 1 + slot] = levels[slot]
    _heap_sort(scratch.extras, n_extras + 1, n_listed)


@inline
def _heap_sort(values: Out[Floats], start: int, length: int) -> None:
    unheaped, end = length // 2, length
    while end > 1:
        if unheaped:
            unheaped -= 1
        else:
            end -= 1
            values[start], values[start + end] = values[start + end], values[start]
        parent = unheaped
        while 2 * parent + 1 < end:
            child = 2 * parent + 1
            child += child + 1 < end and values[start + child + 1] > values[start + child]
            if values[start + parent] >= values[start + child]:
                break
            values[start + parent], values[start + child] = values[start + child], values[start + parent]
            parent = child
