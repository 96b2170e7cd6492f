"""Seeded tables and models for tests that need no server."""

from dataclasses import replace

import numpy as np

from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.examples import Examples
from woodlot.forest.ranking import rank
from woodlot.forest.training import grow_trees
from woodlot.forest.workers import SERIAL
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits
from woodlot.model.model import Model
from woodlot.model.options import ModelOptions
from woodlot.model.training import Run, outline
from woodlot.search.compute import LocalCompute
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import FeatureSpec, TableSpec


def make_examples(n_rows=200, n_features=5, n_classes=2, *, n_levels=(), missing=0.0, noise=0.3, seed=0, **fields):
    """Numbers, then a category for each of `n_levels`. The first two numbers and all categories drive the target.

    `n_classes=0` gives a regression, and `fields` may set `weights` and `groups`.
    """
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(n_rows, n_features))
    categories = [random.integers(size, size=n_rows) for size in n_levels]
    y = numbers[:, :2] @ np.array([2.0, 1.0])[:n_features] + noise * random.normal(size=n_rows)
    for size, category in zip(n_levels, categories, strict=True):
        y += random.normal(size=size)[category]
    if n_classes:
        y = (y.argsort().argsort() * n_classes // n_rows).astype(float)
    x = np.ascontiguousarray(np.column_stack([numbers, *categories]))
    x[random.random(x.shape) < missing] = np.nan
    return replace(Examples(x, y, n_classes, np.array([0] * n_features + list(n_levels))), **fields)


def make_dataset(examples):
    """Features are named x0, x1, ..., levels l0, l1, ... and classes 0, 1, ..."""
    features = [
        FeatureSpec(
            name=f"x{feature}",
            type="category" if n_levels else "number",
            n_missing=int(np.isnan(examples.x[:, feature]).sum()),
            levels=tuple(f"l{level}" for level in range(n_levels)),
        )
        for feature, n_levels in enumerate(examples.n_levels)
    ]
    task = "classification" if examples.n_classes else "regression"
    spec = TableSpec(target="y", task=task, classes=tuple(range(examples.n_classes)), features=features, ignored=())
    return Dataset(spec, examples, np.arange(examples.n_rows))


def make_trained(examples=None, workers=SERIAL, **options):
    """A bare forest with its table, as diagnostics take it."""
    dataset = make_dataset(make_examples() if examples is None else examples)
    return grow(
        dataset,
        resolve(ForestOptions(**{"n_estimators": 30, "random_state": 0, **options}), dataset, Limits()),
        workers,
    )


def grow(dataset, params, workers=SERIAL):
    forest = grow_trees(rank(dataset.examples, workers), params, range(params.n_estimators), workers)
    return TrainedForest(dataset, params, forest)


def make_model(examples=None, workers=SERIAL, **options):
    dataset = make_dataset(make_examples() if examples is None else examples)
    options = ModelOptions(**{"n_estimators": 30, "random_state": 0, "preset": "classic", **options})
    info = outline(dataset, options, Limits(), [], name="test")
    return Model.fit(info, dataset, Run(workers, Limits(), LocalCompute(workers), lambda _: None))
