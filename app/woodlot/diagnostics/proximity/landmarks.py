"""Proximities among chosen training rows, the landmarks, as a product of two thin sparse factors.

A large table's leaves are too fine for a sample of it: few landmarks would ever meet. So a leaf that holds no in-bag
landmark joins the nearest leaf that does, and such a set of leaves is a cell. With every row as a landmark, each leaf
is a cell and the proximities are exact.
"""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from woodlot.diagnostics.leaf_index import invert, tree_batches
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Bytes, Bytes2, Floats, Floats2, Indices, Indices2, Ints, Out
from woodlot.forest.jit import kernel, unsigned
from woodlot.forest.nodes import Trees

MapKind = Literal["gap", "all"]

_NO_CELL = 0xFFFFFFFF
_TREES_AT_ONCE = 16
_ROWS_WORTH_A_THREAD = 5_000


@dataclass(frozen=True)
class Landmarks:
    """The proximity matrix is `visits.T @ shares`. Both are sparse, (n_cells, n_landmarks)."""

    kind: MapKind
    cells: Indices  # (n_nodes,) the cell of each leaf in the forest
    visits: Any  # the share of a row's trees that put it in the cell: all the trees, or for `gap` its out-of-bag ones
    shares: Any  # what a row counts for in its cell: 1, or for `gap` its part of the cell's in-bag weight

    def multiply(self, vector: Floats) -> Floats:
        """The symmetrised proximity matrix times a vector."""
        product = self.visits.T @ (self.shares @ vector)
        if self.kind == "gap":
            product = (product + self.shares.T @ (self.visits @ vector)) / 2
        return np.asarray(product)


def choose_landmarks(trained: TrainedForest, kind: MapKind, rows: Ints) -> Landmarks:
    from scipy.sparse import coo_array

    forest = trained.forest
    trained.check_pairs(len(rows))
    draws = forest.in_bag.take(rows, axis=1)
    cells, row_cells, n_cells = _find_cells(trained, trained.examples.x[rows], draws)
    columns = np.broadcast_to(np.arange(len(rows), dtype=np.int32), draws.shape)

    def factor(values: Floats2) -> Any:
        kept = values > 0
        # The spare cell is empty. With one cell alone, SciPy would make a scalar of a product.
        return coo_array((values[kept], (row_cells[kept], columns[kept])), (n_cells + 1, len(rows)))

    if kind == "all":
        return Landmarks(
            kind, cells, factor(np.full(draws.shape, 1 / forest.n_trees)), factor(np.broadcast_to(1.0, draws.shape))
        )
    shares = factor(draws * trained.fitting_weights()[rows])
    shares.data /= np.bincount(shares.row, shares.data)[shares.row]
    is_out = draws == 0
    return Landmarks(kind, cells, factor(is_out / np.maximum(is_out.sum(axis=0), 1)), shares)


def spread_to_all_rows(trained: TrainedForest, landmarks: Landmarks, values: Floats2) -> Floats2:
    """Every training row's proximities to the landmarks, times `values` (n_landmarks, width)."""
    forest, n_rows = trained.forest, trained.examples.n_rows
    cell_values = np.ascontiguousarray(landmarks.shares @ values)
    sums, n_trees = np.zeros((n_rows, values.shape[1])), np.zeros(n_rows, np.int64)
    roots = forest.trees.roots - forest.trees.roots[0]

    def add(trees: range, leaves: Indices2, block: slice) -> None:
        for tree, tree_leaves in zip(trees, leaves[:, block], strict=True):
            skip = forest.in_bag[tree, block] if landmarks.kind == "gap" else np.zeros(len(tree_leaves), np.uint8)
            _add_cell_values(
                landmarks.cells[roots[tree] :], tree_leaves, skip, cell_values, sums[block], n_trees[block]
            )

    for first in range(0, forest.n_trees, _TREES_AT_ONCE):
        trees = range(first, min(first + _TREES_AT_ONCE, forest.n_trees))
        leaves = invert(trained.index(), trees, trained.workers)
        trained.workers.map(functools.partial(add, trees, leaves), trained.workers.blocks(n_rows, _ROWS_WORTH_A_THREAD))
    return sums / np.maximum(n_trees, 1)[:, None]


def _find_cells(trained: TrainedForest, x: Floats2, draws: Bytes2) -> tuple[Indices, np.typing.NDArray[np.int32], int]:
    """The cell of each node, the cell of each (tree, landmark), and the number of cells."""
    forest = trained.forest
    roots = forest.trees.roots - forest.trees.roots[0]
    leaves = forest.leaves(x, trained.workers)
    cells, row_cells = np.empty(roots[-1], np.uint32), np.empty(leaves.shape, np.int32)
    counts = [max(1, len(np.unique(leaves[tree][draws[tree] > 0]))) for tree in range(forest.n_trees)]
    first_cells = np.cumsum([0, *counts])

    def number(trees: slice) -> None:
        for tree in range(trees.start, trees.stop):
            tree_cells = cells[roots[tree] : roots[tree + 1]]
            _number_cells(forest.trees, tree, leaves[tree], draws[tree], int(first_cells[tree]), tree_cells)
            row_cells[tree] = tree_cells[leaves[tree]]

    trained.workers.map(number, tree_batches(forest, len(x), trained.workers))
    return cells, row_cells, int(first_cells[-1])


@kernel
def _number_cells(trees: Trees, tree: int, leaves: Indices, draws: Bytes, first_cell: int, cells: Out[Indices]) -> None:
    """Give each of a tree's nodes a cell, counting from `first_cell`. A tree that drew no landmark is one cell."""
    nodes = trees.nodes[trees.roots[tree] : trees.roots[tree + 1]]
    cells.fill(_NO_CELL)
    next_cell = first_cell
    for landmark in range(len(leaves)):
        if draws[landmark] and cells[leaves[landmark]] == _NO_CELL:
            cells[leaves[landmark]] = next_cell
            next_cell += 1
    # Upwards, a split takes a cell from below it. Downwards, a node with none takes its parent's. A leaf stands in for
    # both its children, so neither loop has a branch.
    for node in range(len(nodes) - 1, -1, -1):
        left = node + nodes[unsigned(node)]["step"]
        cells[unsigned(node)] = min(cells[unsigned(left)], cells[unsigned(left + (left != node))])
    if cells[0] == _NO_CELL:
        cells[0] = first_cell
    for node in range(len(nodes)):
        left = node + nodes[unsigned(node)]["step"]
        for child in (unsigned(left), unsigned(left + (left != node))):
            cells[child] = cells[unsigned(node)] if cells[child] == _NO_CELL else cells[child]


@kernel
def _add_cell_values(
    cells: Indices, leaves: Indices, skip: Bytes, cell_values: Floats2, sums: Out[Floats2], n_trees: Out[Ints]
) -> None:
    for row in range(len(leaves)):
        counted = skip[row] == 0
        n_trees[row] += counted
        cell = cells[leaves[row]]
        for column in range(sums.shape[1]):
            sums[row, column] += counted * cell_values[cell, column]
