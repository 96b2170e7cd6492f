"""Send rows down trees."""

import numpy as np

from woodlot.forest.arrays import Bytes2, Floats2, Indices2, Ints, Out
from woodlot.forest.jit import inline, kernel, subkernel, unsigned
from woodlot.forest.lanes import N_LANES, store, where
from woodlot.forest.nodes import LEVEL_LIST, Trees, add_leaf_output, goes_right, passes_right, unpack
from woodlot.forest.words import fetch, load_words, lowest_bit, mask_bits, prefetch

N_WALKERS = 2048  # enough that few steps are left when the slots begin to empty

_N_SLOTS = 64  # one bit each in a word
# For each eight slots, the scratch space has a row of lanes for each of these.
_NODE, _ROW_START, _WALKER, _LAST_NODE = range(4)
_FIELDS = 4
_CELLS_PER_LINE, _NODES_PER_LINE = 8, 4  # of the CPU's cache
_MOST_CELLS_PREFETCHED = 64  # a walk reads little of a longer row


@subkernel
def descend(trees: Trees, x: Floats2, rows: Ints, at: Out[Ints], slots: Out[Ints], n_walkers: int) -> None:
    """Move each walker w from node `at[w]` to the leaf for `x[rows[w]]`. `slots` is scratch space, N_WALKERS long.

    Sixty-four walkers step in turn, eight at once and without branches, so that their cache misses overlap. One that
    arrives gives its slot to the next.
    """
    n_started = min(n_walkers, _N_SLOTS)
    for slot in range(-(-n_started // N_LANES) * N_LANES):
        _start(x, rows, at, slots, slot, min(slot, n_walkers - 1))
    in_use = -1 if n_started == _N_SLOTS else (1 << n_started) - 1
    while in_use:
        arrived = at_lists = 0
        for first_slot in range(0, _N_SLOTS, N_LANES):
            if in_use >> first_slot & 0xFF:
                row = first_slot // N_LANES * _FIELDS
                value, words, cells = fetch(trees.nodes, x, slots, row + _NODE)
                step, kind, missing_right = unpack(words)
                here = load_words(slots, row + _NODE)
                right = passes_right(kind, value, missing_right, cells)
                store(slots, where(right, here + step + 1, here + step), row + _NODE)
                arrived |= mask_bits(step == 0) << first_slot
                if len(trees.extras):
                    store(slots, here, row + _LAST_NODE)
                    at_lists |= mask_bits(kind == LEVEL_LIST) << first_slot
        while at_lists:
            slot, at_lists = lowest_bit(at_lists), at_lists & (at_lists - 1)
            node = trees.nodes[unsigned(slots[_place(slot, _LAST_NODE)])]
            cell = x[unsigned(rows[unsigned(slots[_place(slot, _WALKER)])]), node["feature"]]
            slots[_place(slot, _NODE)] += goes_right(node, cell, trees.extras)
        arrived &= in_use
        while arrived:
            slot, arrived = lowest_bit(arrived), arrived & (arrived - 1)
            at[unsigned(slots[_place(slot, _WALKER)])] = slots[_place(slot, _NODE)]
            if n_started < n_walkers:
                _start(x, rows, at, slots, slot, n_started)
                n_started += 1
                prefetch_row(x, rows[unsigned(min(n_started + _N_SLOTS, n_walkers - 1))])
            else:
                in_use ^= 1 << slot


@inline
def _place(slot: int, field: int) -> int:
    return unsigned((slot & -N_LANES) * (_FIELDS - 1) + slot + field * N_LANES)


@inline
def _start(x: Floats2, rows: Ints, at: Ints, slots: Out[Ints], slot: int, walker: int) -> None:
    slots[_place(slot, _NODE)], slots[_place(slot, _WALKER)] = at[unsigned(walker)], walker
    slots[_place(slot, _ROW_START)] = rows[unsigned(walker)] * x.shape[1]


@inline
def prefetch_row(x: Floats2, row: int) -> None:
    for at in range(row * x.shape[1], row * x.shape[1] + min(x.shape[1], _MOST_CELLS_PREFETCHED), _CELLS_PER_LINE):
        prefetch(x, at)


@inline
def prefetch_tree(trees: Trees, tree: int, n_rows: int) -> None:
    """When the rows will touch much of a tree, reading all of it in order beats missing the cache node by node."""
    if 16 * n_rows > trees.roots[tree + 1] - trees.roots[tree]:
        for at in range(trees.roots[tree], trees.roots[tree + 1], _NODES_PER_LINE):
            prefetch(trees.nodes, at)


@kernel
def add_outputs(trees: Trees, x: Floats2, start: int, stop: int, skip: Bytes2, totals: Out[Floats2]) -> None:
    """Add the trees' outputs for rows start to stop, in tree order, leaving out those set in `skip` (tree, row)."""
    rows, at, slots = np.empty((3, 2 * N_WALKERS), np.int64)
    n_trees, n_walkers = len(trees.roots) - 1, 0
    for tree in range(n_trees):
        root = trees.roots[tree]
        prefetch_tree(trees, tree, stop - start)
        for first in range(start, stop, N_WALKERS):
            for row in range(first, min(first + N_WALKERS, stop)):
                rows[unsigned(n_walkers)], at[unsigned(n_walkers)] = row, root
                n_walkers += len(skip) == 0 or skip[tree, unsigned(row)] == 0
            if n_walkers >= N_WALKERS or (tree == n_trees - 1 and first + N_WALKERS >= stop):
                descend(trees, x, rows, at, slots, n_walkers)
                for walker in range(n_walkers):
                    add_leaf_output(trees, at[walker], 1.0, totals, rows[walker])
                n_walkers = 0


@kernel
def find_leaves(trees: Trees, x: Floats2, start: int, stop: int, leaves: Out[Indices2]) -> None:
    """Fill `leaves` (tree, row) for rows start to stop, with node numbers that count from each tree's root."""
    rows, at, slots = np.empty((3, N_WALKERS), np.int64)
    for tree in range(len(trees.roots) - 1):
        prefetch_tree(trees, tree, stop - start)
        for first in range(start, stop, N_WALKERS):
            n_walkers = min(N_WALKERS, stop - first)
            for walker in range(n_walkers):
                rows[walker], at[walker] = first + walker, trees.roots[tree]
            descend(trees, x, rows, at, slots, n_walkers)
            for walker in range(n_walkers):
                leaves[tree, first + walker] = at[walker] - trees.roots[tree]
