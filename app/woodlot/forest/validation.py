"""Prove that arrays from outside hold a forest. Kernels check no bounds, so nothing here calls one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.forest.archive import MISSING_RIGHT
from woodlot.forest.arrays import Bools, Bytes, Floats, Ints, runs
from woodlot.forest.nodes import BLOCK_LEVELS, CUT, LEAF, LEVEL_LIST, LEVEL_MASK, MASK_LEVELS, MIXED_LEAF

_BAG_TYPES = {"in_bag_shape": ["i8"], "in_bag": ["u1"]}
_SPLIT_KINDS = (CUT, LEVEL_MASK, LEVEL_LIST)
_ROUNDING = 1e-6  # of a leaf's shares


def check_arrays(arrays: Mapping[str, NDArray[Any]], n_levels: Ints, n_classes: int) -> None:
    """Raise ValueError unless `to_arrays` could have made these for such features and classes. Bags are optional."""
    _check_types(arrays, n_classes)
    _require(arrays["n_classes"].tolist() == [n_classes], f"it is not for {n_classes} classes")
    gains = arrays["gains"]
    _require(len(gains) == len(n_levels) > 0, f"it does not have gains for {len(n_levels)} features")
    _require(gains >= 0, "a gain is negative")

    known = np.zeros(256, np.bool_)
    known[[LEAF, MIXED_LEAF, *_SPLIT_KINDS, *(kind + MISSING_RIGHT for kind in _SPLIT_KINDS)]] = True
    _require(known[arrays["kinds"]], "a node is of an unknown kind")
    kinds = arrays["kinds"] % MISSING_RIGHT
    is_split = (kinds != LEAF) & (kinds != MIXED_LEAF)
    _check_shapes(arrays["roots"], is_split)

    split_kinds, leaf_kinds = kinds[is_split], kinds[~is_split]
    features, split_values, leaf_values = arrays["features"], arrays["split_values"], arrays["leaf_values"]
    _require(len(features) == len(split_values) == len(split_kinds), "its splits lack features or values")
    _require(len(leaf_values) == len(leaf_kinds), "it does not have a value for each leaf")
    _require(features < len(n_levels), "a split is on an unknown feature")
    split_levels = np.asarray(n_levels, np.int64)[features]
    _check_splits(split_kinds, split_values, split_levels)
    if n_classes:
        _require(leaf_values[leaf_kinds == LEAF] < n_classes, "a leaf votes for an unknown class")
    else:
        _require(np.isfinite(leaf_values), "a leaf's value is not finite")
    _require(n_classes > 1 or leaf_kinds == LEAF, "a leaf has class shares, and there are no classes to share")

    extras, is_mixed = arrays["extras"], kinds[kinds >= LEVEL_LIST] == MIXED_LEAF
    starts = np.empty(len(is_mixed))
    starts[is_mixed], starts[~is_mixed] = leaf_values[leaf_kinds == MIXED_LEAF], split_values[split_kinds == LEVEL_LIST]
    firsts, lengths = _find_lists(extras, starts)
    _check_shares(extras, firsts[is_mixed], lengths[is_mixed], n_classes)
    _check_level_lists(extras, firsts[~is_mixed], lengths[~is_mixed], split_levels[split_kinds == LEVEL_LIST])
    if "in_bag" in arrays:
        _check_bags(arrays["in_bag_shape"], arrays["in_bag"], len(arrays["roots"]) - 1)


def _require(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise ValueError(f"The forest is malformed: {fault}.")


def _check_types(arrays: Mapping[str, NDArray[Any]], n_classes: int) -> None:
    types = {
        **{name: ["i8"] for name in ("n_classes", "roots", "gains")},
        **{name: ["f8"] for name in ("split_values", "extras")},
        "kinds": ["u1"],
        "features": ["u1", "u2"],
        "leaf_values": ["u1", "u2", "u4", "u8"] if n_classes else ["f8"],
        **(_BAG_TYPES if arrays.keys() & _BAG_TYPES else {}),
    }
    _require(arrays.keys() == types.keys(), f"it must have exactly the arrays {', '.join(sorted(types))}")
    for name, array in arrays.items():
        _require(array.dtype in map(np.dtype, types[name]), f"{name} has the wrong type, {array.dtype}")
        _require(array.ndim == 1 and array.flags.c_contiguous and array.flags.aligned, f"{name} is not a flat array")


def _check_shapes(roots: Ints, is_split: Bools) -> None:
    _require(len(roots) > 1 and roots[0] == 0 and roots[-1] == len(is_split), "its roots do not span its nodes")
    _require(roots[1:] > roots[:-1], "its roots are out of order")
    _require(np.diff(roots) < 1 << 32, "a tree has too many nodes")
    # In breadth-first order, a tree ends just when its leaves first outnumber its splits.
    surplus = np.cumsum(np.where(is_split, np.int8(-1), np.int8(1)), dtype=np.int64)
    ends = np.searchsorted(np.maximum.accumulate(surplus, out=surplus), np.arange(1, len(roots)))
    _require(ends == roots[1:] - 1, "a tree's splits and leaves do not fit together")


def _check_splits(kinds: Bytes, values: Floats, n_levels: Ints) -> None:
    _require((kinds == CUT) == (n_levels == 0), "a split does not suit its feature's type")
    _require(np.isfinite(values[kinds == CUT]), "a cut is not finite")
    masks, n_bits = values[kinds == LEVEL_MASK].view(np.int64), np.minimum(n_levels[kinds == LEVEL_MASK], MASK_LEVELS)
    _require((masks > 0) & (masks >> n_bits == 0), "a split has no levels, or unknown ones")


def _find_lists(extras: Floats, starts: Floats) -> tuple[Ints, Ints]:
    """Each list's first entry and length. The lists must fill `extras` in the order of their nodes."""
    _require(np.isfinite(extras), "a list has an entry that is not finite")
    heads = _whole_numbers(starts, len(extras), "a node's list starts out of bounds")
    lengths = _whole_numbers(extras[heads], len(extras), "a list has an impossible length")
    _require(lengths > 0, "a list is empty")
    _require(np.append(0, heads + 1 + lengths) == np.append(heads, len(extras)), "its lists overlap or leave gaps")
    return heads + 1, lengths


