"""A forest as the attributes of ONNX's TreeEnsemble operator, built with whole-array operations.

The operator keeps splits and leaves in separate lists, and each of its leaves adds one weight to one output. A leaf
with shares of several classes therefore needs several copies of its tree: copy k adds every leaf's k-th share, and
holds only the splits that lead to a leaf with so many.

onnxruntime merges a category split with its child when both read one column and their branches have equal weights,
even weights for different classes. So the operator is given the features twice, side by side, and category splits at
odd depths read the second set.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.forest.arrays import Bools, Floats, Ints, runs
from woodlot.forest.forest import Forest
from woodlot.forest.level_sets import count_levels, list_levels
from woodlot.forest.nodes import CUT, LEAF, LEVEL_LIST, LEVEL_MASK, MIXED_LEAF, Nodes, Trees

_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
_EMPTY_LEAF = 0  # adds nothing


class _Leaves(NamedTuple):
    first: Ints  # (n_nodes,) at a leaf, where its entries start in the lists below
    outputs: Ints
    weights: Floats


class _Branches(NamedTuple):
    ids: Ints
    are_leaves: Bools


class Batch:
    """A run of trees. Construction only counts, so that the size is known before the memory is spent."""

    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        nodes = forest.trees.nodes
        splits_by_depth = _splits_by_depth(forest.trees)
        self._widths = _widths(forest.trees, splits_by_depth)
        self._at_odd_depth = np.zeros(len(nodes), np.bool_)
        for splits in splits_by_depth[1::2]:
            self._at_odd_depth[splits] = True
        # A tree that is a single leaf still needs a split, with that leaf on both sides.
        self._n_copies = np.where(nodes["step"] > 0, self._widths, 0)
        self._roots = forest.trees.roots[:-1]
        self._n_copies[self._roots] = self._widths[self._roots]
        self.n_splits = int(self._n_copies.sum())
        by_level = _splits_by_level(nodes)
        self.n_members = int(self._n_copies[by_level] @ count_levels(nodes[by_level], forest.trees.extras))

    def attributes(self, n_features: int, first_split: int, first_leaf: int) -> Iterator[tuple[str, NDArray[Any]]]:
        """This batch's part of each attribute, when earlier batches hold `first_split` splits and `first_leaf` leaves.

        Lists of integers are int64 or bool arrays, and tensors are float64 or uint8 ones.
        """
        trees = self._forest.trees
        origin, copy = runs(self._n_copies)
        first_copy = first_split + np.cumsum(self._n_copies) - self._n_copies
        splits = trees.nodes[origin]
        leaves = _list_leaves(self._forest, self._widths)

        def branches(right: Bools) -> _Branches:
            child = origin + splits["step"] + (right & (splits["step"] > 0))
            is_leaf, has_copy = trees.nodes["step"][child] == 0, copy < self._widths[child]
            ids = np.where(is_leaf, first_leaf + leaves.first[child], first_copy[child]) + copy
            return _Branches(np.where(has_copy, ids, first_leaf + _EMPTY_LEAF), is_leaf | ~has_copy)

        # A cut is true on the left. A set of levels is true on the side that missing values don't take.
        by_level, missing_left = _splits_by_level(splits), splits["missing_right"] == 0
        true, false = branches(by_level & missing_left), branches(~(by_level & missing_left))
        roots = np.flatnonzero(np.isin(origin, self._roots, kind="table"))
        leaves = _separate_root_branches(roots, true, false, leaves, first_leaf)

        yield "tree_roots", first_split + roots
        yield "nodes_featureids", splits["feature"] + n_features * (by_level & self._at_odd_depth[origin])
        yield "nodes_modes", np.where(by_level, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8)
        yield "nodes_splits", np.where(splits["kind"] == CUT, splits["value"], 0.0)
        yield "nodes_missing_value_tracks_true", missing_left & ~by_level
        yield "nodes_truenodeids", true.ids
        yield "nodes_trueleafs", true.are_leaves
        yield "nodes_falsenodeids", false.ids
        yield "nodes_falseleafs", false.are_leaves
        yield "leaf_targetids", leaves.outputs
        yield "leaf_weights", leaves.weights
        if by_level.any():
            yield "membership_values", _members(splits[by_level], trees.extras)


def batches(forest: Forest, n_nodes: int) -> Iterator[Batch]:
    """The forest in runs of whole trees, of about `n_nodes` nodes each."""
    nodes, roots, extras = forest.trees
    firsts = np.unique(roots[:-1] // n_nodes, return_index=True)[1].tolist()
    for start, stop in itertools.pairwise([*firsts, forest.n_trees]):
        trees = Trees(nodes[roots[start] : roots[stop]], roots[start : stop + 1] - roots[start], extras)
        yield Batch(replace(forest.part(start, stop), trees=trees))


def _splits_by_depth(trees: Trees) -> list[Ints]:
    """The numbers of all trees' nodes that are not leaves, grouped by depth."""
    steps, depths, frontier = trees.nodes["step"], [], trees.roots[:-1]
    while len(splits := frontier[steps[frontier] > 0]):
        depths.append(splits)
        left = splits + steps[splits]
        frontier = np.column_stack([left, left + 1]).ravel()
    return depths


