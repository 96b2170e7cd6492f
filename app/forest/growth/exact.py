"""Exact search: every distinct value has a position of its own, and the histogram slides over them in windows."""

from app.forest.arrays import Floats, Indices, Out
from app.forest.growth.binning import fill_values
from app.forest.growth.scoring import add_sample, channels_per_position, clear_histogram, score_cuts
from app.forest.growth.state import BEST_POSITION, LAST_POSITION, SPARE, Rules, Scratch, Summary, Table
from app.forest.jit import inline, signed, subkernel, unsigned
from app.forest.lanes import N_LANES, largest, load, spread, store
from app.forest.ranking import TOP_CODE

_WINDOW = TOP_CODE


@subkernel
def search_exactly(table: Table, rules: Rules, scratch: Scratch, summary: Summary, first: int, n_lanes: int) -> None:
    """Like `search_histograms`. It ends with position 1 for the rows left of each lane's cut, and 2 for those right."""
    lanes, stride = scratch.lanes, channels_per_position(rules, summary)
    store(lanes, LAST_POSITION, spread(0.0))
    store(lanes, SPARE, spread(0.0))  # how many of each lane's sorted rows have been counted
    for lane in range(n_lanes):
        fill_values(table, rules, scratch, summary, scratch.features[first + lane], lane)
        lanes[LAST_POSITION, lane] = _rank_rows(scratch, summary.n_rows, lane)

    n_ranks = int(largest(load(lanes, LAST_POSITION)))
    clear_histogram(scratch, 0, 2 * stride)
    for offset in range(0, n_ranks, _WINDOW):
        n_positions = min(_WINDOW, n_ranks - offset)
        if offset:
            for channel in range(stride):
                store(scratch.histogram, stride + channel, load(scratch.histogram, _WINDOW * stride + channel))
        clear_histogram(scratch, 2 * stride, (n_positions + 1) * stride)
        for lane in range(n_lanes):
            order, ranks, at = scratch.sorting[lane], scratch.sorting[N_LANES + lane], int(lanes[SPARE, lane])
            while at < summary.n_rows and ranks[at] <= offset + n_positions:
                add_sample(rules, scratch, summary, signed(order[at]), lane, signed(ranks[at]) - offset)
                at += 1
            lanes[SPARE, lane] = at
        score_cuts(rules, scratch, summary, n_positions, offset)

    for lane in range(n_lanes):
        order, ranks, best = scratch.sorting[lane], scratch.sorting[N_LANES + lane], lanes[BEST_POSITION, lane]
        for at in range(summary.n_rows):
            scratch.positions[order[at], lane] = (ranks[at] > 0) + (ranks[at] > abs(best))
        lanes[BEST_POSITION, lane] = -1.0 if best < 0 else 1.0


@inline
def _rank_rows(scratch: Scratch, n_rows: int, lane: int) -> int:
    """Sort the rows by `scratch.values`, missing ones first with rank 0. Returns the highest rank."""
    values, order, ranks = scratch.values, scratch.sorting[lane], scratch.sorting[N_LANES + lane]
    n_missing, first_observed = 0, n_rows
    for at in range(n_rows):
        if values[at] != values[at]:
            order[n_missing], ranks[n_missing] = at, 0
            n_missing += 1
        else:
            first_observed -= 1
            order[first_observed] = at
    _merge_sort(values, order, scratch.sorting[2 * N_LANES], n_missing, n_rows)
    rank = 0
    for at in range(n_missing, n_rows):
        rank += at == n_missing or values[order[at]] != values[order[at - 1]]
        ranks[at] = rank
    return rank


@subkernel
def _merge_sort(values: Floats, order: Out[Indices], spare: Out[Indices], start: int, stop: int) -> None:
    source, merged, run, in_spare = order, spare, 1, False
    while run < stop - start:
        for first in range(start, stop, 2 * run):
            middle, end = min(first + run, stop), min(first + 2 * run, stop)
            left, right = first, middle
            for at in range(first, end):
                low, high = source[unsigned(min(left, middle - 1))], source[unsigned(min(right, end - 1))]
                takes_right = (right < end) & ((left == middle) | (values[high] < values[low]))
                merged[unsigned(at)] = high if takes_right else low
                left, right = left + (not takes_right), right + takes_right
        source, merged, run, in_spare = merged, source, 2 * run, not in_spare
    if in_spare:
        for at in range(start, stop):
            order[at] = spare[at]
