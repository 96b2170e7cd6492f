"""Send rows down trees."""

import numpy as np

from woodlot.forest.arrays import Bytes2, Floats2, Indices2, Ints, Matrix, Out
from woodlot.forest.jit import inline, kernel, signed, subkernel, unsigned
from woodlot.forest.lanes import LANE_BITS, N_LANES, gather, load, store
from woodlot.forest.nodes import LEVEL_LIST, LEVEL_MASK, Trees, add_leaf_output, child, passes_right, unpack
from woodlot.forest.words import gather_nodes, load_words, lowest_bit, mask_bits, prefetch, touch

N_WALKERS = 2048  # enough that few steps are left when the slots begin to empty

_N_SLOTS = 64  # one bit each in a word
# The scratch space has these fields one after another, each with an entry for every slot.
_NODE, _ROW_START, _WALKER, _NODE_WORD, _NODE_VALUE, _CELL = range(0, 6 * _N_SLOTS, _N_SLOTS)
_FEWEST_BYTES_PER_PASS = 1 << 18  # of rows: half of a small L2 cache
_MOST_BYTES_STREAMED = 384  # of a row
_NODES_PER_LINE = 4  # of the CPU's cache


@subkernel
def descend(trees: Trees, x: Matrix, rows: Ints, at: Out[Ints], slots: Out[Ints], n_walkers: int) -> None:
    """Move each walker w from node `at[w]` to the leaf for `x[rows[w]]`. `slots` is scratch space, N_WALKERS long.

    Sixty-four walkers step in turn, four at once and without branches, so that their cache misses overlap. One that
    arrives gives its slot to the next.
    """
    n_started = min(n_walkers, _N_SLOTS)
    row_step, feature_step = x.strides[0] // x.itemsize, x.strides[1] // x.itemsize
    is_streamed = _is_streamed(x)
    for slot in range(_N_SLOTS if n_walkers else 0):
        _start(row_step, rows, at, slots, slot, min(slot, n_walkers - 1))
    in_use = -1 if n_started == _N_SLOTS else (1 << n_started) - 1
    while in_use:
        arrived, has_categories = _read_nodes(trees, feature_step, slots)
        arrived &= in_use
        if has_categories:
            _step(trees, x, rows, slots, True)
        else:
            _step(trees, x, rows, slots, False)
        while arrived:
            slot, arrived = lowest_bit(arrived), arrived & (arrived - 1)
            at[unsigned(slots[unsigned(_WALKER + slot)])] = slots[unsigned(_NODE + slot)]
            if n_started < n_walkers:
                _start(row_step, rows, at, slots, slot, n_started)
                n_started += 1
                if is_streamed & (n_started + _N_SLOTS < n_walkers):
                    ahead = rows[unsigned(n_started + _N_SLOTS)] * row_step
                    prefetch(x, ahead)
                    prefetch(x, ahead + row_step - 1)
            else:
                in_use ^= 1 << slot


@inline
def _is_streamed(x: Matrix) -> bool:
    """Whether rows are so short that fetching them ahead for each tree costs less than reading trees in passes."""
    return bool(x.strides[0] <= _MOST_BYTES_STREAMED and x.strides[1] == x.itemsize)


@inline
def _start(row_step: int, rows: Ints, at: Ints, slots: Out[Ints], slot: int, walker: int) -> None:
    slots[unsigned(_NODE + slot)], slots[unsigned(_WALKER + slot)] = at[unsigned(walker)], walker
    slots[unsigned(_ROW_START + slot)] = rows[unsigned(walker)] * row_step


@inline
def _read_nodes(trees: Trees, feature_step: int, slots: Out[Ints]) -> tuple[int, bool]:
    """Copy each slot's node, and find the cell that it tests.

    Returns a bit for each slot that is at a leaf, and whether any tests a category.
    """
    at_leaves, feature_step = 0, feature_step & 0xFFFFFFFF  # a narrow product takes one instruction
    seen = load_words(slots, 0) & 0  # the bits that any node has; lists share theirs with masks
    for first in range(0, _N_SLOTS, N_LANES):
        value, word = gather_nodes(trees.nodes, slots, _lanes_of(_NODE, first))
        step, feature, _, _ = unpack(word)
        store(slots, word, _lanes_of(_NODE_WORD, first))
        store(slots, value, _lanes_of(_NODE_VALUE, first))
        store(slots, load_words(slots, _lanes_of(_ROW_START, first)) + feature * feature_step, _lanes_of(_CELL, first))
        at_leaves |= mask_bits(step == 0) << first
        seen = seen | word
    return at_leaves, mask_bits(unpack(seen)[2] & LEVEL_MASK == LEVEL_MASK) != 0


