"""A forest as plain arrays, for storage. Children are not stored: breadth-first order implies them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.forest.arrays import Bytes, Bytes2, Floats, Indices, Ints, Out, read_only
from woodlot.forest.forest import Forest
from woodlot.forest.jit import inline, kernel, signed, unsigned
from woodlot.forest.nodes import NODE, Nodes, Trees, is_leaf, pack
from woodlot.forest.workers import SERIAL, Workers

ENGINE_VERSION = 3  # rises whenever the same examples, parameters and seed would grow other trees

MISSING_RIGHT = 8  # added to a node's kind
_NODES_PER_BLOCK = 1 << 18  # so that widened copies are small, and their memory is used again


def to_arrays(forest: Forest, workers: Workers = SERIAL) -> dict[str, NDArray[Any]]:
    nodes, roots, extras = forest.trees
    n_splits = (len(nodes) - forest.n_trees) // 2
    kinds, split_values = np.empty(len(nodes), np.uint8), np.empty(n_splits)

    def take_apart(trees: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        own, splits, _ = _shares(roots, trees)
        features, split_values[splits], leaf_values = _take_apart(nodes[own], splits.stop - splits.start, kinds[own])
        return _narrowed(features), _narrowed(leaf_values) if forest.n_classes else leaf_values

    features, leaf_values = map(np.concatenate, zip(*workers.map(take_apart, _blocks(roots, workers)), strict=True))
    return {
        "n_classes": np.array([forest.n_classes]),
        "roots": roots,
        "kinds": kinds,
        "features": features,
        "split_values": split_values,
        "leaf_values": leaf_values,
        "extras": extras,
        "gains": forest.gains,
        **bags_to_arrays(forest.in_bag),
    }


def bags_to_arrays(in_bag: Bytes2) -> dict[str, NDArray[Any]]:
    return {"in_bag_shape": np.array(in_bag.shape), "in_bag": _pack_counts(in_bag.ravel())}


def bags_from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Bytes2:
    """Without the bags' arrays, a bag of no rows for each tree."""
    if "in_bag" not in arrays:
        return np.empty((len(arrays["roots"]) - 1, 0), np.uint8)
    n_trees, n_rows = (int(size) for size in arrays["in_bag_shape"])
    return _unpack_counts(arrays["in_bag"], n_trees * n_rows).reshape(n_trees, n_rows)


def from_arrays(arrays: Mapping[str, NDArray[Any]], workers: Workers = SERIAL) -> Forest:
    """The arrays must be as `to_arrays` made them, or have passed `check_arrays`: kernels don't check bounds."""
    roots, nodes = arrays["roots"], np.empty(len(arrays["kinds"]), NODE)

    def put_together(trees: slice) -> None:
        own, splits, leaves = _shares(roots, trees)
        _put_together(
            roots[trees.start : trees.stop + 1] - own.start,
            arrays["kinds"][own],
            np.append(arrays["features"][splits], np.uint32(0)),  # a spare entry, for reads that don't branch
            np.concatenate([arrays["split_values"][splits], arrays["leaf_values"][leaves]]).view(np.int64),
            nodes[own].view(np.int64),
        )

    workers.map(put_together, _blocks(roots, workers))
    trees = Trees(read_only(nodes), read_only(roots), read_only(arrays["extras"]))
    return Forest(trees, bags_from_arrays(arrays), arrays["gains"], int(arrays["n_classes"][0]))


def _blocks(roots: Ints, workers: Workers) -> list[slice]:
    trees_per_block = 1 + _NODES_PER_BLOCK * (len(roots) - 1) // int(roots[-1])
    return workers.blocks(len(roots) - 1, trees_per_block, trees_per_block)


def _shares(roots: Ints, trees: slice) -> tuple[slice, slice, slice]:
    """Where some trees lie among the nodes, the splits and the leaves. A tree has one more leaf than splits."""
    first, last = roots[trees.start], roots[trees.stop]
    splits = slice((first - trees.start) // 2, (last - trees.stop) // 2)
    return slice(first, last), splits, slice(first - splits.start, last - splits.stop)


def _narrowed(whole_numbers: NDArray[Any]) -> NDArray[Any]:
    return whole_numbers.astype(np.min_scalar_type(int(whole_numbers.max(initial=0))))


def _pack_counts(counts: Bytes) -> Bytes:
    """Two counts to a byte, the second half in the high bits, unless some count needs more than four."""
    if counts.max(initial=0) > 15:
        return counts
    half = (len(counts) + 1) // 2
    packed = np.zeros(half, np.uint8)
    np.multiply(counts[half:], 16, out=packed[: len(counts) - half])
    packed |= counts[:half]
    return packed


def _unpack_counts(packed: Bytes, n_counts: int) -> Bytes:
    if len(packed) == n_counts:
        return packed
    counts = np.empty(2 * len(packed), np.uint8)
    np.bitwise_and(packed, 15, out=counts[: len(packed)])
    np.right_shift(packed, 4, out=counts[len(packed) :])
    return counts[:n_counts]


@inline
def is_split(stored_kind: int) -> bool:
    """The two kinds of leaves are the multiples of 4."""
    return bool(stored_kind & 3)


@kernel
def _take_apart(nodes: Nodes, n_splits: int, kinds: Out[Bytes]) -> tuple[Indices, Floats, Floats]:
    """The splits' features and values, and the leaves' values. Each has a spare entry, for writes that don't branch."""
    features, split_values = np.empty(n_splits + 1, np.uint32), np.empty(n_splits + 1)
    leaf_values, split = np.empty(len(nodes) - n_splits + 1), 0
    for at in range(len(nodes)):
        node = nodes[at]
        kinds[at] = node["kind"] + MISSING_RIGHT * node["missing_right"]
        features[unsigned(split)] = node["feature"]
        split_values[unsigned(split)] = leaf_values[unsigned(at - split)] = node["value"]
        split += not is_leaf(node)
    return features[:-1], split_values[:-1], leaf_values[:-1]


@kernel
def _put_together(roots: Ints, kinds: Bytes, features: Indices, values: Ints, nodes: Out[Ints]) -> None:
    """`values` holds the splits' and then the leaves'. Nodes are written as two words each, and without branches."""
    split, first_leaf = 0, len(features) - 1
    for tree in range(len(roots) - 1):
        step = 1
        for at in range(roots[tree], roots[tree + 1]):
            code = signed(kinds[unsigned(at)])
            kind, missing_right = code % MISSING_RIGHT, code // MISSING_RIGHT
            splits = signed(is_split(code))
            leaf = first_leaf + at - split
            nodes[unsigned(2 * at)] = values[unsigned(leaf + (split - leaf) * splits)]
            feature = signed(features[unsigned(split)])
            nodes[unsigned(2 * at + 1)] = pack(step * splits, feature * splits, kind, missing_right)
            step, split = step + 2 * splits - 1, split + splits
