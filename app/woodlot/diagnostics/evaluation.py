"""All the figures on a model's errors: on its out-of-bag rows, or on a labelled table."""

import math

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.curve import CurvePoint, blended_curve, forest_curve, outlook
from woodlot.diagnostics.growth import follow_growth
from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.metrics import ClassMetrics, RegressionMetrics, class_metrics, regression_metrics
from woodlot.diagnostics.out_of_bag import oob_outcomes
from woodlot.diagnostics.outcomes import Outcomes
from woodlot.diagnostics.segments import Segment
from woodlot.diagnostics.skill import Skill, measure_skill
from woodlot.diagnostics.sums import Number, ratio
from woodlot.diagnostics.thresholds import Calls, PrecisionRecallPoint
from woodlot.forest.arrays import Floats, Floats2
from woodlot.tables.spec import Label

_N_BINS = 10
_MOST_THRESHOLD_CLASSES = 30


class CalibrationBin(BaseModel):
    predicted: float = Field(description="The mean probability that was given.")
    observed: float = Field(description="How often it came true.")
    n_rows: int


class ClassFigures(BaseModel):
    label: Label
    n_rows: int
    n_covered: int = Field(description="Rows of this class that have a prediction.")
    error: Number
    precision: Number
    recall: Number
    f1: Number
    auc: Number = Field(description="This class against the rest.")
    best_f1: PrecisionRecallPoint | None = Field(description="At its best threshold. Null past 30 classes.")


class _Common(BaseModel):
    n_rows: int
    skill: Skill
    curve: list[CurvePoint] = Field(description="The error of the first so many trees.")
    error_at_limit: Number = Field(description="The error with endless trees, estimated. Null under 50 trees.")
    more_trees_help: bool
    strength: Number = Field(description="The main forest's mean margin. Null for regression.")
    correlation: Number = Field(description="How alike the trees' mistakes are.")
    error_bound: Number = Field(description="Breiman's bound on the error. Null unless the strength is above 0.")
    segments: list[Segment] | None = Field(None, description="With `by`.")
    warnings: list[str] = []


class ClassEvaluation(_Common, ClassMetrics):
    classes: list[Label]
    confusion_matrix: list[list[int]] = Field(description="Rows counted by actual class, then by predicted class.")
    weighted_confusion_matrix: list[list[Number]] | None = Field(description="The same in weights, if rows have them.")
    by_class: list[ClassFigures]
    calibration: list[CalibrationBin] = Field(description="Rows by their probability, in tenths. None is empty.")
    calibration_class: Label | None = Field(description="Whose probability. Null for each row's likeliest class.")


class RegressionEvaluation(_Common, RegressionMetrics):
    pass


Evaluation = ClassEvaluation | RegressionEvaluation


def evaluate(held_out: HeldOut, outcomes: Outcomes, classes: tuple[Label, ...], positive: int = 1) -> Evaluation:
    """Some row with weight must have an outcome. Of two classes, `positive` is the one whose calibration is shown."""
    examples, workers, main = held_out.examples, held_out.workers, held_out.forests()[0]
    metrics = class_metrics(outcomes) if classes else regression_metrics(outcomes)
    is_one_forest = held_out.ensemble.blend.calibration is None and len(held_out.bags) == 1
    growth = follow_growth(
        examples, main, outcomes if is_one_forest else oob_outcomes(examples, main, workers), workers
    )
    curve = forest_curve(growth.errors) if is_one_forest else blended_curve(held_out, outcomes.weights)
    # The same sum in another order would differ in its last digits.
    if math.isclose(curve[-1].error, metrics.error):
        curve[-1].error = metrics.error
    error_at_limit, more_trees_help = outlook(curve, metrics)
    figures = _Common(
        n_rows=examples.n_rows,
        skill=measure_skill(outcomes),
        curve=curve,
        error_at_limit=error_at_limit,
        more_trees_help=more_trees_help,
        strength=growth.strength,
        correlation=growth.correlation,
        error_bound=growth.error_bound,
    )
    if not classes:
        return RegressionEvaluation(**dict(metrics), **dict(figures))
    return ClassEvaluation(
        **dict(metrics),
        **dict(figures),
        classes=list(classes),
        confusion_matrix=_confusion(outcomes, None).tolist(),
        weighted_confusion_matrix=None if examples.weights is None else _confusion(outcomes, examples.weights).tolist(),
        by_class=_class_figures(outcomes, classes, _best_thresholds(held_out, outcomes)),
        calibration=_calibration(outcomes, positive),
        calibration_class=classes[positive] if len(classes) == 2 else None,
    )


def class_shares(held_out: HeldOut, outcomes: Outcomes, numbers: list[int]) -> Floats2:
    """(len(numbers), n_rows) the probabilities of these classes."""
    if outcomes.n_classes == 2:
        return np.array([outcomes.share_of_two(number) for number in numbers])
    return np.concatenate([block[:, numbers] for _, block in held_out.blocks()]).T


def _best_thresholds(held_out: HeldOut, outcomes: Outcomes) -> list[PrecisionRecallPoint | None]:
    if outcomes.n_classes > _MOST_THRESHOLD_CLASSES:
        return [None] * outcomes.n_classes
    by_class = class_shares(held_out, outcomes, list(range(outcomes.n_classes)))
    return [Calls.of(outcomes.actual == k, shares, outcomes.weights).best_f1() for k, shares in enumerate(by_class)]


def _calibration(outcomes: Outcomes, positive: int) -> list[CalibrationBin]:
    true_share, rival_share = outcomes.true_share, outcomes.rival_share
    if outcomes.n_classes == 2:
        shares, came_true = outcomes.share_of_two(positive), outcomes.actual == positive
    else:
        shares, came_true = np.maximum(true_share, rival_share), outcomes.predicted == outcomes.actual
    counted = outcomes.weights > 0
    bins, weights = (shares[counted] * _N_BINS).astype(np.int64).clip(0, _N_BINS - 1), outcomes.weights[counted]
    sizes, totals = np.bincount(bins), np.bincount(bins, weights)
    predicted, observed = (np.bincount(bins, weights * values[counted]) for values in (shares, came_true))
    return [
        CalibrationBin(predicted=predicted[at] / totals[at], observed=observed[at] / totals[at], n_rows=sizes[at])
        for at in np.flatnonzero(sizes)
    ]


def _confusion(outcomes: Outcomes, weights: Floats | None) -> Floats2:
    covered, n_classes = outcomes.covered, outcomes.n_classes
    cells = (outcomes.actual[covered] * n_classes + outcomes.predicted[covered]).astype(np.int64)
    sums = np.bincount(cells, None if weights is None else weights[covered], n_classes**2)
    return sums.reshape(n_classes, n_classes)  # type: ignore[return-value]


def _class_figures(
    outcomes: Outcomes, classes: tuple[Label, ...], best: list[PrecisionRecallPoint | None]
) -> list[ClassFigures]:
    confusion = _confusion(outcomes, outcomes.weights)
    right, present, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    actual = outcomes.actual.astype(np.int64)
    columns = {
        "n_rows": np.bincount(actual, minlength=len(classes)),
        "n_covered": np.bincount(actual[outcomes.covered], minlength=len(classes)),
        "error": ratio(present - right, present),
        "precision": ratio(right, predicted),
        "recall": ratio(right, present),
        "f1": ratio(2 * right, present + predicted),
        "auc": outcomes.aucs,
    }
    return [
        ClassFigures(
            label=label, best_f1=best[number], **{name: column[number].item() for name, column in columns.items()}
        )
        for number, label in enumerate(classes)
    ]
