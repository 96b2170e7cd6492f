"""A trained model. Its methods take the options of their HTTP routes, and give the fields of their replies."""

import html
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from woodlot.forest.workers import Workers
from woodlot.limits import Limits
from woodlot.model import local
from woodlot.model.array_file import Buffer
from woodlot.model.bundle import bundle_pieces, read_bundle
from woodlot.model.checks import checked
from woodlot.model.improving import improve, make_planner
from woodlot.model.info import ModelInfo
from woodlot.model.operations import (
    comparison,
    drift,
    errors,
    explanations,
    export,
    importance,
    imputation,
    maps,
    prediction,
    proximity,
)
from woodlot.model.operations.replies import PageOptions
from woodlot.model.options import RetrainOptions, TrainOptions
from woodlot.model.retraining import prepare_retraining
from woodlot.model.state import ModelState, TrainingData
from woodlot.model.training import Fit, Run, fit, outline_child, prepare, timed
from woodlot.options import check_options
from woodlot.results import Result
from woodlot.search.options import GrowthOptions, SelectionOptions, TuningOptions
from woodlot.search.plans import Plan, Planner
from woodlot.search.report import GrowthStep
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.encoding import Encoded
from woodlot.tables.formats.reading import Source
from woodlot.tables.options import ReadOptions

_MEASURED = ("oob", "expected_error", "warnings")


