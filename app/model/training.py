"""From an encoded table to a model."""

from collections.abc import Callable

from app.forest.params import ForestParams
from app.forest.ranking import rank
from app.forest.training import grow_trees
from app.forest.workers import SERIAL, Workers
from app.model.model import Model
from app.tables.dataset import Dataset


def train(
    dataset: Dataset, params: ForestParams, workers: Workers = SERIAL, on_progress: Callable[[int], None] | None = None
) -> Model:
    """`on_progress` is as for `grow_trees`."""
    ranked = rank(dataset.examples, workers)
    return Model(dataset, params, grow_trees(ranked, params, range(params.n_estimators), workers, on_progress))
