"""How wrong a model is: out of bag, and on a labelled table."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics import evaluation
from woodlot.diagnostics.evaluation import ClassEvaluation, Evaluation, RegressionEvaluation, class_shares
from woodlot.diagnostics.out_of_bag import oob_warnings
from woodlot.diagnostics.quantiles import oob_quantiles
from woodlot.diagnostics.segments import measure_segments
from woodlot.diagnostics.thresholds import ThresholdCurves, threshold_curves
from woodlot.diagnostics.uncertainty import estimate
from woodlot.errors import ConflictError, InvalidInputError
from woodlot.forest.arrays import Bools, Floats2, Ints
from woodlot.model.operations.columns import sent_column, training_column
from woodlot.model.operations.held_out import new_table, oob_outcomes, training_rows
from woodlot.model.operations.intervals import IntervalOptions, check_interval, intervals
from woodlot.model.operations.prediction import DecisionOptions, Share, check_quantiles, decision_rule, positive_class
from woodlot.model.operations.replies import Paged, PageOptions, RowLabels, check_reply_cells, row_labels
from woodlot.options import Options
from woodlot.results import Labels, Result
from woodlot.search import report
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label

if TYPE_CHECKING:
    from woodlot.model.model import Model


_Cost = Annotated[float, Field(ge=0, le=1e300)]


class OobOptions(Options):
    by: str | None = Field(None, description="A column. Adds `segments`: the metrics for each of its values.")


class OobPredictionOptions(PageOptions):
    sort: Literal["row", "worst"] = Field("row", description="`worst`: lowest margin, or largest error, first.")
    quantiles: list[Share] | None = Field(None, description="For regression, the quantiles to add.")


class OobPredictions(RowLabels, Paged):
    """A row that was never out of bag has null for all but `actual`."""

    actual: list[Label]
    predictions: list[Label | None]
    classes: list[Label] | None = None
    probabilities: list[list[float] | None] | None = None
    margins: list[float | None] | None = Field(None, description="The true class's share less the best other's.")
    quantiles: list[list[float] | None] | None = None


class ThresholdOptions(Options):
    positive: Label | None = Field(None, description="The class to set against the rest. By default, the rarest.")
    cost_false_positive: _Cost = Field(1, description="Of calling a row positive that is not.")
    cost_false_negative: _Cost = Field(1, description="Of missing a positive row.")


class EvaluateOptions(DecisionOptions, IntervalOptions, OobOptions, ReadOptions):
    pass


class _OnTable(BaseModel):
    n_seen_rows: int | None = Field(description="Rows equal to a training row. Null if the model has no table.")


class ClassTableEvaluation(ClassEvaluation, _OnTable):
    pass


class RegressionTableEvaluation(RegressionEvaluation, _OnTable):
    coverage: float | None = Field(None, description="With `interval`: the share of rows within theirs.")
    mean_width: float | None = None


def oob(model: Model, options: OobOptions) -> Result:
    fields = dict(oob_evaluation(model))
    if options.by is not None:
        fields["segments"] = measure_segments(training_rows(model), *training_column(model, options.by), None)
    return Result(fields)


def oob_predictions(model: Model, options: OobPredictionOptions) -> Result:
    check_quantiles(model.spec, options.quantiles)
    classes, page = model.spec.classes, options.page(model.info.n_rows)
    check_reply_cells(page.size * (4 + len(classes) + len(options.quantiles or ())), model.limits, "Lower `limit`.")
    outcomes = oob_outcomes(model)
    rows: Ints = np.arange(page.start, page.stop)
    if options.sort == "worst":
        rows = model.cache.get("oob rows, worst first", outcomes.worst_first)[rows]
    actual, predicted = outcomes.actual[rows], outcomes.predicted[rows]
    covered = ~np.isnan(predicted)
    fields = {**row_labels(model.dataset, rows), **page.fields(), "actual": actual, "predictions": predicted}
    if classes:
        fields |= {
            "actual": Labels(classes, actual.astype(np.int64)),
            "predictions": Labels(classes, np.where(covered, predicted, -1).astype(np.int64)),
            "classes": classes,
            "probabilities": _null_rows(model.oob_outputs(rows), covered),
            "margins": outcomes.true_share[rows] - outcomes.rival_share[rows],
        }
    if options.quantiles:
        fields["quantiles"] = _null_rows(oob_quantiles(model.trained, rows, options.quantiles), covered)
    return Result(fields, model.spec.id_column, options.quantiles or ())


def oob_thresholds(model: Model, options: ThresholdOptions) -> Result:
    if not model.spec.classes:
        raise InvalidInputError("not_classification", "Thresholds are for classes, and this model is a regression.")
    costs = options.cost_false_positive, options.cost_false_negative
    return Result(dict(oob_curves(model, positive_class(model, options.positive), costs)))


def evaluate(model: Model, source: Source, options: EvaluateOptions) -> Result:
    check_interval(model.spec, options.interval)
    decide, table = decision_rule(model, options), read_table(source, options, model.limits)
    dataset, warnings = model.encoder.encode_labelled(table)
    column = None if options.by is None else sent_column(model, table, dataset, options.by)
    rows = new_table(model, dataset.examples)
    outcomes = rows.held_out.judge(decide)
    if not outcomes.weights.any():
        raise ConflictError(
            "no_out_of_bag",
            "Every tree of this model was trained on all of these rows. Send rows that it has not seen.",
        )
    figures = evaluation.evaluate(rows.held_out, outcomes, model.spec.classes, _shown_class(model, options.positive))
    fields: dict[str, Any] = dict(figures) | {"n_seen_rows": rows.n_seen_rows, "warnings": warnings + rows.warnings()}
    if column:
        fields["segments"] = measure_segments(rows.held_out, *column, decide)
    if options.interval:
        low, high = intervals(model, dataset.examples.x, outcomes.predicted, options.interval).T
        fields["coverage"] = estimate((low <= outcomes.actual) & (outcomes.actual <= high), outcomes.weights).mean
        fields["mean_width"] = np.nansum((high - low) * (outcomes.weights / outcomes.weights.sum()))
    return Result(fields)


def oob_evaluation(model: Model) -> Evaluation:
    model = model.supervised
    if model.stored and model.stored.figures.oob:
        return model.stored.figures.oob

    def compute() -> Evaluation:
        held_out, info = training_rows(model), model.info
        figures = evaluation.evaluate(held_out, oob_outcomes(model), model.spec.classes, _shown_class(model))
        figures.warnings = [*oob_warnings(model.dataset, figures, figures.skill), *report.oob_warnings(info.search)]
        if info.oob and info.oob["n_covered"] == figures.n_covered:
            figures.std_error = info.oob["std_error"] or figures.std_error  # format 1 took no account of groups
        return figures

    return model.cache.get("oob evaluation", compute)


def oob_curves(model: Model, positive: int, costs: tuple[float, float] = (1, 1)) -> ThresholdCurves:
    outcomes = oob_outcomes(model)
    [shares] = class_shares(training_rows(model), outcomes, [positive])
    return threshold_curves(model.spec.classes[positive], outcomes.actual == positive, shares, outcomes.weights, costs)


def _shown_class(model: Model, label: Label | None = None) -> int:
    return positive_class(model, label) if len(model.spec.classes) == 2 else 0


def _null_rows(matrix: Floats2, covered: Bools) -> object:
    """One null, rather than a list of them, for each row that has no prediction."""
    if covered.all():
        return matrix
    return [row if has_prediction else None for row, has_prediction in zip(matrix, covered, strict=True)]