def _check_shares(extras: Floats, firsts: Ints, lengths: Ints, n_classes: int) -> None:
    _require(lengths % 2 == 0, "a leaf has a class without a share")
    leaves, terms = runs(lengths // 2)
    pairs = firsts[leaves] + 2 * terms
    classes, shares = _whole_numbers(extras[pairs], n_classes, "a leaf has an unknown class"), extras[pairs + 1]
    _require(np.diff(np.sort(leaves * n_classes + classes)) > 0, "a leaf has a class twice")
    _require((shares >= 0) & (shares <= extras[firsts + 1][leaves]), "a leaf's shares are negative or out of order")
    _require(np.abs(np.bincount(leaves, shares) - 1) < _ROUNDING, "a leaf's shares do not add up to 1")


def _check_level_lists(extras: Floats, firsts: Ints, lengths: Ints, n_levels: Ints) -> None:
    splits, places = runs(lengths)
    entries = _whole_numbers(extras[firsts[splits] + places], 1 << 53, "a block of levels is not a whole number")
    blocks, bits = np.divmod(entries, 1 << BLOCK_LEVELS)
    _require((np.diff(blocks) > 0) | (places[1:] == 0), "a split's levels are out of order")
    n_bits = np.minimum(n_levels[splits] - blocks * BLOCK_LEVELS, BLOCK_LEVELS)
    _require(np.all(n_bits > 0) and bits >> n_bits == 0, "a split has unknown levels")
    _require(np.bincount(splits, bits) > 0, "a split has no levels")


def _check_bags(shape: Ints, packed: Bytes, n_trees: int) -> None:
    _require(len(shape) == 2 and shape[0] == n_trees and shape[1] >= 0, "it does not have a bag for each tree")
    n_counts = n_trees * int(shape[1])
    _require(len(packed) in (n_counts, (n_counts + 1) // 2), "its bags do not have a count for each row")
    counts = packed if len(packed) == n_counts else np.concatenate([packed & 15, packed >> 4])
    _require(not n_counts or counts[:n_counts].reshape(n_trees, -1).any(axis=1), "a tree's bag is empty")


def _whole_numbers(values: Floats, stop: int, fault: str) -> Ints:
    _require(np.all((values >= 0) & (values < stop)) and values == np.floor(values), fault)
    return values.astype(np.int64)
