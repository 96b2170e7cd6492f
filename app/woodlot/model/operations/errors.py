"""How wrong a model is: out of bag, and on a labelled table."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from woodlot.diagnostics.evaluation import Evaluation, estimate_steps, evaluate_outcomes, evaluate_table
from woodlot.diagnostics.out_of_bag import oob_warnings, require_out_of_bag
from woodlot.diagnostics.outcomes import Outcomes, Outputs, judge
from woodlot.diagnostics.quantiles import oob_quantiles
from woodlot.diagnostics.thresholds import ThresholdCurves, threshold_curves
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats2, Ints
from woodlot.limits import check_steps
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


class OobPredictionOptions(PageOptions):
    sort: Literal["row", "worst"] = Field("row", description="`worst`: lowest margin, or largest error, first.")
    quantiles: list[Share] | None = Field(None, description="For regression, the levels of quantiles to add.")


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


class EvaluateOptions(DecisionOptions, ReadOptions):
    pass


def oob(model: "Model", options: Options) -> Result:
    return Result(dict(oob_evaluation(model)))


def oob_predictions(model: "Model", options: OobPredictionOptions) -> Result:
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


def oob_thresholds(model: "Model", options: ThresholdOptions) -> Result:
    if not model.spec.classes:
        raise InvalidInputError("not_classification", "Thresholds are for classes, and this model is a regression.")
    return Result(dict(oob_curves(model, positive_class(model, options.positive))))


def evaluate(model: "Model", table: Source, options: EvaluateOptions) -> Result:
    decide = decision_rule(model, options)
    dataset, warnings = model.encoder.encode_labelled(read_table(table, options, model.limits))
    n_rows = dataset.examples.n_rows
    check_steps(estimate_steps(model.forest, n_rows), model.limits, f"Judging {n_rows:,} rows", "Send fewer")
    evaluation = evaluate_table(dataset.examples, model.forest, model.spec.classes, model.workers, decide)
    return Result(dict(evaluation) | {"warnings": warnings})


def oob_outcomes(model: "Model") -> Outcomes:
    def compute() -> Outcomes:
        examples = model.dataset.examples
        require_out_of_bag(examples, model.trained.forest, "Send held-out rows to `evaluate()`")
        return judge(examples.y, _oob_outputs(model), examples.weights)

    return model.cache.get("oob outcomes", compute)


def oob_evaluation(model: "Model") -> Evaluation:
    if model.stored and model.stored.figures.oob:
        return model.stored.figures.oob

    def compute() -> Evaluation:
        examples, forest = model.dataset.examples, model.trained.forest
        evaluation = evaluate_outcomes(examples, forest, oob_outcomes(model), model.spec.classes, model.workers)
        evaluation.warnings = [*oob_warnings(examples, evaluation), *report.oob_warnings(model.info.search)]
        return evaluation

    return model.cache.get("oob evaluation", compute)


def oob_curves(model: "Model", positive: int) -> ThresholdCurves:
    outcomes = oob_outcomes(model)
    is_positive = outcomes.actual == positive
    if outcomes.n_classes == 2:
        shares = np.where(is_positive, outcomes.true_share, outcomes.rival_share)
    else:
        shares = np.concatenate([block[:, positive].copy() for _, block in _oob_outputs(model)])
    return threshold_curves(model.spec.classes[positive], is_positive, shares, outcomes.weights)


def _oob_outputs(model: "Model") -> Outputs:
    return Outputs(model.oob_outputs, model.info.n_rows, model.forest.n_outputs)


def _null_rows(matrix: Floats2, covered: Bools) -> object:
    """One null, rather than a list of them, for each row that has no prediction."""
    if covered.all():
        return matrix
    return [row if has_prediction else None for row, has_prediction in zip(matrix, covered, strict=True)]
