"""Which rows each tree gets, and what they weigh."""

from typing import NamedTuple

import numpy as np

from woodlot.forest.arrays import Bytes, Floats, Ints, Out, Words, read_only
from woodlot.forest.examples import Examples
from woodlot.forest.jit import subkernel, unsigned
from woodlot.forest.params import ForestParams
from woodlot.forest.random import advanced, draw_below, drawn_at

_MOST_DRAWS = 255  # of one unit, as a count is a byte; only a row with many tickets comes near it


class Bagging(NamedTuple):
    """A unit is what gets drawn: a row, or a whole group. Each stratum of units is drawn from on its own."""

    units: Ints  # those with some weight, stratum by stratum
    edges: Ints  # (n_strata + 1,) stratum s is units[edges[s] : edges[s + 1]]
    n_draws: Ints  # (n_strata,)
    groups: Ints  # (n_rows,), or empty when the units are rows
    with_replacement: bool
    are_units_in_order: bool  # unit u is at place u, so it need not be looked up


def fitting_weights(examples: Examples, params: ForestParams) -> Floats:
    """(n_rows,) row weight times class weight, scaled so that the largest is 1."""
    weights = np.ones(examples.n_rows) if examples.weights is None else examples.weights / examples.weights.max()
    if params.class_weight is None:
        return weights
    weights *= (np.array(params.class_weight) / (max(params.class_weight) or 1.0))[examples.y.astype(np.int64)]
    return np.asarray(weights / (weights.max() or 1.0))


def count_units(examples: Examples, weights: Floats) -> int:
    """How many rows, or groups, can be drawn."""
    return int(np.count_nonzero(weights)) if examples.groups is None else len(np.unique(examples.groups[weights > 0]))


def plan_bagging(examples: Examples, params: ForestParams, weights: Floats) -> Bagging:
    rows = np.flatnonzero(weights > 0)
    if examples.tickets is not None and params.bootstrap:
        rows = np.repeat(rows, examples.tickets[rows])
    groups = np.empty(0, np.int64) if examples.groups is None else np.ascontiguousarray(examples.groups, np.int64)
    units = np.unique(groups[rows]) if len(groups) else rows
    sizes = np.array([len(units)])
    if params.sampling != "uniform":
        strata = examples.y[rows].astype(np.int64)
        if len(groups):
            strata = rarest_classes(groups[rows], strata)
        units = units[np.argsort(strata, kind="stable")]
        sizes = np.unique(strata, return_counts=True)[1]
    wanted = np.full_like(sizes, sizes.min()) if params.sampling == "balanced" else sizes
    n_draws = np.maximum(np.rint(wanted * params.max_samples), 1).astype(np.int64)
    edges = np.concatenate([[0], np.cumsum(sizes)])
    in_order = np.array_equal(units, np.arange(len(units)))
    units, edges, n_draws, groups = map(read_only, (units, edges, n_draws, groups))
    return Bagging(units, edges, n_draws, groups, params.bootstrap, in_order)


def rarest_classes(groups: Ints, classes: Ints) -> Ints:
    """Each group's stratum, in group order: of the classes in it, the one with the fewest rows overall."""
    order = np.lexsort((classes, np.bincount(classes)[classes], groups))
    return classes[order[np.unique(groups[order], return_index=True)[1]]]


@subkernel
def draw_bag(bagging: Bagging, stream: Out[Words], group_counts: Out[Bytes], counts: Out[Bytes]) -> None:
    """Count in `counts` (n_rows,) how often each row is drawn. `group_counts` is scratch space of the same size."""
    unit_counts = group_counts if len(bagging.groups) else counts
    for at in range(len(unit_counts)):
        unit_counts[at] = 0
    for stratum in range(len(bagging.n_draws)):
        start, stop, n_draws = bagging.edges[stratum], bagging.edges[stratum + 1], bagging.n_draws[stratum]
        if bagging.with_replacement:
            state, stream[0] = stream[0], advanced(stream[0], n_draws)
            for draw in range(n_draws):
                drawn = unsigned(start + drawn_at(advanced(state, draw + 1), stop - start)[0])
                unit = drawn if bagging.are_units_in_order else unsigned(bagging.units[drawn])
                unit_counts[unit] += unit_counts[unit] < _MOST_DRAWS
        else:
            for at in range(start, stop):
                drawn = draw_below(stream, stop - at) < n_draws
                unit_counts[bagging.units[at]] = drawn
                n_draws -= drawn
    for row in range(len(bagging.groups)):
        counts[row] = group_counts[unsigned(bagging.groups[row])]
