"""How much in-bag weight passed through each node. It follows from the bags, so it is not stored."""

import numpy as np

from woodlot.forest.arrays import Bytes2, Floats, Floats2, Indices2, Out
from woodlot.forest.forest import Forest
from woodlot.forest.jit import kernel, unsigned
from woodlot.forest.nodes import Trees, is_leaf
from woodlot.forest.workers import SERIAL, Workers

_LEAVES_PER_BLOCK = 1 << 21


def covers(forest: Forest, training_x: Floats2, fitting_weights: Floats, workers: Workers = SERIAL) -> Floats:
    """One weight for each of `forest.trees.nodes`. For a part of a forest, the other trees' nodes have 0."""
    weights = np.zeros(len(forest.trees.nodes))

    def cover(trees: slice) -> None:
        part = forest.part(trees.start, trees.stop)
        _add_up(part.trees, part.leaves(training_x), part.in_bag, fitting_weights, weights)

    workers.map(cover, workers.blocks(forest.n_trees, 1, 1 + _LEAVES_PER_BLOCK // len(training_x)))
    return weights


@kernel
def _add_up(trees: Trees, leaves: Indices2, in_bag: Bytes2, row_weights: Floats, weights: Out[Floats]) -> None:
    for tree in range(len(in_bag)):
        root = trees.roots[tree]
        for row in range(len(row_weights)):
            weights[unsigned(root + leaves[tree, row])] += in_bag[tree, row] * row_weights[row]
        for at in range(trees.roots[tree + 1] - 1, root - 1, -1):
            if not is_leaf(trees.nodes[at]):
                left = at + trees.nodes[at]["step"]
                weights[at] = weights[left] + weights[left + 1]
