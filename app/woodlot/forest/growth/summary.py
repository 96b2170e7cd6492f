"""Sum up a node's rows, and turn the sums into a leaf."""

import math

from woodlot.forest.growth.monotonic import within_limits
from woodlot.forest.growth.state import GINI, SQUARED_ERROR, Rules, Scratch, Summary
from woodlot.forest.jit import inline, unsigned
from woodlot.forest.nodes import LEAF, MIXED_LEAF, Node


@inline
def summarise(rules: Rules, scratch: Scratch, node: int, start: int, n_rows: int, min_side_weight: float) -> Summary:
    """Also fills `scratch.totals`, and each row's channel. A pure node's impurity is -1, whatever the rounding."""
    samples, totals, labels = scratch.samples, scratch.totals, scratch.labels
    origin = samples[unsigned(start)]["target"]
    if rules.criterion == SQUARED_ERROR:
        weight, moment, squares, varies = 0.0, 0.0, 0.0, False
        for at in range(unsigned(start), unsigned(start + n_rows)):
            offset = samples[at]["target"] - origin
            weight += samples[at]["weight"]
            moment += samples[at]["weight"] * offset
            squares += samples[at]["weight"] * offset * offset
            varies |= offset != 0
        totals[0], totals[1] = weight, moment
        score = moment * moment / weight
        impurity = max(squares - score, 0.0) / weight if varies else -1.0
        return Summary(node, start, n_rows, 2, weight, origin, impurity, score, min_side_weight)

    # The rows of a class are always next to each other, so the two ends tell whether there is only one.
    if samples[unsigned(start + n_rows - 1)]["target"] == origin:
        labels[0] = samples[unsigned(start)]["label"]
        return Summary(node, start, n_rows, 1, 1.0, origin, -1.0, 0.0, min_side_weight)
    last, label, weight = 0, samples[unsigned(start)]["label"], 0.0
    for at in range(unsigned(start), unsigned(start + n_rows)):
        last += samples[at]["label"] != label
        label, weight = samples[at]["label"], weight + samples[at]["weight"]
        samples[at]["channel"], totals[unsigned(last)], labels[unsigned(last)] = last, weight, label
    n_channels, before, score = last + 1, 0.0, 0.0
    for channel in range(n_channels):
        total = totals[channel] - before
        totals[channel], before = total, totals[channel]
        share = total / weight
        score += total * (share if rules.criterion == GINI or share == 0 else math.log2(share))
    totals[unsigned(n_channels)] = 0.0  # an odd channel's partner
    impurity = max((rules.criterion == GINI) - score / weight, 0.0)
    return Summary(node, start, n_rows, n_channels, weight, origin, impurity, score, min_side_weight)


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
        total, best = totals[channel], totals[heaviest]
        if total > best or (total == best and labels[channel] < labels[heaviest]):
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
