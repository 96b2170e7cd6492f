"""A leaf's output as a short list of (output, value) terms, so that work need not grow with the number of classes."""

import numpy as np

from woodlot.forest.forest import Forest
from woodlot.forest.jit import inline, unsigned
from woodlot.forest.nodes import LEAF, Trees


@inline
def count_terms(trees: Trees, leaf: int) -> int:
    node = trees.nodes[unsigned(leaf)]
    return 1 if node["kind"] == LEAF else int(trees.extras[int(node["value"])]) // 2


@inline
def leaf_term(trees: Trees, leaf: int, term: int, n_outputs: int) -> tuple[int, float]:
    """A class and its share, or 0 and the mean target."""
    node = trees.nodes[unsigned(leaf)]
    if n_outputs == 1:
        return 0, float(node["value"])
    if node["kind"] == LEAF:
        return int(np.int64(node["value"])), 1.0
    pair = int(node["value"]) + 1 + 2 * term
    return int(trees.extras[pair]), float(trees.extras[pair + 1])


def typical_value(forest: Forest) -> float:
    """What to subtract from leaves before weighted sums, so that 1e12 and 1e12 + 1 stay apart. 0 for classes."""
    return 0.0 if forest.n_classes else float(forest.trees.nodes[forest.trees.roots[1] - 1]["value"])
