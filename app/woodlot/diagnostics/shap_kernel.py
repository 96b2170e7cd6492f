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
from woodlot.forest.jit import inline, kernel, signed, subkernel, unsigned
from woodlot.forest.nodes import Trees, count_terms, is_leaf, leaf_term

# Columns of `shapes`, a line per tree. An edge is walked once for each leaf term below it, at most.
N_SHAPE_COLUMNS = 4
DEPTH, N_PATH_FEATURES, N_TERMS, N_EDGE_VISITS = range(N_SHAPE_COLUMNS)


class Chunk(NamedTuple):
    """Some trees, and the most that any of them needs."""

    trees: Ints
    max_depth: int
    max_terms: int  # nodes or leaf terms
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
def _visit_marked(
    walk: Walk, path: Path, marked: Out[Ints], values: Out[Floats], out: Out[Floats2], is_alone: bool
) -> None:
    """Walk the marked nodes under `path.nodes[0]` depth first, clearing their marks and values."""
    root, nodes, depth = path.nodes[0], walk.trees.nodes, 0
    while True:
        at = path.nodes[unsigned(depth)] - root
        left = at + signed(nodes[unsigned(root + at)]["step"])
        if (left != at) & (marked[unsigned(left)] | marked[unsigned(left + 1)] != 0):
            depth, at = depth + 1, left + 1 - marked[unsigned(left)]
            path.nodes[unsigned(depth)] = root + at
            if is_alone:
                step_down_alone(walk, path, depth, values[unsigned(at)])
            else:
                step_down(walk, path, depth, values[unsigned(at)])
            marked[unsigned(at)], values[unsigned(at)] = 0, 0.0
        elif depth:
            feature = nodes[unsigned(path.nodes[unsigned(depth - 1)])]["feature"]
            path.latest[feature] = path.earlier[unsigned(depth)]
            if is_alone:
                step_up_alone(walk, path, depth, out[feature])
            else:
                step_up(walk, path, depth, out[feature])
            depth -= 1
        else:
            return


@kernel
def add_contributions(
    trees: Trees, covers: Floats, typical: float, chunk: Chunk, points: Floats2, columns: Floats2, out: Out[Floats3]
) -> None:
    """Add to `out` (output, feature, row) the contributions of a chunk's trees, as shares of the forest's.

    `columns` is (feature, row). The first class is left out: shares add up to 1, so the others give its values.
    """
    n_outputs, n_features, n_rows = out.shape
    n_depths, n_padded, max_terms = chunk.max_depth + 1, points.shape[1], chunk.max_terms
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
    parents, marked, values = np.zeros(max_terms, np.int64), np.zeros(max_terms + 1, np.int64), np.zeros(max_terms)
    first, terms = np.zeros(n_outputs, np.int64), np.zeros((max_terms + 1, 3), np.int64)
    for tree in chunk.trees:
        root = path.nodes[0] = trees.roots[tree]
        _list_terms(trees, tree, parents, first, terms)
        for output in range(n_outputs):
            entry, first[output] = first[output], 0
            if entry == 0 or (n_outputs > 1 and output == 0):
                continue
            while entry:
                node = terms[entry, 0]
                values[node] = leaf_term(trees, root + node, terms[entry, 1], n_outputs)[1] - typical
                while node and not marked[node]:
                    marked[node], node = 1, parents[node]
                entry = terms[entry, 2]
            if n_rows == 1:
                _visit_marked(walk, path, marked, values, out[output], True)
            else:
                _visit_marked(walk, path, marked, values, out[output], False)
