"""Trees in memory, and the one rule that routes a value through a node.

A tree is a run of 16-byte nodes in breadth-first order, so a parent comes before its children. The left child is
`step` nodes after its parent and the right child follows it. A leaf's `step` is 0. `kind` says what `value` holds.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.forest.arrays import Floats, Floats2, Ints, Out, array_type
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.words import WordLanes, all_ones_if, shifted_bits

LEAF = 0  # the mean target, or the class voted for
CUT = 1  # a number: `x <= value` goes left
LEVEL_MASK = 2  # the levels that go against the missing side, as the bits of the value
LEVEL_LIST = 3  # the same when a level is too high for a mask: where their list of blocks starts in `extras`
MIXED_LEAF = 4  # class shares: where the list of (class, share) pairs starts in `extras`
EVERY_NUMBER = float(np.finfo(np.float64).max)  # the cut that parts missing values from all others
MASK_LEVELS = 63  # a mask holds the levels below this
BLOCK_LEVELS = 32  # block b is a whole number: b << 32, plus bit i for level 32 b + i

NODE = np.dtype(
    [("value", "f8"), ("step", "u4"), ("feature", "u2"), ("kind", "u1"), ("missing_right", "u1")], align=True
)
Node = np.void
Nodes = Annotated[NDArray[np.void], array_type(NODE)]


class Trees(NamedTuple):
    """A forest's trees, as kernels take them. Node numbers count from the start of the forest."""

    nodes: Nodes
    roots: Ints  # (n_trees + 1,) tree t is nodes[roots[t] : roots[t + 1]]
    extras: Floats  # lists that don't fit in a node, each preceded by its length


@inline
def is_leaf(node: Node) -> bool:
    return bool(node["step"] == 0)


@inline
def goes_right(node: Node, x: float, extras: Floats) -> bool:
    """Where a split sends a value. A category's value is its level's number, and NaN is missing. False at a leaf."""
    if node["kind"] == LEVEL_LIST:
        return bool(_is_listed(extras, int(node["value"]), x) != (node["missing_right"] != 0))
    return bool(passes_right(signed(node["kind"]), node["value"], signed(node["missing_right"]), x, True))


@inline
def passes_right(kind: Any, value: Any, missing_right: Any, x: Any, may_be_mask: bool) -> Any:
    """`goes_right` as 0 or 1, from a node's fields, for every kind but LEVEL_LIST. For single values and for lanes."""
    # Numbers and masks alternate unpredictably, so both answers are computed, each in the lowest bit of a word. Bit 0
    # of the kind keeps the first, and bit 1 the second.
    above_cut = all_ones_if(x > value) | (all_ones_if(x != x) & missing_right)
    if not may_be_mask:
        return kind & above_cut & 1
    by_level = shifted_bits(value, x) ^ missing_right
    return ((kind & above_cut) | (kind >> 1 & by_level)) & 1


@inline
def pack(step: int, feature: int, kind: int, missing_right: int) -> int:
    """The second half of a node, as one word."""
    return step | feature << 32 | kind << 48 | missing_right << 56


@inline
def unpack(words: WordLanes) -> tuple[WordLanes, WordLanes, WordLanes, WordLanes]:
    """The step, feature, kind and missing side in the second halves of nodes."""
    return words & 0xFFFFFFFF, words >> 32 & 0xFFFF, words >> 48 & 0xFF, words >> 56


@inline
def child(trees: Trees, at: int, x: float) -> int:
    """The node that follows node `at` when its feature has the value `x`. A leaf follows itself."""
    node = trees.nodes[unsigned(at)]
    return int(np.int64(at) + np.int64(node["step"]) + goes_right(node, x, trees.extras))


@inline
def count_terms(trees: Trees, leaf: int) -> int:
    """A leaf's output is a short list of terms, so that work need not grow with the number of classes."""
    node = trees.nodes[unsigned(leaf)]
    return 1 if node["kind"] == LEAF else int(trees.extras[unsigned(signed(node["value"]))]) >> 1


@inline
def leaf_term(trees: Trees, leaf: int, term: int, n_outputs: int) -> tuple[int, float]:
    """A class and its share, the heaviest class first, or 0 and the mean target."""
    node = trees.nodes[unsigned(leaf)]
    if n_outputs == 1:
        return 0, float(node["value"])
    if node["kind"] == LEAF:
        return signed(node["value"]), 1.0
    pair = signed(node["value"]) + 1 + 2 * term
    return signed(trees.extras[unsigned(pair)]), float(trees.extras[unsigned(pair + 1)])


@inline
def add_leaf_output(trees: Trees, leaf: int, weight: float, out: Out[Floats2], row: int) -> None:
    """Add `weight` times a leaf's output to `out[row]`, which has a column per class, or one for regression."""
    for term in range(count_terms(trees, leaf)):
        output, value = leaf_term(trees, leaf, term, out.shape[1])
        out[unsigned(row), unsigned(output)] += weight * value


@inline
def leaf_prediction(trees: Trees, leaf: int) -> float:
    """What one tree predicts at a leaf: the mean target, or the heaviest class."""
    node = trees.nodes[unsigned(leaf)]
    return float(node["value"] if node["kind"] == LEAF else leaf_term(trees, leaf, 0, 2)[0])


@inline
def _is_listed(extras: Floats, start: int, level: float) -> bool:
    if not level >= 0:
        return False
    block, n_blocks = int(level) >> 5, int(extras[unsigned(start)])
    # A list is ascending, so a block is never past the place that its number gives. In a full list it is there.
    at = min(block, n_blocks - 1)
    if int(extras[unsigned(start + 1 + at)]) >> BLOCK_LEVELS > block:
        n_left, at = at, 0
        while n_left > 1:
            half = n_left >> 1
            at += half * (int(extras[unsigned(start + 1 + at + half)]) >> BLOCK_LEVELS <= block)
            n_left -= half
    entry = int(extras[unsigned(start + 1 + at)])
    return bool((entry >> BLOCK_LEVELS == block) & (entry >> (int(level) & 31) & 1 != 0))
