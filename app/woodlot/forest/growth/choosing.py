"""Choose a node's cut among random features."""

import math
from typing import NamedTuple

import numpy as np

from woodlot.forest.growth.binning import search_histograms
from woodlot.forest.growth.exact import search_exactly
from woodlot.forest.growth.random_cuts import place_by_threshold, search_random_cuts
from woodlot.forest.growth.state import EXACT, GAIN_RATIO, GINI, RANDOM, Batch, GrowthData, Rules, Scratch, Summary
from woodlot.forest.jit import inline, signed, unsigned
from woodlot.forest.lanes import N_LANES, Lanes, largest, load, spread, store, where
from woodlot.forest.random import draw_with_fraction
from woodlot.forest.words import lowest_bit, mask_bits


class Cut(NamedTuple):
    """A way to part a node's rows, in terms of their entries in `Scratch.positions`."""

    gain: float
    feature: int
    block: int
    lane: int
    last_left: int  # the highest position that goes left
    missing_right: bool
    by_value: bool
    threshold: float  # only for a random cut


NO_CUT = Cut(-np.inf, 0, 0, 0, 0, False, False, 0.0)

_FEATURES_PER_DRAW = 8  # with any other number, a seed would grow other trees
_SHARE_OF_NOISE_FITTED = 2 / math.pi  # of a normal's variance, when its draws are parted into two sets


@inline
def find_cut(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary) -> Cut:
    """The best cut among `max_features` features. If none of them can split, the first further one that can."""
    best, best_merit = NO_CUT, -np.inf
    # Gain ratio needs every feature's gain before it can choose, so it searches its choice a second time.
    surveying = rules.criterion == GAIN_RATIO and rules.max_features > 1
    first, stop, n_drawn, block = 0, 0, 0, 0
    while True:
        if first == stop and surveying and n_drawn == rules.max_features:
            surveying, chosen = False, _best_ratio(scratch, stop)
            if chosen >= 0:
                first, stop = chosen, chosen + 1
        if first == stop:
            if n_drawn >= rules.max_features and (best.gain >= 0 or n_drawn == len(scratch.features)):
                return best
            n_drawn, stop = _draw_features(rules, scratch, summary, n_drawn, stop)
            continue

        batch = Batch(first, min(N_LANES, stop - first), block)
        merits = _search(data, rules, scratch, summary, batch)
        _note_constants(data, scratch, summary, batch)
        if n_drawn > rules.max_features:
            merits = where(merits > -np.inf, 0.0, merits)
        top = largest(merits)
        if surveying:
            _note_ratios(scratch, summary, batch, merits)
        elif top > best_merit:
            best, best_merit = _lane_cut(scratch, summary, batch, lowest_bit(mask_bits(merits >= top))), top
            if rules.method == RANDOM:
                place_by_threshold(scratch, summary, batch, best.lane)
            if _is_unbeatable(rules, summary, top):
                return best
            block = len(scratch.codes) // (2 * N_LANES) - block
            if n_drawn > rules.max_features and not _search_draws(summary):
                return best
        first += batch.n_lanes


@inline
def _is_unbeatable(rules: Rules, summary: Summary, merit: float) -> bool:
    """Whether the cut leaves two pure sides, as any cut of two rows does."""
    if rules.criterion == GINI and summary.n_channels == 2 and merit >= summary.weight - summary.score:
        return True
    return rules.method == RANDOM and summary.n_rows == 2


@inline
def _search_draws(summary: Summary) -> bool:
    """Whether searching a category takes a random number, so that leaving a search out would change the tree."""
    return summary.n_channels > 2


@inline
def _draw_features(
    rules: Rules, scratch: Scratch, summary: Summary, n_drawn: int, n_candidates: int
) -> tuple[int, int]:
    """Shuffle more features to the front of `scratch.features`. Returns how many are there, and how many candidates."""
    features, place, n_wanted = scratch.features, _first_place(scratch, summary), rules.max_features
    if n_drawn >= n_wanted:
        n_wanted = min(n_drawn + _FEATURES_PER_DRAW, len(features))
    elif _search_draws(summary):
        n_wanted = min(n_drawn + _FEATURES_PER_DRAW, n_wanted)
    for at in range(n_drawn, n_wanted):
        n_passed, fraction = draw_with_fraction(scratch.stream, len(features) - at)
        drawn = unsigned(at + n_passed)
        feature = scratch.candidates[unsigned(n_candidates)] = features[drawn]
        features[unsigned(at)], features[drawn] = feature, features[unsigned(at)]
        if rules.method == RANDOM:
            scratch.fractions[unsigned(n_candidates)] = fraction
        first_place, n_rows = scratch.constant_in[unsigned(feature), 0], scratch.constant_in[unsigned(feature), 1]
        n_candidates += unsigned(place - signed(first_place)) >= n_rows
    return n_wanted, n_candidates


