"""Each row's part in a metric, so that two sets of predictions can be compared row by row."""

from typing import Literal

import numpy as np

from woodlot.diagnostics.metrics import log_losses
from woodlot.diagnostics.outcomes import brier_scores
from woodlot.forest.arrays import Floats, Floats2

Metric = Literal["error", "auc", "log_loss", "brier", "mae"]


def row_scores(metric: Metric, actual: Floats, outputs: Floats2, weights: Floats) -> Floats:
    """(n_rows,) values whose weighted mean is the metric, and whose spread gives its standard error."""
    if outputs.shape[1] == 1:
        misses: Floats = np.abs(outputs[:, 0] - actual)
        return misses if metric == "mae" else misses**2
    classes = actual.astype(np.int64)
    if metric == "auc":
        return _auc_scores(actual, outputs, weights)
    if metric == "log_loss":
        return log_losses(outputs[np.arange(len(actual)), classes])
    return brier_scores(outputs, classes) if metric == "brier" else np.asarray(outputs.argmax(axis=1) != classes, float)


def _auc_scores(actual: Floats, outputs: Floats2, weights: Floats) -> Floats:
    """The mean AUC of the classes, plus each row's influence on it (DeLong's). NaN if only one class has weight."""
    present = np.unique(actual[weights > 0]).astype(np.int64)
    if len(present) < 2:
        return np.full(len(actual), np.nan)
    scores = np.zeros(len(actual))
    for number in present:
        is_own, ranks = actual == number, np.unique(outputs[:, number], return_inverse=True)[1]
        own, rest = (np.bincount(ranks, weights * side) / weights.sum() for side in (is_own, ~is_own))
        beats = (rest.cumsum() - rest / 2) / rest.sum()
        is_beaten = 1 - (own.cumsum() - own / 2) / own.sum()
        auc = own @ beats / own.sum()
        scores += auc + np.where(is_own, (beats[ranks] - auc) / own.sum(), (is_beaten[ranks] - auc) / rest.sum())
    return scores / len(present)