def _widths(trees: Trees, splits_by_depth: list[Ints]) -> Ints:
    """(n_nodes,) the most classes that one leaf at or below each node has a share of."""
    widths = np.ones(len(trees.nodes), np.int64)
    mixed = np.flatnonzero(trees.nodes["kind"] == MIXED_LEAF)
    widths[mixed] = trees.extras[trees.nodes["value"][mixed].astype(np.int64)] // 2
    for splits in reversed(splits_by_depth if len(mixed) else []):
        left = splits + trees.nodes["step"][splits]
        widths[splits] = np.maximum(widths[left], widths[left + 1])
    return widths


def _list_leaves(forest: Forest, widths: Ints) -> _Leaves:
    nodes, extras = forest.trees.nodes, forest.trees.extras
    plain, mixed = nodes["kind"] == LEAF, nodes["kind"] == MIXED_LEAF
    if not forest.n_classes:
        weights = np.concatenate([[0.0], nodes["value"][plain]])
        return _Leaves(np.cumsum(plain), np.zeros(len(weights), np.int64), weights)
    # After the empty leaf comes one for each class, which all votes for it share, and then the mixed leaves' pairs.
    first = np.zeros(len(nodes), np.int64)
    first[plain] = 1 + nodes["value"][plain]
    first[mixed] = 1 + forest.n_classes + np.cumsum(widths[mixed]) - widths[mixed]
    leaf, position = runs(widths[mixed])
    pairs = nodes["value"][mixed].astype(np.int64)[leaf] + 1 + 2 * position
    return _Leaves(
        first,
        np.concatenate([[0], np.arange(forest.n_classes), extras[pairs].astype(np.int64)]),
        np.concatenate([[0.0], np.ones(forest.n_classes), extras[pairs + 1]]),
    )


def _separate_root_branches(
    roots: Ints, true: _Branches, false: _Branches, leaves: _Leaves, first_leaf: int
) -> _Leaves:
    """Some runtimes take a root whose two ids are equal for a leaf, even when the ids are into different lists.

    Such a root has a leaf on at least one side. That side moves to whichever of two new copies has another id.
    """
    clashing = roots[true.ids[roots] == false.ids[roots]]
    ids = true.ids[clashing]
    spares = first_leaf + len(leaves.weights) + 2 * np.arange(len(clashing))
    spares += spares == ids
    on_true_side = true.are_leaves[clashing]
    true.ids[clashing[on_true_side]] = spares[on_true_side]
    false.ids[clashing[~on_true_side]] = spares[~on_true_side]
    return leaves._replace(
        outputs=np.concatenate([leaves.outputs, leaves.outputs[ids - first_leaf].repeat(2)]),
        weights=np.concatenate([leaves.weights, leaves.weights[ids - first_leaf].repeat(2)]),
    )


def _splits_by_level(nodes: Nodes) -> Bools:
    return np.isin(nodes["kind"], (LEVEL_MASK, LEVEL_LIST))


def _members(splits: Nodes, extras: Floats) -> Floats:
    """Each category split's levels, followed by NaN."""
    return np.insert(list_levels(splits, extras).astype(np.float64), np.cumsum(count_levels(splits, extras)), np.nan)
