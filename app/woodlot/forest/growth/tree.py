"""Grow whole trees: depth first, or best first under a limit on leaves."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Bytes, Bytes2, Floats, Ints, Out, Words
from woodlot.forest.growth.choosing import NO_CUT, find_cut
from woodlot.forest.growth.monotonic import pass_on_limits
from woodlot.forest.growth.samples import DRAWS_SHIFT, other_half, row_at
from woodlot.forest.growth.splitting import partition, write_split
from woodlot.forest.growth.state import Frontier, GrowthData, Rules, Scratch
from woodlot.forest.growth.summary import summarise, write_leaf
from woodlot.forest.jit import inline, kernel, signed, subkernel, unsigned
from woodlot.forest.nodes import LEVEL_LIST, Nodes
from woodlot.forest.sampling import Bagging, draw_bag

OUT_OF_ROOM = -1
GAIN_UNIT = 2.0**-44  # of one tree's total impurity decrease


class Grown(NamedTuple):
    """Where a batch of trees is written. The first three are as in `Trees`."""

    nodes: Out[Nodes]
    roots: Out[Ints]
    extras: Out[Floats]
    in_bag: Out[Bytes2]
    gains: Out[Ints]


@kernel
def grow_batch(data: GrowthData, rules: Rules, bagging: Bagging, seeds: Words, scratch: Scratch, grown: Grown) -> int:
    """Grow a tree from each seed. Returns the length of `grown.extras`, or OUT_OF_ROOM if lists don't fit."""
    n_extras = 0
    for tree in range(len(seeds)):
        scratch.stream[0] = seeds[tree]
        draw_bag(bagging, scratch.stream, scratch.group_counts, grown.in_bag[tree])
        n_nodes, n_own_extras = _grow(data, rules, scratch, grown.in_bag[tree])
        if n_own_extras == OUT_OF_ROOM or n_extras + n_own_extras > len(grown.extras):
            return OUT_OF_ROOM
        n_extras = _write_breadth_first(scratch, n_nodes, grown, grown.roots[tree], n_extras)
        grown.roots[tree + 1] = grown.roots[tree] + n_nodes
    return n_extras


@inline
def _grow(data: GrowthData, rules: Rules, scratch: Scratch, counts: Bytes) -> tuple[int, int]:
    """Grow one tree in `scratch.nodes`. Returns the numbers of nodes and of extras."""
    n_rows, tree_weight = _fill_bag(data, scratch, counts)
    # A side must weigh more than this, so the limit itself is let through by taking the float below it.
    min_side_weight = np.nextafter(rules.min_weight_fraction_leaf * tree_weight, 0.0)
    longest_list = max(len(scratch.levels), 2 * len(scratch.totals))
    nodes, frontier = scratch.nodes, scratch.frontier
    n_nodes, n_extras, n_pending = 1, 0, 0
    # Nodes from `unseen` on are yet to be looked at: the root, or the children of the latest split.
    unseen, start, n_left, depth = 0, 0, n_rows, 0
    while True:
        has_room = rules.max_leaf_nodes == 0 or n_nodes // 2 + 1 < rules.max_leaf_nodes
        if unseen == n_nodes:
            if n_pending == 0:
                return n_nodes, n_extras
            n_pending -= 1
            if rules.max_leaf_nodes:
                _pop_best(frontier, n_pending)
            pending = frontier[unsigned(n_pending)]
            at, start, n_rows, depth = pending["node"], pending["start"], pending["n_rows"], pending["depth"]
            if has_room:
                nodes[unsigned(at)]["step"], scratch.node_gains[unsigned(at)] = n_nodes - at, pending["gain"]
                start, n_left = other_half(scratch.samples, start), pending["n_left"]
                pass_on_limits(data, rules, scratch, at, start, n_left, n_rows)
                n_nodes, depth = n_nodes + 2, depth + 1
                continue
            n_own = n_rows
        else:
            at, n_own = unseen, n_left
            unseen, n_left = unseen + 1, n_rows - n_left
        if n_extras + longest_list > len(scratch.extras):
            return n_nodes, OUT_OF_ROOM

        node, summary = nodes[unsigned(at)], summarise(data, rules, scratch, at, start, n_own, min_side_weight)
        is_mixed, is_big = summary.impurity > rules.min_impurity_split, n_own >= rules.min_samples_split
        cut = NO_CUT
        if has_room & is_mixed & is_big & (depth < rules.max_depth):
            cut = find_cut(data, rules, scratch, summary)
        if cut.gain >= rules.min_impurity_decrease * tree_weight:
            n_extras = write_split(data, rules, scratch, summary, cut, node, n_extras)
            pending = frontier[unsigned(n_pending)]
            pending["gain"], pending["node"], pending["n_left"] = cut.gain, at, partition(scratch, summary, cut)
            pending["start"], pending["n_rows"], pending["depth"] = start, n_own, depth
            n_pending += 1
            if rules.max_leaf_nodes:
                _sift_up(frontier, n_pending - 1)
        else:
            n_extras = write_leaf(rules, scratch, summary, node, n_extras)
        start += n_own


