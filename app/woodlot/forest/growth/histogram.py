"""The layout of `Scratch.histogram`, and how rows are added to it."""

from woodlot.forest.arrays import Floats, Out
from woodlot.forest.growth.state import Batch, Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, Pair, load, load_pair, spread, store, store_pair

# Rows that fall in one bin wait for each other's sums, so a small and crowded histogram has copies that take turns.
_N_COPIES, _MOST_SLOTS_COPIED, _FEWEST_ROWS_PER_SLOT = 4, 64, 8


@inline
def count_pairs(rules: Rules, summary: Summary) -> int:
    """The histogram's pairs of channels. With a minimum leaf size, one more pair counts rows."""
    return ((summary.n_channels + 1) >> 1) + (rules.min_samples_leaf > 1)


@inline
def clear_histogram(scratch: Scratch, n_slots: int) -> None:
    """A slot is one pair of channels at one position, which takes two rows of lanes."""
    for row in range(2 * n_slots):
        store(scratch.histogram, spread(0.0), row)


@inline
def cell(slot: int, lane: int) -> int:
    """Where in the histogram a slot keeps a lane's pair."""
    return (slot * N_LANES + lane) * 2


@inline
def add_pair(array: Out[Floats], at: int, pair: Pair) -> None:
    store_pair(array, at, load_pair(array, at) + pair)


@inline
def pair_of(scratch: Scratch, summary: Summary, at: int) -> int:
    """The pair of channels that the node's row `at` adds to."""
    return signed(scratch.pairs[unsigned(at)]) if summary.n_channels > 2 else 0


@inline
def count_row(rules: Rules, scratch: Scratch, summary: Summary, n_slots: int, place: int) -> None:
    """Count a row in a cell of the last pair, if leaves have a minimum size. Each pair has `n_slots` positions."""
    if rules.min_samples_leaf > 1:
        scratch.histogram[unsigned(cell((count_pairs(rules, summary) - 1) * n_slots, 0) + place)] += 1.0


@inline
def fill_histogram(rules: Rules, scratch: Scratch, summary: Summary, batch: Batch, n_slots: int) -> None:
    """From the batch's block of `scratch.positions`."""
    histogram, size = scratch.histogram, n_slots * count_pairs(rules, summary)
    n_copies = _N_COPIES if size <= _MOST_SLOTS_COPIED and summary.n_rows > _FEWEST_ROWS_PER_SLOT * size else 1
    clear_histogram(scratch, n_copies * size)
    if rules.min_samples_leaf > 1 or summary.n_channels > 2:
        _add_rows(rules, scratch, summary, batch, n_slots, n_copies, False)
    elif batch.n_lanes == N_LANES:  # as constants, these two widths leave no test in the loop
        _add_rows(rules, scratch, summary, Batch(batch.first, N_LANES, batch.block), n_slots, n_copies, True)
    elif batch.n_lanes == 3:
        _add_rows(rules, scratch, summary, Batch(batch.first, 3, batch.block), n_slots, n_copies, True)
    else:
        _add_rows(rules, scratch, summary, batch, n_slots, n_copies, True)
    for copy in range(1, n_copies):
        for row in range(2 * size):
            store(histogram, load(histogram, row) + load(histogram, 2 * copy * size + row), row)


@inline
def _add_rows(
    rules: Rules, scratch: Scratch, summary: Summary, batch: Batch, n_slots: int, n_copies: int, is_plain: bool
) -> None:
    """`is_plain` promises one pair of channels and no count. As a constant, it gets its own loop."""
    copy_step = cell(n_slots * (1 if is_plain else count_pairs(rules, summary)), 0)
    for at in range(summary.n_rows):
        amounts, copy_start = load_pair(scratch.amounts, 2 * at), (at & (n_copies - 1)) * copy_step
        own_start = copy_start + (0 if is_plain else cell(pair_of(scratch, summary, at) * n_slots, 0))
        # A loop of fixed length is unrolled, which leaves one well-predicted test a lane.
        for lane in range(N_LANES):
            if lane < batch.n_lanes:
                place = cell(signed(scratch.positions[unsigned((batch.block + at) * N_LANES + lane)]), lane)
                add_pair(scratch.histogram, own_start + place, amounts)
                if not is_plain:
                    count_row(rules, scratch, summary, n_slots, copy_start + place)
