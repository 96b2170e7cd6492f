"""How good predictions are. Every figure is weighted by the row weights, over the rows that have a prediction."""

import math

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.outcomes import Outcomes, Outputs, judge
from woodlot.diagnostics.sums import Number, target_unit, unsquare
from woodlot.forest.arrays import Floats, Floats2

_SMALLEST_SHARE = 1e-15  # a true class without a vote would make the log loss infinite


class BaseMetrics(BaseModel):
    n_covered: int = Field(description="Rows that have a prediction")
    error: Number = Field(description="The share of wrong classes, or the mean squared error")
    std_error: Number = Field(description="The standard error of `error`, taking rows as independent")
    baseline_error: Number = Field(description="The error of always guessing the commonest class, or the mean")


class ClassMetrics(BaseMetrics):
    accuracy: Number
    auc: Number = Field(description="Area under the ROC curve; the mean of each class's against the rest")
    log_loss: Number


class RegressionMetrics(BaseMetrics):
    rmse: Number
    mae: Number
    r2: Number = Field(description="Null for a constant target")


Metrics = ClassMetrics | RegressionMetrics


def measure(actual: Floats, outputs: Floats2, weights: Floats | None = None, with_auc: bool = True) -> Metrics | None:
    """The metrics of (n_rows, n_outputs) outputs, in which a row without a prediction is NaN."""
    return summarize(judge(actual, Outputs(outputs.__getitem__, *outputs.shape), weights, with_auc=with_auc))


def summarize(outcomes: Outcomes) -> Metrics | None:
    """None if no row of any weight has a prediction."""
    if not outcomes.weights.any():
        return None
    return class_metrics(outcomes) if outcomes.n_classes else regression_metrics(outcomes)


def class_metrics(outcomes: Outcomes) -> ClassMetrics:
    counted = outcomes.weights > 0
    actual, weights = outcomes.actual[counted], outcomes.weights[counted]
    error, std_error = _mean_and_std_error((outcomes.predicted[counted] != actual).astype(np.float64), weights)
    commonest = np.bincount(actual.astype(np.int64), weights).argmax()
    aucs = outcomes.aucs[~np.isnan(outcomes.aucs)]
    return ClassMetrics(
        n_covered=int(outcomes.covered.sum()),
        error=error,
        std_error=std_error,
        baseline_error=float(np.average(actual != commonest, weights=weights)),
        accuracy=1 - error,
        auc=aucs.mean() if len(aucs) else math.nan,
        log_loss=abs(np.average(np.log(outcomes.true_share[counted].clip(_SMALLEST_SHARE, 1)), weights=weights)),
    )


def regression_metrics(outcomes: Outcomes) -> RegressionMetrics:
    counted = outcomes.weights > 0
    actual, predicted, weights = outcomes.actual[counted], outcomes.predicted[counted], outcomes.weights[counted]
    unit = target_unit(np.concatenate([actual, predicted]))
    residuals = predicted / unit - actual / unit
    error, std_error = _mean_and_std_error(residuals**2, weights)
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


def _mean_and_std_error(losses: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(np.average(losses, weights=weights))
    return mean, math.sqrt(np.square(weights / weights.sum() * (losses - mean)).sum())
