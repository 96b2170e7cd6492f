"""Send rows down trees."""

import numpy as np

from app.forest.arrays import Bytes2, Floats2, Indices2, Ints, Ints2, Out
from app.forest.jit import inline, kernel, subkernel, unsigned
from app.forest.nodes import Trees, add_leaf_output, child

N_WALKERS = 256


@subkernel
def descend(trees: Trees, x: Floats2, rows: Ints, at: Out[Ints], active: Out[Ints], n_walkers: int) -> None:
    """Move each walker w from node `at[w]` to the leaf for `x[rows[w]]`. `active` is scratch space.

    The walkers take their steps in turn and without branches, so their cache misses overlap.
    """
    for walker in range(n_walkers):
        active[walker] = walker
    n_active = n_walkers
    while n_active:
        n_kept = 0
        for slot in range(n_active):
            walker = unsigned(active[slot])
            here = at[walker]
            at[walker] = child(trees, here, x[unsigned(rows[walker]), trees.nodes[unsigned(here)]["feature"]])
            active[unsigned(n_kept)] = walker
            n_kept += at[walker] != here
        n_active = n_kept


@inline
def _add_outputs(trees: Trees, x: Floats2, walkers: Out[Ints2], n_walkers: int, totals: Out[Floats2]) -> None:
    rows, at = walkers[0], walkers[1]
    descend(trees, x, rows, at, walkers[2], n_walkers)
    for walker in range(n_walkers):
        add_leaf_output(trees, at[walker], 1.0, totals, rows[walker])


@kernel
def add_outputs(trees: Trees, x: Floats2, start: int, stop: int, skip: Bytes2, totals: Out[Floats2]) -> None:
    """Add the trees' outputs for rows start to stop, in tree order, leaving out those set in `skip` (tree, row)."""
    walkers = np.empty((3, N_WALKERS), np.int64)
    n_walkers = 0
    for tree in range(len(trees.roots) - 1):
        for row in range(start, stop):
            walkers[0, unsigned(n_walkers)], walkers[1, unsigned(n_walkers)] = row, trees.roots[tree]
            n_walkers += len(skip) == 0 or skip[tree, unsigned(row)] == 0
            if n_walkers == N_WALKERS:
                _add_outputs(trees, x, walkers, n_walkers, totals)
                n_walkers = 0
    _add_outputs(trees, x, walkers, n_walkers, totals)


@kernel
def find_leaves(trees: Trees, x: Floats2, start: int, stop: int, leaves: Out[Indices2]) -> None:
    """Fill `leaves` (tree, row) for rows start to stop, with node numbers that count from each tree's root."""
    rows, at, active = np.empty((3, N_WALKERS), np.int64)
    for tree in range(len(trees.roots) - 1):
        for first in range(start, stop, N_WALKERS):
            n_walkers = min(N_WALKERS, stop - first)
            for walker in range(n_walkers):
                rows[walker], at[walker] = first + walker, trees.roots[tree]
            descend(trees, x, rows, at, active, n_walkers)
            for walker in range(n_walkers):
                leaves[tree, first + walker] = at[walker] - trees.roots[tree]
