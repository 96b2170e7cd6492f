"""How good predictions are. Every figure is weighted by the row weights, over the rows that have a prediction."""

import math

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.outcomes import Outcomes
from woodlot.diagnostics.sums import Number, target_unit, unsquare
from woodlot.diagnostics.uncertainty import estimate
from woodlot.forest.arrays import Floats

_SMALLEST_SHARE = 1e-15  # a true class without a vote would make the log loss infinite


class BaseMetrics(BaseModel):
    n_covered: int = Field(description="Rows that have a prediction")
    error: Number = Field(description="The share of wrong classes, or the mean squared error")
    std_error: Number = Field(description="The standard error of `error`, taking rows or groups as independent")
    baseline_error: Number = Field(description="The error of always guessing the commonest class, or the mean")


class ClassMetrics(BaseMetrics):
    accuracy: Number
    auc: Number = Field(description="Area under the ROC curve; the mean of each class's against the rest")
    log_loss: Number
    brier: Number = Field(math.nan, description="The mean squared error of the probabilities")


class RegressionMetrics(BaseMetrics):
    rmse: Number
    mae: Number
    r2: Number = Field(description="Null for a constant target")


Metrics = ClassMetrics | RegressionMetrics


def summarize(outcomes: Outcomes) -> Metrics | None:
    """None if no row of any weight has a prediction."""
    if not outcomes.weights.any():
        return None
    return class_metrics(outcomes) if outcomes.n_classes else regression_metrics(outcomes)


def class_metrics(outcomes: Outcomes) -> ClassMetrics:
    counted = outcomes.weights > 0
    actual, weights = outcomes.actual[counted], outcomes.weights[counted]
    error, std_error, _ = estimate(outcomes.predicted != outcomes.actual, outcomes.weights, outcomes.groups)
    commonest = np.bincount(actual.astype(np.int64), weights).argmax()
    aucs = outcomes.aucs[~np.isnan(outcomes.aucs)]
    return ClassMetrics(
        n_covered=int(outcomes.covered.sum()),
        error=error,
        std_error=std_error,
        baseline_error=float(np.average(actual != commonest, weights=weights)),
        accuracy=1 - error,
        auc=aucs.mean() if len(aucs) else math.nan,
        log_loss=estimate(log_losses(outcomes.true_share), outcomes.weights).mean,
        brier=estimate(outcomes.brier, outcomes.weights).mean,
    )


def regression_metrics(outcomes: Outcomes) -> RegressionMetrics:
    counted = outcomes.weights > 0
    actual, predicted, weights = outcomes.actual[counted], outcomes.predicted[counted], outcomes.weights[counted]
    unit = target_unit(np.concatenate([actual, predicted]))
    residuals = predicted / unit - actual / unit
    error, std_error, _ = estimate(residuals**2, weights, None if outcomes.groups is None else outcomes.groups[counted])
    spread = variance(actual / unit, weights)
    return RegressionMetrics(
        n_covered=int(outcomes.covered.sum()),
        error=unsquare(error, unit),
        std_error=unsquare(std_error, unit),
        baseline_error=unsquare(spread, unit),
        rmse=math.sqrt(error) * unit,
        mae=float(np.average(np.abs(residuals), weights=weights)) * unit,
        r2=1 - error / spread if spread else math.nan,
    )


def variance(values: Floats, weights: Floats) -> float:
    """Exactly 0 if the values that have weight are all the same."""
    shifted = values - values[weights.argmax()]
    return float(np.average((shifted - np.average(shifted, weights=weights)) ** 2, weights=weights))


def log_losses(true_share: Floats) -> Floats:
    return np.asarray(np.abs(np.log(true_share.clip(_SMALLEST_SHARE, 1))))
