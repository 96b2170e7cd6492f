"""Monotonic constraints, on a node's mean target. For two classes, that is the share of the second.

Each node has limits for its mean. A split on a constrained feature parts its limits at one value, and gives each child
the part on its own side. So every leaf on one side is at most every leaf on the other, whatever is split below.
A leaf is clipped to its limits. Refusing cuts that cross them instead would stop trees early, and predicts worse.
"""

from woodlot.forest.arrays import Bools
from woodlot.forest.growth.samples import row_at, weight_at
from woodlot.forest.growth.state import SQUARED_ERROR, GrowthData, Rules, Scratch, Summary
from woodlot.forest.jit import inline, unsigned
from woodlot.forest.lanes import Lanes, load, where
from woodlot.forest.nodes import EVERY_NUMBER


@inline
def keeps_order(
    rules: Rules, scratch: Scratch, summary: Summary, place: Lanes, left_weight: Lanes, left_sum: Lanes
) -> Bools:
    """Whether the sides' means are in the order that each lane's feature asks for. `left_sum` is of channel 1."""
    # Channel 0 has the class of the node's first row, which is `origin`.
    sign = 1.0 if rules.criterion == SQUARED_ERROR else 1 - 2 * summary.origin
    rise = (scratch.totals[1] * left_weight - left_sum * summary.weight) * sign
    # The cut after the last position parts off only the missing values, which have no place in the order.
    direction = where(place < load(scratch.search["last_position"]), load(scratch.search["direction"]), 0.0)
    in_order: Bools = direction * rise >= 0.0
    return in_order


@inline
def pass_on_limits(
    data: GrowthData, rules: Rules, scratch: Scratch, parent: int, start: int, n_left: int, n_rows: int
) -> None:
    """Set the limits of a split's children, whose rows begin at `start`."""
    if not rules.is_monotonic:
        return
    node, limits = scratch.nodes[parent], scratch.limits
    left, direction = parent + node["step"], data.directions[node["feature"]]
    for side in range(2):
        limits[left, side] = limits[left + 1, side] = limits[parent, side]
    if direction and node["value"] != EVERY_NUMBER:
        right = start + n_left
        middle = _mean(data, scratch, start, right) / 2 + _mean(data, scratch, right, start + n_rows) / 2
        lower_child, upper_child = (left, left + 1) if direction > 0 else (left + 1, left)
        limits[lower_child, 1] = limits[upper_child, 0] = within_limits(scratch, parent, middle)


@inline
def within_limits(scratch: Scratch, node: int, mean: float) -> float:
    return float(min(max(mean, scratch.limits[unsigned(node), 0]), scratch.limits[unsigned(node), 1]))


@inline
def _mean(data: GrowthData, scratch: Scratch, start: int, stop: int) -> float:
    origin, weight, moment = data.targets[row_at(scratch.samples, start)], 0.0, 0.0
    for at in range(start, stop):
        own = weight_at(scratch.samples, at, data.weights)
        weight, moment = weight + own, moment + own * (data.targets[row_at(scratch.samples, at)] - origin)
    return float(origin + moment / weight)
