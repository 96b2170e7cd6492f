"""Breiman's way to learn without a target: tell the real rows from rows whose columns were shuffled one by one."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from woodlot.cache import Cache, Entry
from woodlot.forest.examples import Examples
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec

if TYPE_CHECKING:
    from woodlot.model.state import ModelState


CLASSES = ("real", "shuffled")

_SHUFFLE_STREAM = 0x73687566  # keeps the shuffles apart from the trees' streams, which have the same seed


def supervised_spec(spec: TableSpec) -> TableSpec:
    if spec.task != "unsupervised":
        return spec
    return spec.model_copy(update={"task": "classification", "classes": CLASSES, "time_column": None})


def supervised(dataset: Dataset, seed: int) -> Dataset:
    """What forests grow on: the table itself if it has a target, or else its rows and then as many shuffled ones."""
    if dataset.spec.task != "unsupervised":
        return dataset
    real, random = dataset.examples, np.random.default_rng([seed, _SHUFFLE_STREAM])
    n_rows, weights = real.n_rows, real.weights
    x = np.concatenate([real.x, real.x])
    if weights is None:
        random.permuted(x[n_rows:], axis=0, out=x[n_rows:])
    else:
        weights = weights / weights.max()
        for column, values in zip(x[n_rows:].T, real.x.T, strict=True):
            column[:] = random.choice(values, n_rows, p=weights / weights.sum())
        weights = np.concatenate([weights, np.full(n_rows, weights.mean())])
    groups = None if real.groups is None else np.tile(real.groups, 2)
    examples = Examples(x, np.repeat([0.0, 1.0], n_rows), len(CLASSES), real.n_levels, weights, groups)
    return Dataset(supervised_spec(dataset.spec), examples, np.arange(2 * n_rows))


def as_classifier[State: ModelState](model: State) -> State:
    n_rows, training, seed = model.info.n_rows, model.training, model.info.options["random_state"]
    fields = {"task": "classification", "classes": CLASSES, "class_counts": (n_rows, n_rows), "n_rows": 2 * n_rows}
    if training is not None:
        training = training._replace(read_table=lambda: supervised(model.dataset, seed), read_bags=lambda: model.bags)
    info, cache = model.info.model_copy(update=fields), _Corner(model.cache, "classifier")
    return replace(model, info=info, spec=supervised_spec(model.spec), training=training, cache=cache)


def on_real_rows[State: ModelState](model: State) -> State:
    whole = as_classifier(model)
    if model.training is None:
        return whole
    return whole.take_rows(np.arange(model.info.n_rows), _Corner(model.cache, "real rows"))


class _Corner(Cache):
    """A part of another cache, with keys of its own."""

    def __init__(self, whole: Cache, name: str) -> None:
        super().__init__()
        self._whole, self._name = whole, name

    def peek(self, key: Hashable) -> Entry | None:
        return self._whole.peek((self._name, key))

    def get[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        return self._whole.get((self._name, key), compute)
