"""Count the trees in which one row meets each other row, in time that follows the size of its leaves."""

from app.forest.arrays import Indices, Ints2, Out
from app.forest.jit import subkernel, unsigned
from app.model.leaf_index import LeafIndex


@subkernel
def count_visits(spans: Ints2) -> int:
    n_visits = 0
    for tree in range(len(spans)):
        n_visits += spans[tree, 1] - spans[tree, 0]
    return n_visits


@subkernel
def tally(index: LeafIndex, spans: Ints2, low: int, high: int, counts: Out[Indices], met: Out[Indices]) -> int:
    """Add 1 to `counts[slot]` for each member of `spans`, whose slots lie from `low` up to `high`.

    Lists the slots that it met in `met`, which needs one spare place, and returns their number. `counts` comes
    zeroed, and the caller zeroes those slots again.
    """
    n_met = 0
    if count_visits(spans) < 4 * (high - low):
        for tree in range(len(spans)):
            for slot in index.members[tree, spans[tree, 0] : spans[tree, 1]]:
                met[unsigned(n_met)] = slot
                n_met += counts[slot] == 0
                counts[slot] += 1
        return n_met
    # In large leaves, it is quicker to count first and look for the slots afterwards.
    for tree in range(len(spans)):
        members = index.members[tree, spans[tree, 0] : spans[tree, 1]]
        for place in range(len(members)):
            counts[members[place]] += 1
    for slot in range(low, high):
        met[unsigned(n_met)] = slot
        n_met += counts[unsigned(slot)] != 0
    return n_met
