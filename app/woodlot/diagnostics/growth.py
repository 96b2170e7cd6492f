"""Follow the out-of-bag predictions tree by tree: the error curve, and Breiman's strength and correlation."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.metrics import variance
from woodlot.diagnostics.outcomes import Outcomes
from woodlot.diagnostics.sums import ratio, target_unit, unsquare
from woodlot.forest.arrays import Bytes2, Floats, Floats2, Ints, Out, read_only
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.jit import inline, kernel, unsigned
from woodlot.forest.nodes import Trees, count_terms, leaf_prediction, leaf_term
from woodlot.forest.walking import N_WALKERS, descend
from woodlot.forest.workers import SERIAL, Workers

_FEWEST_BLOCKS = 8
_MOST_ROWS_PER_BLOCK = 1 << 15
_MOST_CELLS_PER_BLOCK = 1 << 21

# Weighted sums kept for each tree. A tree's score on a row is its margin, or for regression its residual.
_N_SUMS = 5
_FOREST_WEIGHT, _FOREST_LOSS, _WEIGHT, _SCORE, _SQUARED_SCORE = range(_N_SUMS)


@dataclass(frozen=True)
class Growth:
    """NaN stands for a figure that is undefined."""

    errors: Floats  # (n_trees,) of the first tree, the first two, and so on
    strength: float
    correlation: float
    error_bound: float


class _Rows(NamedTuple):
    x: Floats2
    y: Floats  # divided by the unit
    weights: Floats
    rival: Ints
    unit: float
    n_outputs: int


def follow_growth(examples: Examples, forest: Forest, outcomes: Outcomes, workers: Workers = SERIAL) -> Growth:
    """`outcomes` are the whole forest's, out of bag."""
    unit = 1.0 if examples.n_classes else target_unit(examples.y)
    arrays = (examples.x, examples.y / unit, outcomes.weights, outcomes.rival)
    rows = _Rows._make([*map(read_only, arrays), unit, forest.n_outputs])
    # The blocks don't depend on the threads, so neither do the sums.
    size = min(-(-examples.n_rows // _FEWEST_BLOCKS), _MOST_ROWS_PER_BLOCK, _MOST_CELLS_PER_BLOCK // forest.n_outputs)

    def sum_block(start: int) -> Floats2:
        sums = np.zeros((_N_SUMS, forest.n_trees))
        _add_tree_sums(forest.trees, forest.in_bag, rows, start, min(start + size, examples.n_rows), sums)
        return sums

    sums = np.sum(workers.map(sum_block, range(0, examples.n_rows, size)), axis=0)
    errors = ratio(sums[_FOREST_LOSS], sums[_FOREST_WEIGHT])
    voted = sums[:, sums[_WEIGHT] > 0]
    means, mean_squares = voted[[_SCORE, _SQUARED_SCORE]] / voted[_WEIGHT]
    if not examples.n_classes:
        correlation = _quotient(errors[-1], np.sqrt(mean_squares).mean() ** 2)
        return Growth(unsquare(errors, unit), math.nan, correlation, math.nan)
    counted = outcomes.weights > 0
    margins, weights = outcomes.margins[counted], outcomes.weights[counted]
    strength = float(np.average(margins, weights=weights))
    # With votes, a tree's mean squared margin is p1 + p2 and its mean margin is p1 - p2.
    correlation = _quotient(variance(margins, weights), np.sqrt((mean_squares - means**2).clip(0)).mean() ** 2)
    error_bound = correlation * (1 - strength**2) / strength**2 if strength > 0 else math.nan
    return Growth(errors, strength, correlation, error_bound)


def _quotient(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan


@inline
def _count_vote(trees: Trees, leaf: int, rows: _Rows, row: int, totals: Out[Floats], leader: int) -> tuple[int, float]:
    """Add a leaf's shares to a row's totals. Returns the class that now leads, and the leaf's own margin."""
    margin = 0.0
    for term in range(count_terms(trees, leaf)):
        voted, share = leaf_term(trees, leaf, term, rows.n_outputs)
        totals[voted] += share
        margin += share * (np.float64(voted == rows.y[row]) - np.float64(voted == rows.rival[row]))
        if totals[voted] > totals[leader] or (totals[voted] == totals[leader] and voted < leader):
            leader = voted
    return leader, margin


@kernel
def _add_tree_sums(trees: Trees, in_bag: Bytes2, rows: _Rows, start: int, stop: int, sums: Out[Floats2]) -> None:
    size = stop - start
    totals = np.zeros((size, rows.n_outputs))
    losses, n_votes = np.zeros(size), np.zeros(size)
    leaders, left_out = np.zeros(size, np.int64), np.zeros(size, np.int64)
    at, scratch = np.zeros(N_WALKERS, np.int64), np.zeros(N_WALKERS, np.int64)
    for tree in range(len(in_bag)):
        n_left_out = 0
        for row in range(start, stop):
            left_out[unsigned(n_left_out)] = row
            n_left_out += in_bag[tree, unsigned(row)] == 0
        for first in range(0, n_left_out, N_WALKERS):
            n_walkers = min(N_WALKERS, n_left_out - first)
            for walker in range(n_walkers):
                at[walker] = trees.roots[tree]
            descend(trees, rows.x, left_out[first:], at, scratch, n_walkers)
            for walker in range(n_walkers):
                row = left_out[first + walker]
                slot = row - start
                n_votes[slot] += 1
                if rows.n_outputs == 1:
                    score = leaf_prediction(trees, at[walker]) / rows.unit - rows.y[row]
                    totals[slot, 0] += score
                    losses[slot] = (totals[slot, 0] / n_votes[slot]) * (totals[slot, 0] / n_votes[slot])
                else:
                    leaders[slot], score = _count_vote(trees, at[walker], rows, row, totals[slot], leaders[slot])
                    losses[slot] = leaders[slot] != rows.y[row]
                sums[_WEIGHT, tree] += rows.weights[row]
                sums[_SCORE, tree] += rows.weights[row] * score
                sums[_SQUARED_SCORE, tree] += rows.weights[row] * score * score
        covered, loss = 0.0, 0.0
        for slot in range(size):
            covered += rows.weights[unsigned(start + slot)] * (n_votes[slot] > 0)
            loss += rows.weights[unsigned(start + slot)] * losses[slot]
        sums[_FOREST_WEIGHT, tree], sums[_FOREST_LOSS, tree] = covered, loss