@inline
def _step(trees: Trees, x: Matrix, rows: Ints, slots: Out[Ints], has_categories: bool) -> None:
    """Move each slot on from the node that has been read. `has_categories` is a constant."""
    at_lists = 0
    for first in range(0, _N_SLOTS, N_LANES):
        step, _, kind, missing_right = unpack(load_words(slots, _lanes_of(_NODE_WORD, first)))
        value, cells = load(slots, _lanes_of(_NODE_VALUE, first)), gather(x, 0, slots, _lanes_of(_CELL, first))
        here = load_words(slots, _lanes_of(_NODE, first))
        goes_right = passes_right(kind, value, missing_right, cells, has_categories)
        store(slots, here + step + goes_right, _lanes_of(_NODE, first))
        if has_categories and len(trees.extras):
            store(slots, here, _lanes_of(_CELL, first))
            at_lists |= mask_bits(kind == LEVEL_LIST) << first
    while at_lists:
        slot, at_lists = lowest_bit(at_lists), at_lists & (at_lists - 1)
        here, row = slots[unsigned(_CELL + slot)], rows[unsigned(slots[unsigned(_WALKER + slot)])]
        cell = np.float64(x[unsigned(row), trees.nodes[unsigned(here)]["feature"]])
        slots[unsigned(_NODE + slot)] = child(trees, here, cell)


@inline
def _lanes_of(field: int, first_slot: int) -> int:
    """The row of the scratch space, seen as (n, 4), that has a field of four slots."""
    return (field + first_slot) >> LANE_BITS


@inline
def prefetch_tree(trees: Trees, tree: int, n_rows: int) -> None:
    """When the rows will touch much of a tree, reading all of it in order beats missing the cache node by node."""
    if 16 * n_rows > trees.roots[tree + 1] - trees.roots[tree]:
        for at in range(trees.roots[tree], trees.roots[tree + 1], _NODES_PER_LINE):
            touch(trees.nodes, at)


@inline
def _rows_per_pass(trees: Trees, x: Matrix) -> int:
    """A pass sends some rows down every tree: few, to stay in the cache, but enough to be worth reading a tree for."""
    if _is_streamed(x):
        return max(len(x), 1)
    tree_bytes = trees.nodes.itemsize * (trees.roots[-1] - trees.roots[0]) // (len(trees.roots) - 1)
    return int(max(max(_FEWEST_BYTES_PER_PASS, 3 * tree_bytes) // (x.shape[1] * x.itemsize), 2 * N_LANES))


@inline
def _add_leaves(trees: Trees, rows: Ints, leaves: Out[Ints], n_walkers: int, totals: Out[Floats2]) -> None:
    """`leaves` is overwritten."""
    if totals.shape[1] == 1:
        for walker in range(n_walkers):
            totals[unsigned(rows[walker]), 0] += trees.nodes[unsigned(leaves[walker])]["value"]
    elif len(trees.extras):
        for walker in range(n_walkers):  # so that the misses on mixed leaves' shares overlap
            prefetch(trees.extras, signed(trees.nodes[unsigned(leaves[walker])]["value"]))
        for walker in range(n_walkers):
            add_leaf_output(trees, leaves[walker], 1.0, totals, rows[walker])
    else:
        for walker in range(n_walkers):  # the votes come first, since a write whose address is late holds up the rest
            leaves[walker] = signed(trees.nodes[unsigned(leaves[walker])]["value"])
        for walker in range(n_walkers):
            totals[unsigned(rows[walker]), unsigned(leaves[walker])] += 1.0


@kernel
def add_outputs(trees: Trees, x: Matrix, start: int, stop: int, skip: Bytes2, totals: Out[Floats2]) -> None:
    """Add the trees' outputs for rows start to stop, in tree order, leaving out those set in `skip` (tree, row)."""
    room = np.empty((3, 2 * N_WALKERS), np.int64)
    rows, at, slots = room[0], room[1], room[2]
    n_trees, n_rows, n_walkers = len(trees.roots) - 1, _rows_per_pass(trees, x), 0
    for pass_start in range(start, stop, n_rows):
        pass_stop = min(pass_start + n_rows, stop)
        for tree in range(n_trees):
            prefetch_tree(trees, tree, pass_stop - pass_start)
            for first in range(pass_start, pass_stop, N_WALKERS):
                for row in range(first, min(first + N_WALKERS, pass_stop)):
                    rows[unsigned(n_walkers)], at[unsigned(n_walkers)] = row, trees.roots[tree]
                    n_walkers += len(skip) == 0 or skip[tree, unsigned(row)] == 0
                if n_walkers >= N_WALKERS or (tree == n_trees - 1 and first + N_WALKERS >= pass_stop):
                    descend(trees, x, rows, at, slots, n_walkers)
                    _add_leaves(trees, rows, at, n_walkers, totals)
                    n_walkers = 0


@kernel
def find_leaves(trees: Trees, x: Matrix, start: int, stop: int, leaves: Out[Indices2]) -> None:
    """Fill `leaves` (tree, row) for rows start to stop, with node numbers that count from each tree's root."""
    room = np.empty((3, N_WALKERS), np.int64)
    rows, at, slots = room[0], room[1], room[2]
    n_rows = max(_rows_per_pass(trees, x), N_WALKERS // 4)  # one tree's walkers must keep the slots full
    for pass_start in range(start, stop, n_rows):
        pass_stop = min(pass_start + n_rows, stop)
        for tree in range(len(trees.roots) - 1):
            prefetch_tree(trees, tree, pass_stop - pass_start)
            for first in range(pass_start, pass_stop, N_WALKERS):
                n_walkers = min(N_WALKERS, pass_stop - first)
                for walker in range(n_walkers):
                    rows[walker], at[walker] = first + walker, trees.roots[tree]
                descend(trees, x, rows, at, slots, n_walkers)
                for walker in range(n_walkers):
                    leaves[tree, first + walker] = at[walker] - trees.roots[tree]