class Model(ModelState):
    def __repr__(self) -> str:
        target = f" of {self.spec.target!r}" if self.spec.target else ""
        return f"<Model {self.id}: {self.spec.task}{target} from {self.info.n_rows:,} rows>"

    def _repr_html_(self) -> str:
        # A frame keeps the report's style and the notebook's apart.
        style = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox srcdoc="{html.escape(self.report())}" style="{style}"></iframe>'

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, (b"".join(bundle_pieces(self, include_table=self.training is not None)),)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """The fields of `info`, as a remote model has them."""
            if name not in ModelInfo.model_fields:
                raise AttributeError(f"A model has no attribute {name!r}.")
            return getattr(Result(dict(self.info)), name)

    @classmethod
    def train(cls, table: Source, **options: Any) -> Self:
        """Train on a table, in this process."""
        file_name = Path(table).name if isinstance(table, str | PathLike) else None
        info, dataset = prepare(table, check_options(TrainOptions, options), local.LIMITS, file_name)
        with local.run_here("Training") as run:
            return cls.fit(info, dataset, run)

    @classmethod
    def load(
        cls, bundle: str | PathLike[str] | Buffer, workers: Workers | None = None, limits: Limits = local.LIMITS
    ) -> Self:
        """Read a bundle from its path or its bytes, and check all of it."""
        workers = workers or local.workers()
        source = Path(bundle).resolve(strict=True) if isinstance(bundle, str | PathLike) else bundle
        info, spec, ensemble, stored, dataset, bags = read_bundle(source, workers, limits)
        training = None if dataset is None else TrainingData(lambda: dataset, lambda: bags)
        return cls(info, spec, ensemble, training, workers, limits, stored=stored)

    def save(self, path: str | PathLike[str], include_table: bool = False) -> None:
        """Write a bundle. It holds no training rows unless `include_table` is set."""
        pieces = bundle_pieces(self, include_table)
        with Path(path).open("wb") as file:
            file.writelines(pieces)

    def export(self, **options: Any) -> bytes:
        """The model as an ONNX file that predicts what it does, or as a bundle."""
        return b"".join(export.export(self, check_options(export.ExportOptions, options)))

    def report(self) -> str:
        """One self-contained HTML page on how good the model is and what it has learned."""
        from woodlot.report.page import write_report  # a report is built on a model's other methods

        return self.cache.get("report", lambda: write_report(self))

    def retrain(self, table: Source, **options: Any) -> Self:
        """Train with this model's options on a new table, or with `append` on its own rows and the table's."""
        info, dataset = self.prepare_retraining(table, check_options(RetrainOptions, options))
        with local.run_here("Training") as run:
            return self.fit(info, dataset, run)

    def prepare_retraining(self, table: Source, options: RetrainOptions) -> tuple[ModelInfo, Dataset]:
        return prepare_retraining(self, table, options)

    def select_features(self, name: str | None = None, **options: Any) -> Self:
        """Drop the least important features step by step, and keep the forest with the lowest out-of-bag error."""
        return self._improve_here(self.planner().selection(check_options(SelectionOptions, options)), name)

    def tune(self, name: str | None = None, **options: Any) -> Self:
        """Score every combination in a grid of training options, and train with the best."""
        return self._improve_here(self.planner().tuning(check_options(TuningOptions, options)), name)

    def grow(self, name: str | None = None, **options: Any) -> Self:
        """Add trees. The result equals a forest trained with that many from the start."""
        return self._improve_here(self.planner().growth(check_options(GrowthOptions, options)), name)

    def planner(self, check_memory: Callable[[int], None] = lambda _: None) -> Planner:
        """`check_memory` is given an estimate in bytes, and refuses by raising."""
        return make_planner(self, check_memory)

    def _improve_here(self, plan: Plan, name: str | None) -> Self:
        with local.run_here("Training") as run:
            return self.improve(outline_child(self.info, plan, name), plan, run)

    @classmethod
    def fit(cls, info: ModelInfo, dataset: Dataset, run: Run) -> Self:
        """Train the model that `training.outline` has described."""
        return cls._of(fit(info, dataset, run), lambda: dataset, run)

    def improve(self, info: ModelInfo, plan: Plan, run: Run) -> Self:
        """A new model from this one's table, as `outline_child` has described it."""
        return self._of(improve(info, self, plan, run), self._training.read_table, run)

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
        with timed(model.info.timings, "oob"):
            measured = checked(model.supervised, fit.later, fit.oob_outputs)
        model.info = model.info.model_copy(update={name: getattr(measured, name) for name in _MEASURED})
        if (search := model.info.search) and isinstance(step := search.steps[-1], GrowthStep) and measured.oob:
            step.oob_error = measured.oob["error"]
        return model

    def predict(self, table: Source | Encoded, **options: Any) -> Result:
        """Predict each row of a table. Columns are matched by name, and extra ones are ignored."""
        return prediction.predict(
            self.with_target,
            table,
            check_options(prediction.PredictOptions, options) if options else prediction.DEFAULTS,
        )

    def oob(self, **options: Any) -> Result:
        """The error on training rows, each predicted by the trees that did not draw it."""
        return errors.oob(self.supervised, check_options(errors.OobOptions, options))

    def oob_predictions(self, **options: Any) -> Result:
        """Each training row's out-of-bag prediction."""
        return errors.oob_predictions(self.with_target, check_options(errors.OobPredictionOptions, options))

    def oob_thresholds(self, **options: Any) -> Result:
        """ROC and precision-recall points for one class, out of bag."""
        return errors.oob_thresholds(self.with_target, check_options(errors.ThresholdOptions, options))

    def evaluate(self, table: Source, **options: Any) -> Result:
        """The figures of `oob`, on a table that holds the target."""
        return errors.evaluate(self.with_target, table, check_options(errors.EvaluateOptions, options))

    def compare(self, table: Source, against: Model, **options: Any) -> Result:
        """Whether this model is better than another on a labelled table, paired by row."""
        return comparison.compare(self.with_target, against.with_target, table, check_options(ReadOptions, options))

    def drift(self, table: Source, **options: Any) -> Result:
        """Whether a table's features, the predictions for it, or the error on it differ from training's."""
        return drift.drift(self, table, check_options(ReadOptions, options))

    def importance(self, **options: Any) -> Result:
        """The features, most important first."""
        return importance.importance(self, check_options(importance.ImportanceOptions, options))

    def partial_dependence(self, **options: Any) -> Result:
        """The mean prediction over the training rows, with one `feature` set to each of its values."""
        return explanations.partial_dependence(self.with_target, check_options(explanations.DependenceOptions, options))

    def explain(self, table: Source, **options: Any) -> Result:
        """Each feature's part in each row's prediction, by exact TreeSHAP."""
        return explanations.explain(self.with_target, table, check_options(ReadOptions, options))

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
