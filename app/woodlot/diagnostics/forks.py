"""The leaves that a row reaches when one set of its features at a time is taken from another row, its donor.

The leaf can change only if the donor's value turns the other way at a node on the row's path. So one walk finds those
forks, and only they are walked on.
"""

from woodlot.forest.arrays import Bytes2, Floats2, Ints, Ints2, Out
from woodlot.forest.jit import subkernel, unsigned
from woodlot.forest.nodes import Trees, child

ROW, DONOR, NODE, ACTIVE = range(4)  # what is kept about each walker
WALKER, SET = range(2)  # and about each fork, which also has a NODE and an ACTIVE entry


@subkernel
def find_forks(
    trees: Trees, x: Floats2, sets: Ints, walkers: Out[Ints2], n_active: int, forked: Out[Bytes2], forks: Out[Ints2]
) -> int:
    """Walk rows to their leaves. List each set's first node where the donor turns away, and return their number.

    `forked` (walker, set) is set for every fork listed. Walkers step in turn, so their cache misses overlap.
    """
    n_forks = 0
    while n_active:
        n_kept = 0
        for slot in range(n_active):
            walker = unsigned(walkers[ACTIVE, slot])
            here = walkers[NODE, walker]
            feature = trees.nodes[unsigned(here)]["feature"]
            own = child(trees, here, x[unsigned(walkers[ROW, walker]), feature])
            donated = child(trees, here, x[unsigned(walkers[DONOR, walker]), feature])
            fork, shuffled = unsigned(n_forks), unsigned(sets[feature])
            forks[WALKER, fork], forks[SET, fork], forks[NODE, fork] = walker, shuffled, donated
            n_forks += (own != donated) & (forked[walker, shuffled] == 0)
            forked[walker, shuffled] |= own != donated
            walkers[NODE, walker] = own
            walkers[ACTIVE, unsigned(n_kept)] = walker
            n_kept += own != here
        n_active = n_kept
    return n_forks


@subkernel
def follow_forks(trees: Trees, x: Floats2, sets: Ints, walkers: Ints2, forks: Out[Ints2], n_active: int) -> None:
    """Move each fork to its leaf, with its set's features from the donor and all others from the row."""
    for fork in range(n_active):
        forks[ACTIVE, fork] = fork
    while n_active:
        n_kept = 0
        for slot in range(n_active):
            fork = unsigned(forks[ACTIVE, slot])
            here = forks[NODE, fork]
            feature = trees.nodes[unsigned(here)]["feature"]
            source = walkers[unsigned(sets[feature] == forks[SET, fork]), unsigned(forks[WALKER, fork])]
            there = child(trees, here, x[unsigned(source), feature])
            forks[NODE, fork] = there
            forks[ACTIVE, unsigned(n_kept)] = fork
            n_kept += there != here
        n_active = n_kept
