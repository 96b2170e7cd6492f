"""Exact path-dependent TreeSHAP, in time linear in the nodes.

For a leaf of value v and a feature j on its path, let z_j be the share of the cover that passes all the path's splits
on j, and o_j be 1 if the row passes them, else 0. With f_j(t) = z_j (1 - t) + o_j t, the leaf gives feature i

    v * integral over 0..1 of  (o_i - z_i) / f_i(t) * product over j of f_j(t)  dt.

The integrand is a polynomial of lower degree than the number of features on the path, so Gauss-Legendre quadrature with
half that many points is exact. Every f_j is positive at those points: nothing cancels, however deep the tree.

The product is carried down the tree and the sum of v * product back up. Each edge then gives its feature the change
in (o - z) / f that it causes, times that sum; along a path, the changes add up to the leaf's own term. The innermost
loops run over a block of rows, so that they compile to vector instructions. A lone row fills the lanes with its
quadrature points instead, and gets the same values to the last bit.

Each output is a pass of its own over just the branches whose leaves feed it, which keeps many classes cheap.
"""

from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.shap_edges import (
    FOLLOWS,
    INVERSE,
    N_COEFFICIENTS,
    Path,
    Walk,
    step_down,
    step_down_alone,
    step_up,
    step_up_alone,
)
from woodlot.forest.arrays import Floats, Floats2, Floats3, Ints, Ints2, Out
from woodlot.forest.jit import inline, kernel, signed, unsigned
from woodlot.forest.lanes import LANE_BITS, N_LANES
from woodlot.forest.nodes import Trees, count_terms, is_leaf, leaf_term

# Columns of `shapes`, a line per tree. An edge is walked once for each leaf term below it, at most.
N_SHAPE_COLUMNS = 3
DEPTH, N_PATH_FEATURES, N_EDGE_VISITS = range(N_SHAPE_COLUMNS)
_OUTPUTS_AT_ONCE = 16  # each takes a float for every node of a tree


class Chunk(NamedTuple):
    """Some trees, and the most that any of them needs."""

    trees: Ints
    max_depth: int
    max_nodes: int
    n_points: int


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
                shapes[tree, N_EDGE_VISITS] += depth
            while depth and at != path[depth - 1] + trees.nodes[path[depth - 1]]["step"]:
                at, depth = path[depth - 1], depth - 1
                uses[trees.nodes[at]["feature"]] -= 1
                n_used -= uses[trees.nodes[at]["feature"]] == 0
            if depth == 0:
                break
            at += 1


@inline
def _mark_outputs(
    trees: Trees, tree: int, outputs: tuple[int, int], n_outputs: int, fed: Out[Ints], values: Out[Floats2]
) -> None:
    """For a range of outputs: a bit in `fed[node]` for each that a leaf below feeds, and the leaves' `values`."""
    root = trees.roots[tree]
    for node in range(trees.roots[tree + 1] - root - 1, -1, -1):
        left, bits = node + signed(trees.nodes[unsigned(root + node)]["step"]), 0
        if left != node:
            fed[unsigned(node)] = fed[unsigned(left)] | fed[unsigned(left + 1)]
            continue
        for term in range(count_terms(trees, root + node)):
            output, value = leaf_term(trees, root + node, term, n_outputs)
            if outputs[0] <= output < outputs[1]:
                bits |= 1 << output - outputs[0]
                values[unsigned(output - outputs[0]), unsigned(node)] = value
        fed[unsigned(node)] = bits


@inline
def _visit_marked(
    walk: Walk, path: Path, fed: Ints, bit: int, values: Floats, typical: float, out: Out[Floats2], n_groups: int
) -> None:
    """Walk depth first through the nodes under `path.nodes[0]` that have the bit in `fed`.

    `n_groups` is 0 for a block of rows. For a lone row, it is how many times its points fill the lanes.
    """
    root, nodes = path.nodes[0], walk.trees.nodes
    depth, at = 1, 2 - (fed[1] >> bit & 1)
    while True:
        path.nodes[unsigned(depth)], step = root + at, signed(nodes[unsigned(root + at)]["step"])
        value = 0.0 if step else values[unsigned(at)] - typical
        if n_groups:
            step_down_alone(walk, path, depth, value, n_groups)
        else:
            step_down(walk, path, depth, value)
        if step:
            depth, at = depth + 1, at + step + 1 - (fed[unsigned(at + step)] >> bit & 1)
            continue
        while True:
            feature = nodes[unsigned(path.nodes[unsigned(depth - 1)])]["feature"]
            path.latest[feature] = path.earlier[unsigned(depth)]
            if n_groups:
                step_up_alone(path, depth, out[feature], n_groups)
            else:
                step_up(walk, path, depth, out[feature])
            if at & 1 & fed[unsigned(at + 1)] >> bit:  # left children have the odd numbers
                at += 1
                break
            depth -= 1
            if depth == 0:
                return
            at = path.nodes[unsigned(depth)] - root


@kernel
def add_contributions(
    trees: Trees, covers: Floats, typical: float, chunk: Chunk, points: Floats2, columns: Floats2, out: Out[Floats3]
) -> None:
    """Add to `out` (output, feature, row) the contributions of a chunk's trees, as shares of the forest's.

    `columns` is (feature, row). The first class is left out: shares add up to 1, so the others give its values.
    """
    n_outputs, n_features, n_rows = out.shape
    n_depths, n_padded = chunk.max_depth + 1, points.shape[1]
    walk = Walk(trees, covers, columns, points, chunk.n_points)
    path = Path(
        np.zeros(n_depths, np.int64),
        np.zeros(n_depths, np.int64),
        np.ones(n_depths),
        np.zeros(n_features, np.int64),
        np.zeros((n_depths, N_COEFFICIENTS, n_padded)),
        np.full((n_depths, n_rows), FOLLOWS),
        np.full((n_depths, n_padded, n_rows), 1 / (len(trees.roots) - 1)),
        np.zeros((n_depths, n_padded, n_rows)),
    )
    path.coefficients[0, INVERSE] = 1.0
    fed, values = np.zeros(chunk.max_nodes + 1, np.int64), np.empty((min(n_outputs, _OUTPUTS_AT_ONCE), chunk.max_nodes))
    for tree in chunk.trees:
        path.nodes[0] = trees.roots[tree]
        if is_leaf(trees.nodes[trees.roots[tree]]):
            continue
        for first in range(signed(n_outputs > 1), n_outputs, _OUTPUTS_AT_ONCE):
            stop = min(first + _OUTPUTS_AT_ONCE, n_outputs)
            _mark_outputs(trees, tree, (first, stop), n_outputs, fed, values)
            for bit in range(stop - first):
                if not fed[0] >> bit & 1:
                    continue
                own_values, own_out = values[bit], out[first + bit]
                if n_rows > 1:
                    _visit_marked(walk, path, fed, bit, own_values, typical, own_out, 0)
                elif n_padded > N_LANES:
                    _visit_marked(walk, path, fed, bit, own_values, typical, own_out, n_padded >> LANE_BITS)
                else:  # as a constant, it leaves no loop in a step
                    _visit_marked(walk, path, fed, bit, own_values, typical, own_out, 1)
