"""The layout of `Scratch.histogram`, and how a row is added to it."""

from typing import NamedTuple

from woodlot.forest.growth.state import Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, add_pair, spread, store


class Increment(NamedTuple):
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
def clear_histogram(scratch: Scratch, n_slots: int) -> None:
    """A slot is one pair of channels at one position, which takes two rows of lanes."""
    for row in range(2 * n_slots):
        store(scratch.histogram, spread(0.0), row)


@inline
def cell(slot: int, lane: int) -> int:
    """Where in the histogram a slot keeps a lane's pair."""
    return (slot * N_LANES + lane) * 2


@inline
def row_increment(
    scratch: Scratch, summary: Summary, at: int, n_slots: int, is_regression: bool, is_counted: bool
) -> Increment:
    """For the node's row `at`, when each pair of channels has `n_slots` positions."""
    sample = scratch.samples[unsigned(summary.start + at)]
    moment, channel = sample["weight"] * (sample["target"] - summary.origin), signed(sample["channel"])
    channel_start = cell((channel >> 1) * n_slots, 0) + (channel & 1)
    count_start = cell(((summary.n_channels + 1) >> 1) * n_slots, 0)
    return Increment(sample["weight"], moment, channel_start, count_start, is_regression, is_counted)


@inline
def add_increment(scratch: Scratch, increment: Increment, at: int) -> None:
    if increment.is_regression:
        add_pair(scratch.histogram, at, increment.weight, increment.moment)
    else:
        scratch.histogram[unsigned(increment.channel_start + at)] += increment.weight
    if increment.is_counted:
        scratch.histogram[unsigned(increment.count_start + at)] += 1.0
