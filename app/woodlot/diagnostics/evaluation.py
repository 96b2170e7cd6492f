"""All the figures on a forest's errors: on its out-of-bag rows, or on a labelled table."""

import math
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.growth import follow_growth
from woodlot.diagnostics.metrics import ClassMetrics, RegressionMetrics, class_metrics, regression_metrics
from woodlot.diagnostics.outcomes import Decider, Outcomes, Outputs, judge
from woodlot.diagnostics.sums import Number, ratio
from woodlot.forest.arrays import Floats, Floats2
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers
from woodlot.tables.spec import Label

_MOST_CURVE_POINTS = 1000
_STEPS_PER_TREE = 250
_STEPS_PER_CLASS = 30


class CurvePoint(BaseModel):
    trees: int
    error: Number


class ClassFigures(BaseModel):
    label: Label
    n_rows: int
    n_covered: int = Field(description="Rows of this class that have a prediction.")
    error: Number
    precision: Number
    recall: Number
    f1: Number
    auc: Number = Field(description="This class against the rest.")


class _Growth(BaseModel):
    n_rows: int
    curve: list[CurvePoint] = Field(description="The error of the first so many trees.")
    strength: Number = Field(description="The mean margin. Null for regression.")
    correlation: Number = Field(description="How alike the trees' mistakes are.")
    error_bound: Number = Field(description="Breiman's bound on the error. Null unless the strength is above 0.")
    warnings: list[str] = []


class ClassEvaluation(_Growth, ClassMetrics):
    classes: list[Label]
    confusion_matrix: list[list[int]] = Field(description="Rows counted by actual class, then by predicted class.")
    weighted_confusion_matrix: list[list[Number]] | None = Field(description="The same in weights, if rows have them.")
    by_class: list[ClassFigures]


class RegressionEvaluation(_Growth, RegressionMetrics):
    pass


Evaluation = ClassEvaluation | RegressionEvaluation


def estimate_steps(forest: Forest, n_rows: int) -> int:
    return n_rows * (forest.n_trees * _STEPS_PER_TREE + forest.n_classes * _STEPS_PER_CLASS)


def evaluate_table(
    examples: Examples,
    forest: Forest,
    classes: tuple[Label, ...],
    workers: Workers = SERIAL,
    decide: Decider | None = None,
) -> Evaluation:
    """Judge the forest on new rows, which are out of bag for every tree. Some row must have weight."""
    outputs = Outputs(lambda rows: forest.predict(examples.x[rows], workers), examples.n_rows, forest.n_outputs)
    outcomes = judge(examples.y, outputs, examples.weights, decide)
    # Zeros that are only read take no memory.
    never_drawn = np.zeros((forest.n_trees, examples.n_rows), np.uint8)
    return evaluate_outcomes(examples, replace(forest, in_bag=never_drawn), outcomes, classes, workers)


def evaluate_outcomes(
    examples: Examples, forest: Forest, outcomes: Outcomes, classes: tuple[Label, ...], workers: Workers = SERIAL
) -> Evaluation:
    """The evaluation of a forest whose out-of-bag `outcomes` are known. Some row with weight must have one."""
    growth = follow_growth(examples, forest, outcomes, workers)
    sizes = np.linspace(1, forest.n_trees, min(forest.n_trees, _MOST_CURVE_POINTS)).round().astype(int).tolist()
    figures = _Growth(
        n_rows=examples.n_rows,
        curve=[CurvePoint(trees=size, error=growth.errors[size - 1]) for size in sizes],
        strength=growth.strength,
        correlation=growth.correlation,
        error_bound=growth.error_bound,
    )
    metrics = class_metrics(outcomes) if classes else regression_metrics(outcomes)
    # The same sum in another order would differ in its last digits.
    if math.isclose(figures.curve[-1].error, metrics.error):
        figures.curve[-1].error = metrics.error
    if not classes:
        return RegressionEvaluation(**dict(metrics), **dict(figures))
    return ClassEvaluation(
        **dict(metrics),
        **dict(figures),
        classes=list(classes),
        confusion_matrix=_confusion(outcomes, None).tolist(),
        weighted_confusion_matrix=None if examples.weights is None else _confusion(outcomes, examples.weights).tolist(),
        by_class=_class_figures(outcomes, classes),
    )


def _confusion(outcomes: Outcomes, weights: Floats | None) -> Floats2:
    covered, n_classes = outcomes.covered, outcomes.n_classes
    cells = (outcomes.actual[covered] * n_classes + outcomes.predicted[covered]).astype(np.int64)
    sums = np.bincount(cells, None if weights is None else weights[covered], n_classes**2)
    return sums.reshape(n_classes, n_classes)  # type: ignore[return-value]


def _class_figures(outcomes: Outcomes, classes: tuple[Label, ...]) -> list[ClassFigures]:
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
        ClassFigures(label=label, **{name: column[number].item() for name, column in columns.items()})
        for number, label in enumerate(classes)
    ]
