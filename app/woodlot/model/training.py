"""From an encoded table to a model."""

from collections.abc import Callable

from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import rank
from woodlot.forest.training import grow_trees
from woodlot.forest.workers import SERIAL, Workers
from woodlot.model.model import Model
from woodlot.tables.dataset import Dataset


def train(
    dataset: Dataset, params: ForestParams, workers: Workers = SERIAL, on_progress: Callable[[int], None] | None = None
) -> Model:
    """`on_progress` is as for `grow_trees`."""
    ranked = rank(dataset.examples, workers)
    return Model(dataset, params, grow_trees(ranked, params, range(params.n_estimators), workers, on_progress))