@inline
def _fill_bag(data: GrowthData, scratch: Scratch, counts: Bytes) -> tuple[int, float]:
    """Start a tree afresh. Returns how many distinct rows it has, and their weight."""
    for feature in range(len(scratch.features)):
        scratch.features[feature], scratch.constant_in[feature, 1] = feature, 0
    n_rows, n_draws, weight = 0, 0, 0.0  # without weights, an integer sum spares each row the wait for a float one
    for at in range(len(data.rows)):
        row = unsigned(row_at(data.rows, at))
        count = signed(counts[row])
        scratch.samples[unsigned(n_rows)] = data.rows[at] | count << DRAWS_SHIFT
        n_rows, n_draws = n_rows + (count > 0), n_draws + count
        if len(data.weights):
            weight += count * data.weights[row]
    return n_rows, weight if len(data.weights) else float(n_draws)


@subkernel
def _sift_up(heap: Out[Frontier], at: int) -> None:
    while at and heap[at]["gain"] > heap[(at - 1) // 2]["gain"]:
        _swap(heap, at, (at - 1) // 2)
        at = (at - 1) // 2


@subkernel
def _pop_best(heap: Out[Frontier], last: int) -> None:
    """Move the largest gain to `heap[last]`, and leave a heap before it."""
    _swap(heap, 0, last)
    at = 0
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += child + 1 < last and heap[child + 1]["gain"] > heap[child]["gain"]
        if heap[at]["gain"] >= heap[child]["gain"]:
            break
        _swap(heap, at, child)
        at = child


@subkernel
def _swap(heap: Out[Frontier], first: int, second: int) -> None:
    spare = len(heap) - 1
    heap[spare] = heap[first]
    heap[first] = heap[second]
    heap[second] = heap[spare]


@subkernel
def _write_breadth_first(scratch: Scratch, n_nodes: int, grown: Grown, root: int, n_extras: int) -> int:
    """Append the finished tree to `grown`. Returns the new length of `grown.extras`."""
    queue, total_gain = scratch.queue, 0.0
    queue[0], n_queued = 0, 1
    for at in range(n_nodes):
        old = queue[at]
        grown.nodes[unsigned(root + at)] = scratch.nodes[unsigned(old)]
        node = grown.nodes[unsigned(root + at)]
        is_split = node["step"] != 0
        queue[unsigned(n_queued)], queue[unsigned(n_queued + 1)] = old + node["step"], old + node["step"] + 1
        node["step"] = (n_queued - at) * is_split
        n_queued += 2 * is_split
        scratch.node_gains[unsigned(old)] = scratch.node_gains[unsigned(old)] if is_split else 0.0
        total_gain += scratch.node_gains[unsigned(old)]
        if node["kind"] >= LEVEL_LIST:
            first, node["value"] = int(node["value"]), n_extras
            for entry in range(first, first + 1 + int(scratch.extras[first])):
                grown.extras[n_extras] = scratch.extras[entry]
                n_extras += 1
    if total_gain > 0:
        for at in range(n_nodes):
            grown.gains[scratch.nodes[at]["feature"]] += int(scratch.node_gains[at] / total_gain / GAIN_UNIT)
    return n_extras
