"""How the mean prediction moves with one feature."""

import functools

import numpy as np
from pydantic import BaseModel, Field

from app.diagnostics.chunks import fixed_chunks
from app.diagnostics.dependence_kernel import add_grid_outputs
from app.diagnostics.leaves import typical_value
from app.diagnostics.units import relative_weights
from app.forest.arrays import Floats, Floats2, Ints
from app.forest.examples import Examples
from app.forest.forest import Forest
from app.forest.workers import SERIAL, Workers
from app.model.model import Model
from app.tables.decoding import decode_values
from app.tables.spec import ColumnType, Label

DEFAULT_NUMBERS = 50
MOST_VALUES = 1000
DEFAULT_ROWS = 10_000

_MOST_CHUNKS = 32
_STEPS_PER_ROW_AND_TREE = 400


class PartialDependence(BaseModel):
    feature: str
    type: ColumnType
    values: list[Label] = Field(description="Values seen in training, in order.")
    predictions: list[float] | list[list[float]] = Field(description="Per value: the mean target, or class shares.")
    classes: list[Label] | None
    n_rows: int = Field(description="Training rows averaged over: all of them, or a seeded sample.")


def partial_dependence(
    model: Model, feature: int, workers: Workers = SERIAL, n_values: int | None = None, max_rows: int = DEFAULT_ROWS
) -> PartialDependence:
    examples, spec = model.dataset.examples, model.spec.features[feature]
    grid = choose_grid(examples, feature, n_values)
    sample = examples.take_rows(_sample_rows(examples, max_rows, model.params.random_state))
    means = mean_over_grid(sample, model.forest, feature, grid, workers)
    return PartialDependence(
        feature=spec.name,
        type=spec.type,
        values=decode_values(spec, grid),
        predictions=(means if examples.n_classes else means[:, 0]).tolist(),
        classes=list(model.spec.classes) or None,
        n_rows=sample.n_rows,
    )


def estimate_steps(forest: Forest, n_rows: int) -> int:
    return n_rows * forest.n_trees * _STEPS_PER_ROW_AND_TREE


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
    examples: Examples, forest: Forest, feature: int, grid: Floats, workers: Workers = SERIAL
) -> Floats2:
    """(n_values, n_outputs): the rows' weighted mean prediction, were the feature to have each value."""
    columns = np.ascontiguousarray(examples.x.T)
    weights = relative_weights(examples.weights, examples.n_rows)
    weights = weights / (weights.sum() * forest.n_trees)
    typical = typical_value(forest)

    def sum_over(trees: slice) -> Floats2:
        sums = np.zeros((len(grid), forest.n_outputs))
        add_grid_outputs(forest.part(trees.start, trees.stop).trees, columns, weights, feature, grid, typical, sums)
        return sums

    chunks = fixed_chunks(forest.n_trees, _MOST_CHUNKS, 1 + len(grid) * forest.n_outputs)
    return functools.reduce(np.add, workers.map(sum_over, chunks)) + typical


def _sample_rows(examples: Examples, max_rows: int, seed: int) -> Ints:
    rows = np.flatnonzero(relative_weights(examples.weights, examples.n_rows))
    if len(rows) <= max_rows:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, max_rows, replace=False))
