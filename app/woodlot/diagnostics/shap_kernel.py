"""Exact path-dependent TreeSHAP, in time linear in the nodes.

For a leaf of value v and a feature j on its path, let z_j be the share of the cover that passes all the path's splits
on j, and o_j be 1 if the row passes them, else 0. With f_j(t) = z_j (1 - t) + o_j t, the leaf gives feature i

    v * integral over 0..1 of  (o_i - z_i) / f_i(t) * product over j of f_j(t)  dt.

The integrand is a polynomial of lower degree than the number of features on the path, so Gauss-Legendre quadrature with
half that many points is exact. Every f_j is positive at those points: nothing cancels, however deep the tree.

The product is carried down the tree and the sum of v * product back up. Each edge then gives its feature the change
in (o - z) / f that it causes, times that sum; along a path, the changes add up to the leaf's own term. The innermost
loops run over a block of rows, one to a lane, so that they compile to vector instructions.

Each output is a pass of its own over just the branches whose leaves feed it, which keeps many classes cheap.
"""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Floats3, Ints, Ints2, Out
from woodlot.forest.jit import inline, kernel, subkernel
from woodlot.forest.nodes import CUT, Trees, count_terms, goes_right, is_leaf, leaf_term

# How a lane's row stands with an edge's feature. A float, so that it fills a vector as the products do.
_LEFT_EARLIER, _LEAVES_HERE, _FOLLOWS = 0.0, 1.0, 2.0

# Columns of `shapes`, a line per tree. An edge is walked once for each leaf term below it, at most.
N_SHAPE_COLUMNS = 4
DEPTH, N_PATH_FEATURES, N_TERMS, N_EDGE_VISITS = range(N_SHAPE_COLUMNS)


class Chunk(NamedTuple):
    """Some trees, and the most that any of them needs."""

    trees: Ints
    max_depth: int
    max_terms: int  # nodes or leaf terms
    n_points: int


class _Path(NamedTuple):
    """The edges from the root to the current node, by depth. Depth 0 stands for no edge."""

    nodes: Out[Ints]
    earlier: Out[Ints]  # the depth of the edge before it with the same feature, or 0
    shares: Out[Floats]  # z for its feature
    latest: Out[Ints]  # (n_features,) the depth of each feature's last edge, or 0
    states: Out[Floats2]  # (depth, lane)
    products: Out[Floats3]  # (depth, point, lane)
    sums: Out[Floats3]  # (depth, point, lane)


@kernel
def measure_trees(
    trees: Trees, covers: Floats, typical: float, n_features: int, shapes: Out[Ints2], means: Out[Floats]
) -> None:
    """Fill `shapes`, and add to `means` the mean over trees of their cover-weighted leaves, less `typical`."""
    n_trees, n_outputs = len(trees.roots) - 1, len(means)
    uses = np.zeros(n_features, np.int64)
    for tree in range(n_trees):
        root = trees.roots[tree]
        path = np.zeros(trees.roots[tree + 1] - root, np.int64)
        at, depth, n_used = root, 0, 0
        while True:
            while not is_leaf(trees.nodes[at]):
                path[depth] = at
                n_used += uses[trees.nodes[at]["feature"]] == 0
                uses[trees.nodes[at]["feature"]] += 1
                at, depth = at + np.int64(trees.nodes[at]["step"]), depth + 1
            shapes[tree, DEPTH] = max(shapes[tree, DEPTH], depth)
            shapes[tree, N_PATH_FEATURES] = max(shapes[tree, N_PATH_FEATURES], n_used)
            for term in range(count_terms(trees, at)):
                output, value = leaf_term(trees, at, term, n_outputs)
                means[output] += covers[at] / covers[root] * (value - typical) / n_trees
                shapes[tree, N_TERMS] += 1
                shapes[tree, N_EDGE_VISITS] += depth
            while depth and at != path[depth - 1] + trees.nodes[path[depth - 1]]["step"]:
                at, depth = path[depth - 1], depth - 1
                uses[trees.nodes[at]["feature"]] -= 1
                n_used -= uses[trees.nodes[at]["feature"]] == 0
            if depth == 0:
                break
            at += 1


@subkernel
def _list_terms(trees: Trees, tree: int, parents: Out[Ints], first: Out[Ints], terms: Out[Ints2]) -> None:
    """Chain each output's (leaf, term, next) entries from `first[output]`. Nodes count from the root; 0 is the end."""
    root, n_entries = trees.roots[tree], 0
    for node in range(trees.roots[tree + 1] - root):
        step = trees.nodes[root + node]["step"]
        if step:
            parents[node + step] = parents[node + step + 1] = node
            continue
        for term in range(count_terms(trees, root + node)):
            output = leaf_term(trees, root + node, term, len(first))[0]
            n_entries += 1
            terms[n_entries, 0], terms[n_entries, 1], terms[n_entries, 2] = node, term, first[output]
            first[output] = n_entries


@inline
def _pick(state: float, follows: float, leaves_here: float, left_earlier: float) -> float:
    return follows if state == _FOLLOWS else leaves_here if state == _LEAVES_HERE else left_earlier


@inline
def _next_state(earlier: float, agrees: bool) -> float:
    return (_FOLLOWS if agrees else _LEAVES_HERE) if earlier == _FOLLOWS else _LEFT_EARLIER


