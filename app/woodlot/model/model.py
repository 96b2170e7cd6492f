"""A trained model. Its methods take the options of their HTTP routes, and give the fields of their replies."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from woodlot.cache import Cache
from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.arrays import Bytes2, Floats2, Ints
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers
from woodlot.limits import Limits
from woodlot.model.ensemble import Ensemble
from woodlot.model.info import ModelInfo
from woodlot.model.operations import errors, explanations, importance, imputation, maps, prediction, proximity
from woodlot.model.operations.replies import PageOptions
from woodlot.model.training import Fit, Run, fit, improve
from woodlot.options import Options, check_options
from woodlot.results import Result
from woodlot.search.plans import Plan
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.encoding import Encoded, Encoder
from woodlot.tables.formats.reading import Source
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import TableSpec


class TrainingData(NamedTuple):
    """What only diagnostics need. A server leaves it on disk until one does."""

    read_table: Callable[[], Dataset]  # with any features that a selection has dropped
    read_bags: Callable[[], Sequence[Bytes2]]  # each member's


@dataclass(eq=False, repr=False)
class Model:
    info: ModelInfo
    spec: TableSpec
    ensemble: Ensemble
    training: TrainingData
    workers: Workers = SERIAL
    limits: Limits = field(default_factory=Limits)
    cache: Cache = field(default_factory=Cache)

    def __post_init__(self) -> None:
        self.id = self.info.id
        self.encoder = Encoder(self.spec)

    @classmethod
    def fit(cls, info: ModelInfo, dataset: Dataset, run: Run) -> Self:
        """Train the model that `training.outline` has described."""
        return cls._of(fit(info, dataset, run), lambda: dataset, run)

    def improve(self, info: ModelInfo, plan: Plan, run: Run) -> Self:
        """A new model from this one's table, as `training.outline_child` has described it."""
        return self._of(improve(info, self, plan, run), self.training.read_table, run)

    @classmethod
    def _of(cls, fit: Fit, read_table: Callable[[], Dataset], run: Run) -> Self:
        model = cls(
            fit.info,
            fit.dataset.spec,
            fit.ensemble,
            TrainingData(read_table, lambda: fit.bags),
            run.workers,
            run.limits,
        )
        model.keep(fit.dataset, fit.bags)
        return model

    def keep(self, dataset: Dataset, bags: Sequence[Bytes2]) -> None:
        """Cache training data that is at hand, so that it need not be read."""
        self.cache.get("table", lambda: dataset)
        self.cache.get("bags", lambda: bags)

    def using(self, workers: Workers) -> Self:
        """The same model and cache, on other threads."""
        view = copy.copy(self)
        view.workers = workers
        return view

    def take_rows(self, rows: Ints) -> Self:
        """The same trees, with only some of the training rows to diagnose them on."""
        sample = Dataset(self.spec, self.dataset.examples.take_rows(rows), self.dataset.row_numbers[rows])
        bags = [bag.take(rows, axis=1) for bag in self.bags]
        info = self.info.model_copy(update={"n_rows": len(rows)})
        return replace(self, info=info, training=TrainingData(lambda: sample, lambda: bags), cache=Cache())

    @property
    def forest(self) -> Forest:
        """The main forest, without its bags."""
        return self.ensemble.members[0].forest

    @property
    def dataset(self) -> Dataset:
        """The training table, with this model's features only. This and the next two may read the disk."""
        return self.cache.get("table", lambda: _narrowed(self.training.read_table(), self.spec))

    @property
    def bags(self) -> Sequence[Bytes2]:
        return self.cache.get("bags", self.training.read_bags)

    @property
    def trained(self) -> TrainedForest:
        """The main forest with its bags and its table."""
        forest, params = replace(self.forest, in_bag=self.bags[0]), self.ensemble.members[0].params
        return TrainedForest(self.dataset, params, forest, self.workers, self.limits, self.cache)

    def oob_outputs(self, rows: slice | Ints) -> Floats2:
        """(n_rows, n_outputs) for training rows, from the trees that did not draw them. NaN where there is none."""
        trained = self.trained
        return oob_outputs(trained.examples, trained.forest, self.workers, rows)

    def predict(self, table: Source | Encoded, **options: Any) -> Result:
        """Predict each row of a table. Columns are matched by name, and extra ones are ignored."""
        return prediction.predict(
            self, table, check_options(prediction.PredictOptions, options) if options else prediction.DEFAULTS
        )

    def oob(self, **options: Any) -> Result:
        """The error on training rows, each predicted by the trees that did not draw it."""
        return errors.oob(self, check_options(Options, options))

    def oob_predictions(self, **options: Any) -> Result:
        """Each training row's out-of-bag prediction."""
        return errors.oob_predictions(self, check_options(errors.OobPredictionOptions, options))

    def oob_thresholds(self, **options: Any) -> Result:
        """ROC and precision-recall points for one class, out of bag."""
        return errors.oob_thresholds(self, check_options(errors.ThresholdOptions, options))

    def evaluate(self, table: Source, **options: Any) -> Result:
        """The figures of `oob`, on a table that holds the target."""
        return errors.evaluate(self, table, check_options(errors.EvaluateOptions, options))

    def importance(self, **options: Any) -> Result:
        """The features, most important first."""
        return importance.importance(self, check_options(importance.ImportanceOptions, options))

    def partial_dependence(self, **options: Any) -> Result:
        """The mean prediction over the training rows, with one `feature` set to each of its values."""
        return explanations.partial_dependence(self, check_options(explanations.DependenceOptions, options))

    def explain(self, table: Source, **options: Any) -> Result:
        """Each feature's part in each row's prediction, by exact TreeSHAP."""
        return explanations.explain(self, table, check_options(ReadOptions, options))

    def proximity(self, **options: Any) -> Result:
        """The proximity matrix of the training rows, in pages of whole matrix rows."""
        return proximity.matrix(self, check_options(proximity.MatrixOptions, options))

    def embedding(self, **options: Any) -> Result:
        """Coordinates that put rows with high proximity close together. All rows come at once unless `limit` is set."""
        return maps.embedding(self, check_options(maps.EmbeddingOptions, options))

    def clusters(self, **options: Any) -> Result:
        """Groups of training rows, by k-means on their embedding. All the rows come at once unless `limit` is set."""
        return maps.clusters(self, check_options(maps.ClusterOptions, options))

    def prototypes(self, **options: Any) -> Result:
        """Typical values for each class: medians, quartiles and modes in its densest neighbourhood."""
        return maps.prototypes(self, check_options(maps.PrototypeOptions, options))

    def impute(self, table: Source, **options: Any) -> Result:
        """A table with the gaps in its features filled from the nearest training rows. All else comes back as sent."""
        return imputation.impute(self, table, check_options(ReadOptions, options))

    def imputed(self, **options: Any) -> Result:
        """The training table with its gaps filled. All the rows come at once unless `limit` is set."""
        return imputation.imputed(self, check_options(PageOptions, options))

    def neighbors(self, table: Source | None = None, **options: Any) -> Result:
        """The training rows nearest to each training row, or to each row of a table."""
        if table is None:
            return proximity.neighbors(self, check_options(proximity.NeighborOptions, options))
        return proximity.new_neighbors(self, table, check_options(proximity.NewNeighborOptions, options))

    def outliers(self, table: Source | None = None, **options: Any) -> Result:
        """How far rows lie from their class: the training rows, worst first, or a table's rows in its order."""
        if table is None:
            return proximity.outliers(self, check_options(PageOptions, options))
        return proximity.new_outliers(self, table, check_options(ReadOptions, options))

    def tree(self, n: int, **options: Any) -> Result:
        """One tree, with its cut points in the columns' own units."""
        return Result(dict(explanations.tree(self, n, check_options(explanations.TreeOptions, options))))


def _narrowed(table: Dataset, spec: TableSpec) -> Dataset:
    if spec.features == table.spec.features:
        return replace(table, spec=spec)
    positions = {feature.name: position for position, feature in enumerate(table.spec.features)}
    kept = np.array([positions[feature.name] for feature in spec.features])
    return replace(table, spec=spec, examples=table.examples.take_features(kept))
