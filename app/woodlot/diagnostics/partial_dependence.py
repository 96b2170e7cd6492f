"""How the mean prediction moves with one feature."""

import functools

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.dependence_kernel import add_grid_outputs
from woodlot.diagnostics.sums import fixed_chunks, relative_weights, typical_value
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import ColumnType, Label

DEFAULT_NUMBERS = 50
MOST_VALUES = 1000
DEFAULT_ROWS = 10_000

_MOST_CHUNKS = 32
_STEPS_PER_NODE = 4
_NODES_PER_PATH = 30


class PartialDependence(BaseModel):
    feature: str
    type: ColumnType
    values: list[Label] = Field(description="Values seen in training, in order.")
    predictions: list[float] | list[list[float]] = Field(description="Per value: the mean target, or class shares.")
    classes: list[Label] | None
    n_rows: int = Field(description="Training rows averaged over: all of them, or a seeded sample.")


def partial_dependence(
    trained: TrainedForest, feature: int, n_values: int | None = None, max_rows: int = DEFAULT_ROWS
) -> PartialDependence:
    examples, spec = trained.examples, trained.spec.features[feature]
    grid = choose_grid(examples, feature, n_values)
    rows = _sample_rows(examples, max_rows, trained.params.random_state)
    means = mean_over_grid(examples, rows, trained.forest, feature, grid, trained.workers)
    return PartialDependence(
        feature=spec.name,
        type=spec.type,
        values=decode_values(spec, grid),
        predictions=(means if examples.n_classes else means[:, 0]).tolist(),
        classes=list(trained.spec.classes) or None,
        n_rows=len(rows),
    )


def estimate_steps(trained: TrainedForest, feature: int, n_values: int | None, n_rows: int) -> int:
    """A row may reach a leaf for each value, but it passes no node twice."""
    forest, n_grid = trained.forest, len(choose_grid(trained.examples, feature, n_values))
    return n_rows * _STEPS_PER_NODE * min(forest.n_trees * (_NODES_PER_PATH + 2 * n_grid), len(forest.trees.nodes))


def choose_grid(examples: Examples, feature: int, n_values: int | None) -> Floats:
    """All of the feature's values if they are few. Otherwise the commonest levels, or evenly spaced quantiles."""
    is_category = bool(examples.n_levels[feature])
    n_values = n_values or (MOST_VALUES if is_category else DEFAULT_NUMBERS)
    column = examples.x[:, feature]
    seen = column[~np.isnan(column)]
    values, counts = np.unique(seen, return_counts=True)
    if len(values) <= n_values:
        return values
    if is_category:
        return np.sort(values[np.argsort(-counts, kind="stable")[:n_values]])
    ranks = np.linspace(0, len(seen) - 1, n_values).round()
    return np.unique(values[counts.cumsum().searchsorted(ranks, "right")])


def mean_over_grid(
    examples: Examples, rows: Ints, forest: Forest, feature: int, grid: Floats, workers: Workers = SERIAL
) -> Floats2:
    """(n_values, n_outputs): the rows' weighted mean prediction, were the feature to have each value."""
    weights = relative_weights(examples.weights, examples.n_rows)
    weights = weights / (weights[rows].sum() * forest.n_trees)
    typical = typical_value(forest)

    def sum_over(trees: slice) -> Floats2:
        sums = np.zeros((len(grid), forest.n_outputs))
        part = forest.part(trees.start, trees.stop)
        add_grid_outputs(part.trees, examples.x, rows.copy(), weights, feature, grid.reshape(-1, 1), typical, sums)
        return sums

    chunks = fixed_chunks(forest.n_trees, _MOST_CHUNKS, 1 + len(grid) * forest.n_outputs)
    return functools.reduce(np.add, workers.map(sum_over, chunks)) + typical


def _sample_rows(examples: Examples, max_rows: int, seed: int) -> Ints:
    rows = np.flatnonzero(relative_weights(examples.weights, examples.n_rows))
    if len(rows) <= max_rows:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, max_rows, replace=False))