@inline
def _step_down(
    trees: Trees, covers: Floats, columns: Floats2, points: Floats2, path: _Path, depth: int, value: float, n_lanes: int
) -> None:
    """Take the edge to `path.nodes[depth]`, a leaf of that value or else a split, whose value is 0."""
    parent, at = path.nodes[depth - 1], path.nodes[depth]
    node = trees.nodes[parent]
    feature, is_right = node["feature"], at != parent + node["step"]
    earlier = path.latest[feature]
    path.earlier[depth], path.latest[feature] = earlier, depth
    passing = covers[at] / covers[parent]
    before, after = path.shares[earlier], path.shares[earlier] * passing
    path.shares[depth] = after
    states, earlier_states, x = path.states[depth], path.states[earlier], columns[feature]
    if node["kind"] == CUT:  # the same loop twice: knowing the kind lets the compiler vectorise the common one
        for lane in range(n_lanes):
            states[lane] = _next_state(earlier_states[lane], goes_right(node, x[lane], trees.extras) == is_right)
    else:
        for lane in range(n_lanes):
            states[lane] = _next_state(earlier_states[lane], goes_right(node, x[lane], trees.extras) == is_right)
    for point in range(points.shape[1]):
        t = points[0, point]
        undo = 1 / (before * (1 - t) + t)
        follows, leaves_here = (after * (1 - t) + t) * undo, after * (1 - t) * undo
        above, products, sums = path.products[depth - 1, point], path.products[depth, point], path.sums[depth, point]
        for lane in range(n_lanes):
            product = above[lane] * _pick(states[lane], follows, leaves_here, passing)
            products[lane], sums[lane] = product, product * value


@inline
def _step_up(trees: Trees, points: Floats2, path: _Path, depth: int, out: Out[Floats2], n_lanes: int) -> None:
    """Leave `path.nodes[depth]`, and credit the feature of the edge to it."""
    feature, earlier = trees.nodes[path.nodes[depth - 1]]["feature"], path.earlier[depth]
    path.latest[feature] = earlier
    before, after = path.shares[earlier], path.shares[depth]
    states, credit = path.states[depth], out[feature]
    for point in range(points.shape[1]):
        t, weight = points[0, point], points[1, point]
        old = (1 - before) / (before * (1 - t) + t)
        follows, leaves_here = weight * ((1 - after) / (after * (1 - t) + t) - old), weight * (-1 / (1 - t) - old)
        above, sums = path.sums[depth - 1, point], path.sums[depth, point]
        for lane in range(n_lanes):
            total = sums[lane]
            credit[lane] += total * _pick(states[lane], follows, leaves_here, 0.0)
            above[lane] += total


@inline
def _visit_marked(
    trees: Trees,
    covers: Floats,
    columns: Floats2,
    points: Floats2,
    path: _Path,
    marked: Out[Ints],
    values: Out[Floats],
    out: Out[Floats2],
    n_lanes: int,
) -> None:
    """Walk the marked nodes under `path.nodes[0]` depth first, clearing their marks and values."""
    root, depth = path.nodes[0], 0
    while True:
        at = path.nodes[depth]
        left = at + np.int64(trees.nodes[at]["step"])
        if left != at and (marked[left - root] or marked[left + 1 - root]):
            depth += 1
            at = path.nodes[depth] = left if marked[left - root] else left + 1
            _step_down(trees, covers, columns, points, path, depth, values[at - root], n_lanes)
            marked[at - root], values[at - root] = 0, 0.0
        elif depth:
            _step_up(trees, points, path, depth, out, n_lanes)
            depth -= 1
        else:
            return


@kernel
def add_contributions(
    trees: Trees, covers: Floats, typical: float, chunk: Chunk, points: Floats2, columns: Floats2, out: Out[Floats3]
) -> None:
    """Add to `out` (output, feature, row) the contributions of a chunk's trees, as shares of the forest's.

    `columns` is (feature, row). `points` holds the quadrature's points and weights, on 0..1.
    With two classes the first is left out: its values are the second's, negated.
    """
    n_outputs, n_features, n_lanes = out.shape
    n_levels, n_points, max_terms = chunk.max_depth + 1, chunk.n_points, chunk.max_terms
    path = _Path(
        np.zeros(n_levels, np.int64),
        np.zeros(n_levels, np.int64),
        np.zeros(n_levels),
        np.zeros(n_features, np.int64),
        np.zeros((n_levels, n_lanes)),
        np.zeros((n_levels, n_points, n_lanes)),
        np.zeros((n_levels, n_points, n_lanes)),
    )
    path.shares[0] = 1.0
    for lane in range(n_lanes):
        path.states[0, lane] = _FOLLOWS
        for point in range(n_points):
            path.products[0, point, lane] = 1 / (len(trees.roots) - 1)
    parents, marked, values = np.zeros(max_terms, np.int64), np.zeros(max_terms, np.int64), np.zeros(max_terms)
    first, terms = np.zeros(n_outputs, np.int64), np.zeros((max_terms + 1, 3), np.int64)
    for tree in chunk.trees:
        root = path.nodes[0] = trees.roots[tree]
        _list_terms(trees, tree, parents, first, terms)
        for output in range(n_outputs):
            entry, first[output] = first[output], 0
            if entry == 0 or (n_outputs == 2 and output == 0):
                continue
            while entry:
                node = terms[entry, 0]
                values[node] = leaf_term(trees, root + node, terms[entry, 1], n_outputs)[1] - typical
                while node and not marked[node]:
                    marked[node], node = 1, parents[node]
                entry = terms[entry, 2]
            if n_lanes == 1:  # a copy of its own, without the loops over lanes, is much faster
                _visit_marked(trees, covers, columns, points, path, marked, values, out[output], 1)
            else:
                _visit_marked(trees, covers, columns, points, path, marked, values, out[output], n_lanes)
