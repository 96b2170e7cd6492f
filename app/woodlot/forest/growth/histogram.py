"""The layout of `Scratch.histogram`, and how a row is added to it."""

from typing import NamedTuple

from woodlot.forest.growth.state import Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, add_pair, spread, store


class Tally(NamedTuple):
    """What one row adds, whatever its position. The two starts are relative to `cell(position, lane)`."""

    weight: float
    moment: float
    channel_start: int
    count_start: int
    is_regression: bool
    is_counted: bool


@inline
def count_pairs(rules: Rules, summary: Summary) -> int:
    """The histogram's pairs of channels. With a minimum leaf size, one more pair counts rows."""
    return ((summary.n_channels + 1) >> 1) + (rules.min_samples_leaf > 1)


@inline
def clear_histogram(scratch: Scratch, start: int, stop: int) -> None:
    """Zero a range of slots. A slot is one pair of channels at one position."""
    for slot in range(start, stop):
        store(scratch.histogram, 2 * slot, spread(0.0))
        store(scratch.histogram, 2 * slot + 1, spread(0.0))


@inline
def cell(slot: int, lane: int) -> int:
    """Where in the histogram a slot keeps a lane's pair."""
    return (slot * N_LANES + lane) * 2


@inline
def make_tally(
    scratch: Scratch, summary: Summary, at: int, n_slots: int, is_regression: bool, is_counted: bool
) -> Tally:
    """For the node's row `at`, when each pair of channels has `n_slots` positions."""
    sample = scratch.samples[unsigned(summary.start + at)]
    moment, channel = sample["weight"] * (sample["target"] - summary.origin), signed(sample["channel"])
    channel_start = cell((channel >> 1) * n_slots, 0) + (channel & 1)
    count_start = cell(((summary.n_channels + 1) >> 1) * n_slots, 0)
    return Tally(sample["weight"], moment, channel_start, count_start, is_regression, is_counted)


@inline
def add_tally(scratch: Scratch, tally: Tally, at: int) -> None:
    if tally.is_regression:
        add_pair(scratch.histogram, at, tally.weight, tally.moment)
    else:
        scratch.histogram[unsigned(tally.channel_start + at)] += tally.weight
    if tally.is_counted:
        scratch.histogram[unsigned(tally.count_start + at)] += 1.0
