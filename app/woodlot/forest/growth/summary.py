"""Sum up a node's rows, and turn the sums into a leaf."""

import math

from woodlot.forest.growth.monotonic import within_limits
from woodlot.forest.growth.samples import DRAWS_SHIFT, label_of, row_at, weight_at
from woodlot.forest.growth.state import GINI, SQUARED_ERROR, GrowthData, Rules, Scratch, Summary
from woodlot.forest.jit import inline, unsigned
from woodlot.forest.lanes import (
    LANE_BITS,
    N_LANES,
    Lanes,
    load,
    make_pair,
    spread,
    store_pair,
    store_pairs,
    total,
    where,
)
from woodlot.forest.nodes import LEAF, MIXED_LEAF, Node
from woodlot.forest.words import gather_by_low_halves, load_words_at, mask_bits, words_to_floats


@inline
def summarise(
    data: GrowthData, rules: Rules, scratch: Scratch, node: int, start: int, n_rows: int, min_side_weight: float
) -> Summary:
    """Also fills `scratch.totals` and `scratch.amounts`. A pure node's impurity is -1, whatever the rounding."""
    samples, totals = scratch.samples, scratch.totals
    if rules.criterion == SQUARED_ERROR:
        origin = data.targets[unsigned(row_at(samples, start))]
        squares, varies = _add_up_targets(data, scratch, start, n_rows, origin)
        weight, score = totals[0], totals[1] * totals[1] / totals[0]
        impurity = max(squares - score, 0.0) / weight if varies else -1.0
        return Summary(node, start, n_rows, 2, weight, origin, impurity, score, min_side_weight)

    # The classes are in order, so the two ends tell whether there is only one, or room for only two.
    first, last = label_of(samples[unsigned(start)]), label_of(samples[unsigned(start + n_rows - 1)])
    scratch.labels[0], scratch.labels[1], n_channels = first, last, 2
    if first == last:
        return Summary(node, start, n_rows, 1, 1.0, float(first), -1.0, 0.0, min_side_weight)
    if abs(first - last) == 1:
        weight = _add_up_two_classes(data, scratch, start, n_rows)
    else:
        weight, n_channels = _add_up_classes(data, scratch, start, n_rows)
    score = 0.0
    for channel in range(n_channels):
        share = totals[channel] / weight
        score += totals[channel] * (share if rules.criterion == GINI or share == 0 else math.log2(share))
    impurity = max((rules.criterion == GINI) - score / weight, 0.0)
    return Summary(node, start, n_rows, n_channels, weight, float(first), impurity, score, min_side_weight)


@inline
def _four_weights(data: GrowthData, scratch: Scratch, at: int, n_remaining: int) -> Lanes:
    """Those past the node's last row are 0."""
    weights = words_to_floats(load_words_at(scratch.samples, at) >> DRAWS_SHIFT)
    if len(data.weights):
        weights = weights * gather_by_low_halves(data.weights, scratch.samples, at)
    return where(load(scratch.search["lane_number"]) < float(n_remaining), weights, 0.0)


@inline
def _add_up_targets(data: GrowthData, scratch: Scratch, start: int, n_rows: int, origin: float) -> tuple[float, bool]:
    """Returns the weighted sum of squares about the origin, and whether any target is not there."""
    weight = moment = squares = spread(0.0)
    varies = 0
    for at in range(0, n_rows, N_LANES):
        weights = _four_weights(data, scratch, start + at, n_rows - at)
        offsets = gather_by_low_halves(data.targets, scratch.samples, start + at) - origin
        moments = weights * offsets
        store_pairs(scratch.amounts, weights, moments, at >> LANE_BITS)
        weight, moment, squares = weight + weights, moment + moments, squares + moments * offsets
        varies |= mask_bits((weights > 0.0) & (offsets != 0.0))
    scratch.totals[0], scratch.totals[1] = total(weight), total(moment)
    return total(squares), varies != 0


@inline
def _add_up_two_classes(data: GrowthData, scratch: Scratch, start: int, n_rows: int) -> float:
    first_total = second_total = spread(0.0)
    first_label = scratch.labels[0]
    for at in range(0, n_rows, N_LANES):
        weights = _four_weights(data, scratch, start + at, n_rows - at)
        firsts = where(label_of(load_words_at(scratch.samples, start + at)) == first_label, weights, 0.0)
        store_pairs(scratch.amounts, firsts, weights - firsts, at >> LANE_BITS)
        first_total, second_total = first_total + firsts, second_total + (weights - firsts)
    scratch.totals[0], scratch.totals[1] = total(first_total), total(second_total)
    return float(scratch.totals[0] + scratch.totals[1])


@inline
def _add_up_classes(data: GrowthData, scratch: Scratch, start: int, n_rows: int) -> tuple[float, int]:
    """Returns the weight, and the number of classes."""
    samples, totals, labels = scratch.samples, scratch.totals, scratch.labels
    channel, label, weight = 0, labels[0], 0.0
    for at in range(n_rows):
        sample, own = samples[unsigned(start + at)], weight_at(samples, start + at, data.weights)
        channel += label_of(sample) != label
        label, weight, second = label_of(sample), weight + own, own * (channel & 1)
        store_pair(scratch.amounts, 2 * at, make_pair(own - second, second))
        scratch.pairs[at], totals[unsigned(channel)], labels[unsigned(channel)] = channel >> 1, weight, label
    totals[unsigned(channel + 1)] = 0.0  # an odd channel's partner
    for later in range(channel, 0, -1):
        totals[unsigned(later)] -= totals[unsigned(later - 1)]
    return weight, channel + 1


@inline
def write_leaf(rules: Rules, scratch: Scratch, summary: Summary, node: Node, n_extras: int) -> int:
    """Returns the new length of `scratch.extras`."""
    totals, labels, extras = scratch.totals, scratch.labels, scratch.extras
    node["step"], node["feature"], node["kind"], node["missing_right"] = 0, 0, LEAF, 0
    if rules.criterion == SQUARED_ERROR:
        mean = summary.origin + totals[1] / summary.weight
        node["value"] = (within_limits(scratch, summary.node, mean) if rules.is_monotonic else mean) * rules.target_unit
        return n_extras
    n_channels, weight = summary.n_channels, summary.weight
    if rules.is_monotonic:
        n_channels, weight = _limit_shares(scratch, summary), 1.0
    heaviest = 0
    for channel in range(1, n_channels):
        own, best = totals[channel], totals[heaviest]
        if own > best or (own == best and labels[channel] < labels[heaviest]):
            heaviest = channel
    node["value"] = labels[heaviest]
    if n_channels == 1 or not rules.keeps_shares:
        return n_extras
    node["kind"], node["value"], extras[n_extras] = MIXED_LEAF, n_extras, 2 * n_channels
    for pair in range(n_channels):
        channel = (heaviest + pair) % n_channels
        extras[n_extras + 1 + 2 * pair] = labels[channel]
        extras[n_extras + 2 + 2 * pair] = totals[channel] / weight
    return n_extras + 1 + 2 * n_channels


@inline
def _limit_shares(scratch: Scratch, summary: Summary) -> int:
    """Replace the totals of two classes with shares that keep to the node's limits. Returns how many are above 0."""
    totals, labels = scratch.totals, scratch.labels
    share = labels[0] if summary.n_channels == 1 else totals[labels[1]] / summary.weight
    share = within_limits(scratch, summary.node, share)
    labels[0], labels[1], totals[0], totals[1] = share == 1, 1, 1 - share, share
    return 1 + (0 < share < 1)
