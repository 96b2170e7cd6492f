"""What a model holds, and what it reads only when a diagnostic needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from woodlot.cache import Cache
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.ensemble.ensemble import Ensemble
from woodlot.errors import ConflictError
from woodlot.forest.arrays import Bytes, Bytes2, Floats, Floats2, Ints
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers
from woodlot.limits import Limits
from woodlot.model import contrast
from woodlot.model.info import ModelInfo
from woodlot.model.presets.holdout import deal_folds
from woodlot.model.stored import Stored
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.spec import TableSpec


class TrainingData(NamedTuple):
    """What only diagnostics need. A server leaves it on disk until one does."""

    read_table: Callable[[], Dataset]  # with any features that a selection has dropped
    read_bags: Callable[[], Sequence[Bytes2]]  # each member's


@dataclass(eq=False, repr=False)
class ModelState:
    info: ModelInfo
    spec: TableSpec
    ensemble: Ensemble
    training: TrainingData | None  # None if the model came in a bundle without its table
    workers: Workers = SERIAL
    limits: Limits = field(default_factory=Limits)
    cache: Cache = field(default_factory=Cache)
    stored: Stored | None = None  # in place of `training`

    def __post_init__(self) -> None:
        self.id, self.info = self.info.id, self.info.completed_by(self.spec)
        self.encoder = Encoder(self.spec)

    def keep(self, dataset: Dataset, bags: Sequence[Bytes2]) -> None:
        """Cache training data that is at hand, so that it need not be read."""
        self.cache.get("table", lambda: dataset)
        self.cache.get("bags", lambda: bags)

    def using(self, workers: Workers) -> Self:
        """The same model and cache, on other threads."""
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view.workers = workers
        return view

    def take_rows(self, rows: Ints, cache: Cache | None = None) -> Self:
        """The same trees, with only some of the training rows to diagnose them on."""
        whole = self.dataset
        times = None if whole.times is None else whole.times[rows]
        sample = Dataset(self.spec, whole.examples.take_rows(rows), whole.row_numbers[rows], times=times)
        columns = np.r_[rows, rows + self.info.n_rows] if self.spec.task == "unsupervised" else rows
        bags = [bag.take(columns, axis=1) for bag in self.bags]
        info = self.info.model_copy(update={"n_rows": len(rows)})
        model = replace(self, info=info, training=TrainingData(lambda: sample, lambda: bags), cache=cache or Cache())
        model.cache.get("folds", lambda: self.folds[rows])
        return model

    @property
    def forest(self) -> Forest:
        """The main forest, without its bags."""
        return self.ensemble.members[0].forest

    @property
    def supervised(self) -> Self:
        """Itself, or if it has no target, the classifier of real against shuffled rows that its forests make."""
        return contrast.as_classifier(self) if self.spec.task == "unsupervised" else self

    @property
    def on_real_rows(self) -> Self:
        """`supervised`, with no shuffled row to diagnose it on."""
        return contrast.on_real_rows(self) if self.spec.task == "unsupervised" else self

    @property
    def with_target(self) -> Self:
        """Itself, for what can't be done without a target."""
        if self.spec.task == "unsupervised":
            raise ConflictError(
                "no_target",
                "This model is unsupervised, so it predicts nothing. Use its proximities, or train with a target.",
            )
        return self

    @property
    def _training(self) -> TrainingData:
        if self.training is None:
            raise ConflictError(
                "table_not_kept",
                "This needs the model's training rows, and its bundle did not hold them. "
                "Export the original with include_table=true.",
            )
        return self.training

    def read_full_table(self) -> Dataset:
        return self._training.read_table()

    @property
    def dataset(self) -> Dataset:
        """The training table, with this model's features only. This and the next two may read the disk."""
        return self.cache.get("table", lambda: _with_features_of(self.read_full_table(), self.spec))

    @property
    def bags(self) -> Sequence[Bytes2]:
        return self.cache.get("bags", self._training.read_bags)

    @property
    def folds(self) -> Bytes:
        """(n_rows,) which of `ensemble.fold_blends` was fitted without each training row."""
        if not self.ensemble.fold_blends:
            return np.zeros(self.info.n_rows, np.uint8)
        return self.cache.get(
            "folds", lambda: deal_folds(self.dataset.examples, self.ensemble.members[0].params.random_state)
        )

    @property
    def trained(self) -> TrainedForest:
        """The main forest with its bags and its table."""
        forest, params = replace(self.forest, in_bag=self.bags[0]), self.ensemble.members[0].params
        if self.spec.task == "unsupervised":
            in_bag = self.cache.get("real rows' bags", lambda: self.bags[0][:, : self.info.n_rows].copy())
            forest = replace(forest, in_bag=in_bag, n_classes=0)
        return TrainedForest(self.dataset, params, forest, self.workers, self.limits, self.cache)

    def covers(self) -> Sequence[Floats]:
        """Each member's in-bag weight by node."""
        if self.stored is not None:
            return self.stored.covers
        return self.ensemble.covers(self.bags, self.supervised.dataset.examples, self.workers)

    def oob_outputs(self, rows: slice | Ints) -> Floats2:
        """(n_rows, n_outputs) for training rows, from the trees and the blend that did not see them, or NaN."""
        bags = [np.ascontiguousarray(in_bag[:, rows]) for in_bag in self.bags]
        return self.ensemble.out_of_bag(self.dataset.examples.x[rows], bags, self.folds[rows], self.workers)


def _with_features_of(table: Dataset, spec: TableSpec) -> Dataset:
    if spec.features == table.spec.features:
        return replace(table, spec=spec)
    positions = {feature.name: position for position, feature in enumerate(table.spec.features)}
    kept = np.array([positions[feature.name] for feature in spec.features])
    return replace(table, spec=spec, examples=table.examples.take_features(kept))
