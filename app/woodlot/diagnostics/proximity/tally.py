"""Count the trees in which one row meets each other row, in time that follows the size of its leaves."""

from woodlot.diagnostics.leaf_index import LeafIndex
from woodlot.forest.arrays import Indices, Ints2, Out
from woodlot.forest.jit import subkernel, unsigned


@subkernel
def count_visits(spans: Ints2) -> int:
    n_visits = 0
    for tree in range(len(spans)):
        n_visits += spans[tree, 1] - spans[tree, 0]
    return n_visits


@subkernel
def tally(index: LeafIndex, spans: Ints2, low: int, high: int, counts: Out[Indices], listed: Out[Indices]) -> int:
    """Add 1 to `counts[slot]` for each member of `spans`, whose slots lie from `low` up to `high`.

    Puts every slot with a count in `listed`, and returns the list's length. It may repeat a slot or have one with no
    count, which is quicker than weeding those out. `counts` comes zeroed, and the caller zeroes it as it reads.
    """
    n_visits = count_visits(spans)
    if n_visits < high - low:
        n_listed = 0
        for tree in range(len(spans)):
            for place in range(spans[tree, 0], spans[tree, 1]):
                listed[unsigned(n_listed)] = index.members[tree, unsigned(place)]
                n_listed += 1
        for place in range(n_visits):
            counts[listed[place]] += 1
        return n_visits
    for tree in range(len(spans)):
        members = index.members[tree, spans[tree, 0] : spans[tree, 1]]
        for place in range(len(members)):
            counts[members[place]] += 1
    for place in range(high - low):
        listed[place] = low + place
    return high - low
