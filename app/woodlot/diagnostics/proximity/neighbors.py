"""The training rows with the highest proximity to a row."""

from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.leaf_index import LeafIndex, count_meetings, find_spans
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Floats2, Indices2, Ints, Ints2, Out
from woodlot.forest.jit import kernel, signed, subkernel

# A candidate is ranked by one integer: its count of trees, then in the low bits its row, inverted so the first wins.
_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1
_STEPS_IN_A_DEFAULT_PAGE = 3_000_000_000
_CELLS_IN_A_DEFAULT_PAGE = 2_000_000


class Neighbors(NamedTuple):
    """Nearest first, and in row order among equals."""

    positions: Ints2  # (n_queries, k)
    proximities: Floats2  # (n_queries, k)


def training_neighbors(trained: TrainedForest, positions: Ints, k: int) -> Neighbors:
    """A row is not its own neighbour. There are fewer than `k` only if the table has no more rows."""
    x = trained.examples.x[positions]
    trained.check_rows(x, "neighbours")
    return search(trained, trained.index(), x, positions, k)


def new_row_neighbors(trained: TrainedForest, x: Floats2, k: int) -> Neighbors:
    trained.check_rows(x, "neighbours")
    return search(trained, trained.index(), x, None, k)


def quick_page_size(trained: TrainedForest, positions: Ints, k: int) -> int:
    """How many of these training rows, from the first, get their neighbours in about a second. At least one."""
    positions = positions[: min(_CELLS_IN_A_DEFAULT_PAGE, trained.limits.max_reply_cells) // (2 * k)]
    budget = min(_STEPS_IN_A_DEFAULT_PAGE, trained.limits.max_diagnostic_steps)
    return max(1, trained.affordable_rows(trained.examples.x[positions], budget))


def search(trained: TrainedForest, index: LeafIndex, x: Floats2, positions: Ints | None, k: int) -> Neighbors:
    """The nearest among the rows of `index`. `positions` says which of those the rows of `x` are, if any."""
    own_rows = np.full(len(x), -1) if positions is None else positions
    ranks = np.full((len(x), min(k, len(index.rows) - (positions is not None))), -1, np.int64)
    n_fillers = min(ranks.shape[1] + 1, len(index.rows))
    fillers = np.argpartition(index.rows, n_fillers - 1)[:n_fillers]
    trained.map_leaves(x, lambda leaves, block: _keep_nearest(index, leaves, own_rows[block], fillers, ranks[block]))
    ranks = np.sort(ranks, axis=1)[:, ::-1]
    return Neighbors(_ROW_MASK - (ranks & _ROW_MASK), (ranks >> _ROW_BITS) / trained.forest.n_trees)


@subkernel
def _offer(heap: Out[Ints], count: int, row: int, own_row: int) -> None:
    """Put a candidate in place of the heap's lowest, if it ranks higher."""
    rank = count << _ROW_BITS | _ROW_MASK - row
    if rank < heap[0] or row == own_row:
        return
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        child += child + 1 < len(heap) and heap[child + 1] < heap[child]
        if heap[child] >= rank:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = rank


@kernel
def _keep_nearest(index: LeafIndex, leaves: Indices2, own_rows: Ints, fillers: Ints, ranks: Out[Ints2]) -> None:
    """Make each row of `ranks` a heap of its query's best candidates. `fillers` are slots to make up the number."""
    n_slots = len(index.rows)
    spans = np.empty((len(leaves), 3), np.int64)
    counts, listed = np.zeros(n_slots, np.uint32), np.empty(n_slots, np.uint32)
    for query in range(len(ranks)):
        find_spans(index, leaves, query, spans)
        n_listed = count_meetings(index, spans, signed(0), n_slots, counts, listed)
        heap = ranks[query]
        for slot in fillers:
            if counts[slot] == 0:
                _offer(heap, signed(0), signed(index.rows[slot]), own_rows[query])
        for slot in listed[:n_listed]:
            if counts[slot] >= max(heap[0] >> _ROW_BITS, 1):
                _offer(heap, signed(counts[slot]), signed(index.rows[slot]), own_rows[query])
            counts[slot] = 0