@inline
def _note_constants(data: GrowthData, scratch: Scratch, summary: Summary, batch: Batch) -> None:
    """A feature with one value in this node has one in its descendants, whose rows take the same places."""
    n_values = load(scratch.search["last_position"]) + where(load(scratch.search["missing_weight"]) > 0.0, 1.0, 0.0)
    lanes = mask_bits(n_values < 2.0) & ((1 << batch.n_lanes) - 1)
    while lanes:
        feature, lanes = unsigned(scratch.candidates[unsigned(batch.first + lowest_bit(lanes))]), lanes & (lanes - 1)
        scratch.constant_in[feature, 0] = _first_place(scratch, summary)
        scratch.constant_in[feature, 1] = 0 if _search_draws(summary) and data.n_levels[feature] else summary.n_rows


@inline
def _first_place(scratch: Scratch, summary: Summary) -> int:
    """Where the node's rows start in their half of the samples."""
    half = len(scratch.samples) >> 1
    return summary.start - half if summary.start >= half else summary.start


@inline
def _search(data: GrowthData, rules: Rules, scratch: Scratch, summary: Summary, batch: Batch) -> Lanes:
    """Each feature's best gain, or -inf, less what a free choice among many levels would gain from noise alone."""
    store(scratch.search["best_score"], spread(-np.inf))
    store(scratch.search["n_present_levels"], spread(0.0))
    store(scratch.search["by_value"], spread(0.0))
    if rules.is_monotonic:
        for lane in range(batch.n_lanes):
            scratch.search["direction"][lane] = data.directions[scratch.candidates[batch.first + lane]]
    if rules.method == EXACT:
        search_exactly(data, rules, scratch, summary, batch)
    elif rules.method == RANDOM:
        search_random_cuts(data, rules, scratch, summary, batch)
    else:
        search_histograms(data, rules, scratch, summary, batch)
    n_spare_levels = load(scratch.search["n_present_levels"]) - 2.0
    noise = summary.impurity if rules.criterion <= GINI else 1 / (2 * math.log(2))
    per_level = rules.level_penalty * _SHARE_OF_NOISE_FITTED * noise * summary.weight / summary.n_rows
    gains: Lanes = load(scratch.search["best_score"]) - summary.score
    return where(n_spare_levels > 0.0, gains - n_spare_levels * per_level, gains)


@inline
def _lane_cut(scratch: Scratch, summary: Summary, batch: Batch, lane: int) -> Cut:
    search, column = scratch.search, unsigned(lane)
    # Where the node has no missing values, later ones follow the heavier side.
    saw_missing, position = search["missing_weight"][column] > 0, search["best_position"][column]
    missing_right = position > 0 if saw_missing else 2 * search["left_weight"][column] < summary.weight
    gain = max(search["best_score"][column] - summary.score, 0.0)
    feature = scratch.candidates[unsigned(batch.first + lane)]
    by_value, threshold = search["by_value"][column] != 0, search["threshold"][column]
    return Cut(gain, feature, batch.block, lane, int(abs(position)), missing_right, by_value, threshold)


@inline
def _note_ratios(scratch: Scratch, summary: Summary, batch: Batch, gains: Lanes) -> None:
    store(scratch.search["spare"], gains)
    for lane in range(batch.n_lanes):
        gain, left = scratch.search["spare"][lane], scratch.search["left_weight"][lane] / summary.weight
        scratch.ratios[batch.first + lane, 0] = gain
        scratch.ratios[batch.first + lane, 1] = -gain / (left * math.log2(left) + (1 - left) * math.log2(1 - left))


@inline
def _best_ratio(scratch: Scratch, n_candidates: int) -> int:
    """C4.5's choice: the best ratio among the features with at least average gain. -1 if none can split."""
    ratios = scratch.ratios
    total, n_able, chosen = 0.0, 0, -1
    for slot in range(n_candidates):
        if ratios[slot, 0] > -np.inf:
            total, n_able = total + ratios[slot, 0], n_able + 1
            if chosen < 0 or ratios[slot, 0] > ratios[chosen, 0]:
                chosen = slot
    for slot in range(n_candidates):
        if n_able and ratios[slot, 0] >= total / n_able and ratios[slot, 1] > ratios[chosen, 1]:
            chosen = slot
    return chosen
