"""Exact search: every distinct value has a position of its own, and the histogram slides over them in windows."""

from woodlot.forest.growth.binning import fill_row_values
from woodlot.forest.growth.histogram import add_pair, cell, clear_histogram, count_pairs, count_row, pair_of
from woodlot.forest.growth.scoring import score_cuts
from woodlot.forest.growth.sorting import merge_sort
from woodlot.forest.growth.state import Batch, GrowthData, Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, subkernel
from woodlot.forest.lanes import N_LANES, largest, load, load_pair, spread, store
from woodlot.forest.ranking import TOP_CODE


@subkernel
def search_exactly(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch) -> None:
    """Like `search_histograms`. It ends with position 1 for the rows left of each lane's cut, and 2 for those right."""
    search, histogram = scratch.search, scratch.histogram
    store(search["last_position"], spread(0.0))
    store(search["spare"], spread(0.0))  # how many of each lane's sorted rows have been counted
    for lane in range(batch.n_lanes):
        fill_row_values(data, rules, scratch, summary, scratch.candidates[batch.first + lane], lane)
        search["last_position"][lane] = _rank_rows(scratch, summary.n_rows, lane)

    n_ranks = int(largest(load(search["last_position"])))
    n_slots, n_pairs = min(n_ranks, TOP_CODE) + 1, count_pairs(rules, summary)
    clear_histogram(scratch, n_pairs * n_slots)
    for offset in range(0, n_ranks, TOP_CODE):
        for lane in range(batch.n_lanes):
            order, ranks, at = scratch.sorting[lane], scratch.sorting[N_LANES + lane], int(search["spare"][lane])
            while at < summary.n_rows and ranks[at] < offset + n_slots:
                row, place = signed(order[at]), cell(ranks[at] - offset, lane)
                pair_start = cell(pair_of(scratch, summary, row) * n_slots, 0)
                add_pair(histogram, pair_start + place, load_pair(scratch.amounts, 2 * row))
                count_row(rules, scratch, summary, n_slots, place)
                at += 1
            search["spare"][lane] = at
        score_cuts(rules, scratch, summary, n_slots, offset)
        # The next window starts with all of this one in its first position.
        for pair in range(n_pairs):
            carry = 2 * (pair * n_slots + 1)
            for row in range(carry + 2, 2 * (pair + 1) * n_slots):
                store(histogram, load(histogram, carry + row % 2) + load(histogram, row), carry + row % 2)
                store(histogram, spread(0.0), row)

    for lane in range(batch.n_lanes):
        order, ranks, best = scratch.sorting[lane], scratch.sorting[N_LANES + lane], search["best_position"][lane]
        for at in range(summary.n_rows):
            scratch.positions[(batch.block + order[at]) * N_LANES + lane] = (ranks[at] > 0) + (ranks[at] > abs(best))
        search["best_position"][lane] = -1.0 if best < 0 else 1.0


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
    merge_sort(values, order, scratch.row_levels, n_missing, n_rows)
    rank = 0
    for at in range(n_missing, n_rows):
        rank += at == n_missing or values[order[at]] != values[order[at - 1]]
        ranks[at] = rank
    return rank
