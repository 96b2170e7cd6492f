"""The levels that category splits send against their missing side. All others go as missing values do."""

import numpy as np

from woodlot.forest.arrays import Floats, Ints, Words, runs
from woodlot.forest.nodes import BLOCK_LEVELS, LEVEL_LIST, Node, Nodes


def count_levels(splits: Nodes, extras: Floats) -> Ints:
    owners, _, bits = _words(splits, extras)
    return np.bincount(owners, np.bitwise_count(bits), len(splits)).astype(np.int64)


def list_levels(splits: Nodes, extras: Floats) -> Ints:
    """Each split's levels in ascending order, one split after another."""
    _, firsts, bits = _words(splits, extras)
    word, bit = np.divmod(np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_)), 64)
    return np.asarray(firsts[word] + bit)


def listed_levels(node: Node, extras: Floats) -> list[int]:
    return [int(level) for level in list_levels(np.array([node]), extras)]


def _words(splits: Nodes, extras: Floats) -> tuple[Ints, Ints, Words]:
    """Masks and blocks alike: the split that each belongs to, the level of its bit 0, and its bits."""
    is_list = splits["kind"] == LEVEL_LIST
    starts = np.where(is_list, splits["value"], 0).astype(np.int64)
    lengths = np.ones(len(splits), np.int64)
    lengths[is_list] = extras[starts[is_list]]
    owners, places = runs(lengths)
    in_list = is_list[owners]
    firsts, bits = np.zeros(len(owners), np.int64), splits["value"][owners].view(np.uint64)
    blocks, bits[in_list] = np.divmod(
        extras[(starts[owners] + 1 + places)[in_list]].astype(np.int64), 1 << BLOCK_LEVELS
    )
    firsts[in_list] = blocks * BLOCK_LEVELS
    return owners, firsts, bits
