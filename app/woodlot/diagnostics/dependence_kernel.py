"""Average the predictions for a set of rows, with one feature set to each value of a grid.

Rows and grid values go down a tree together. A split on the chosen feature divides the grid and passes all rows both
ways; any other split divides the rows and passes the grid both ways. No node is visited twice, and a row takes more
than one path only below a split on that feature.
"""

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Floats3, Ints, Out
from woodlot.forest.jit import kernel, subkernel, unsigned
from woodlot.forest.nodes import Trees, count_terms, goes_right, is_leaf, leaf_term


@subkernel
def _divide(trees: Trees, at: int, x: Floats2, column: int, members: Out[Ints], start: int, stop: int) -> int:
    """Reorder `members[start:stop]` so that the rows of `x` that go left come first. Returns where they end."""
    node, middle = trees.nodes[at], start
    for position in range(start, stop):
        member = members[unsigned(position)]
        members[unsigned(position)] = members[unsigned(middle)]
        members[unsigned(middle)] = member
        middle += not goes_right(node, x[unsigned(member), unsigned(column)], trees.extras)
    return middle


@subkernel
def _add_leaf(
    trees: Trees, at: int, rows: Ints, weights: Floats, values: Ints, typical: float, out: Out[Floats3]
) -> None:
    total = 0.0
    for position in range(len(rows) if len(out) == 1 else 0):
        total += weights[unsigned(rows[position])]
    for term in range(count_terms(trees, at)):
        output, value = leaf_term(trees, at, term, out.shape[2])
        for position in range(1 if len(out) == 1 else len(rows)):
            row = unsigned(0 if len(out) == 1 else rows[position])
            amount = (total if len(out) == 1 else weights[row]) * (value - typical)
            for place in range(len(values)):
                out[row, unsigned(values[place]), unsigned(output)] += amount


@kernel
def add_grid_outputs(
    trees: Trees,
    x: Floats2,
    rows: Out[Ints],
    weights: Floats,
    feature: int,
    grid: Floats2,
    typical: float,
    out: Out[Floats3],
) -> None:
    """Add the trees' weighted outputs, less `typical`, to `out` (row of `x`, grid value, output).

    If `out` has one row, it gets the sum of them all. `grid` is one column.
    """
    values = np.arange(len(grid))
    for tree in range(len(trees.roots) - 1):
        # Each entry is a node, a range of `rows` and a range of `values`. Work on one entry reorders its ranges but
        # keeps their members, so the entries that wait can share them.
        waiting = [(trees.roots[tree], 0, len(rows), 0, len(values))]
        while waiting:
            at, first_row, last_row, first_value, last_value = waiting.pop()
            if first_row == last_row or first_value == last_value:
                continue
            node = trees.nodes[at]
            left = at + np.int64(node["step"])
            if is_leaf(node):
                _add_leaf(trees, at, rows[first_row:last_row], weights, values[first_value:last_value], typical, out)
            elif node["feature"] == feature:
                middle = _divide(trees, at, grid, 0, values, first_value, last_value)
                waiting.append((left + 1, first_row, last_row, middle, last_value))
                waiting.append((left, first_row, last_row, first_value, middle))
            else:
                middle = _divide(trees, at, x, int(node["feature"]), rows, first_row, last_row)
                waiting.append((left + 1, middle, last_row, first_value, last_value))
                waiting.append((left, first_row, middle, first_value, last_value))
