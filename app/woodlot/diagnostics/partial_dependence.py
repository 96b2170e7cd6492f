"""How the mean prediction moves with one feature."""

import functools

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.dependence_kernel import add_grid_outputs
from woodlot.diagnostics.sums import fixed_chunks, relative_weights, typical_value
from woodlot.ensemble.ensemble import Ensemble
from woodlot.forest.arrays import Floats, Floats2, Floats3, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import ColumnType, Label

DEFAULT_NUMBERS = 50
MOST_VALUES = 1000
DEFAULT_ROWS = 10_000

_MOST_CHUNKS = 32
_FEWEST_BLOCKS, _ROWS_WORTH_A_BLOCK = 4, 1000  # each block reads every tree again
_STEPS_PER_NODE = 4
_NODES_PER_PATH = 30
_STEPS_PER_OUTPUT = 10
_CELLS_PER_BLOCK = 1 << 18


class PartialDependence(BaseModel):
    feature: str
    type: ColumnType
    values: list[Label] = Field(description="Values seen in training, in order.")
    predictions: list[float] | list[list[float]] = Field(description="Per value: the mean target, or class shares.")
    classes: list[Label] | None
    n_rows: int = Field(description="Training rows averaged over: all of them, or a seeded sample.")


def partial_dependence(
    dataset: Dataset,
    ensemble: Ensemble,
    feature: int,
    n_values: int | None = None,
    max_rows: int = DEFAULT_ROWS,
    workers: Workers = SERIAL,
) -> PartialDependence:
    examples, spec, main = dataset.examples, dataset.spec.features[feature], ensemble.members[0]
    grid = choose_grid(examples, feature, n_values)
    rows = _sample_rows(examples, max_rows, main.params.random_state)
    if ensemble.blend.calibration is None:
        means = mean_over_grid(examples, rows, main.forest, feature, grid, workers)
    else:
        means = _calibrated_mean(examples, rows, ensemble, feature, grid, workers)
    return PartialDependence(
        feature=spec.name,
        type=spec.type,
        values=decode_values(spec, grid),
        predictions=(means if examples.n_classes else means[:, 0]).tolist(),
        classes=list(dataset.spec.classes) or None,
        n_rows=len(rows),
    )


def estimate_steps(examples: Examples, ensemble: Ensemble, feature: int, n_values: int | None, n_rows: int) -> int:
    """A row may reach a leaf for each value, but it passes no node twice."""
    n_grid, n_nodes = (
        len(choose_grid(examples, feature, n_values)),
        sum(len(m.forest.trees.nodes) for m in ensemble.members),
    )
    walking = _STEPS_PER_NODE * min(ensemble.n_trees * (_NODES_PER_PATH + 2 * n_grid), n_nodes)
    calibrating = 0 if ensemble.blend.calibration is None else n_grid * ensemble.n_outputs * _STEPS_PER_OUTPUT
    return n_rows * (walking + calibrating)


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
        sums = np.zeros((1, len(grid), forest.n_outputs))
        part = forest.part(trees.start, trees.stop)
        add_grid_outputs(part.trees, examples.x, rows.copy(), weights, feature, grid.reshape(-1, 1), typical, sums)
        return np.asarray(sums[0])

    chunks = fixed_chunks(forest.n_trees, _MOST_CHUNKS, 1 + len(grid) * forest.n_outputs)
    return functools.reduce(np.add, workers.map(sum_over, chunks)) + typical


def _calibrated_mean(
    examples: Examples, rows: Ints, ensemble: Ensemble, feature: int, grid: Floats, workers: Workers
) -> Floats2:
    """A calibration is not linear, so each row's outputs go through it before they are averaged."""
    weights = relative_weights(examples.weights, examples.n_rows)[rows]
    weights /= weights.sum()

    def by_row(forest: Forest, x: Floats2) -> Floats3:
        outputs, typical = np.zeros((len(x), len(grid), forest.n_outputs)), typical_value(forest)
        shares = np.full(len(x), 1 / forest.n_trees)
        add_grid_outputs(forest.trees, x, np.arange(len(x)), shares, feature, grid.reshape(-1, 1), typical, outputs)
        return outputs + typical

    def sum_over(block: slice) -> Floats2:
        x = examples.x[rows[block]]
        own = [by_row(member.forest, x) for member in ensemble.members]
        sums = np.empty((len(grid), ensemble.n_outputs))
        for position, x[:, feature] in enumerate(grid):
            outputs = ensemble.combine([np.ascontiguousarray(each[:, position]) for each in own], x)
            sums[position] = np.einsum("r,ro->o", weights[block], outputs)
        return sums

    size = 1 + _CELLS_PER_BLOCK // (len(grid) * ensemble.n_outputs)
    n_blocks = max(-(-len(rows) // size), min(_FEWEST_BLOCKS, len(rows) // _ROWS_WORTH_A_BLOCK))
    return functools.reduce(
        np.add, workers.map(sum_over, fixed_chunks(len(rows), n_blocks, len(grid) * ensemble.n_outputs))
    )


def _sample_rows(examples: Examples, max_rows: int, seed: int) -> Ints:
    rows = np.flatnonzero(relative_weights(examples.weights, examples.n_rows))
    if len(rows) <= max_rows:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, max_rows, replace=False))
