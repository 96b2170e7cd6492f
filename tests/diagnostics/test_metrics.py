import math

import numpy as np
import pytest
from sklearn import metrics as reference

from woodlot.diagnostics import outcomes
from woodlot.diagnostics.metrics import summarize
from woodlot.diagnostics.outcomes import Outputs, judge
from woodlot.diagnostics.thresholds import threshold_curves


def measure(actual, outputs, weights=None):
    return summarize(judge(actual, Outputs.of(outputs), weights))


def votes(n_classes, n_rows=300):
    random = np.random.default_rng(n_classes)
    actual = random.integers(n_classes, size=n_rows)
    chances = (1 + 2 * np.eye(n_classes)[actual]) / (n_classes + 2)
    return actual.astype(float), random.multinomial(8, chances) / 8, random.random(n_rows)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_class_metrics_match_scikit_learn(n_classes):
    actual, shares, weights = votes(n_classes)
    found = measure(actual, shares, weights)
    aucs = [reference.roc_auc_score(actual == k, shares[:, k], sample_weight=weights) for k in range(n_classes)]
    assert found.accuracy == pytest.approx(reference.accuracy_score(actual, shares.argmax(1), sample_weight=weights))
    assert found.auc == pytest.approx(np.mean(aucs))
    clipped = shares.clip(1e-15)
    assert found.log_loss == pytest.approx(reference.log_loss(actual, clipped, sample_weight=weights))
    assert found.baseline_error == pytest.approx(1 - np.bincount(actual.astype(int), weights).max() / weights.sum())


def test_blocks_of_rows_change_nothing(monkeypatch):
    whole = measure(*votes(5))
    monkeypatch.setattr(outcomes, "_CELLS_PER_BLOCK", 35)
    assert measure(*votes(5)).model_dump() == pytest.approx(whole.model_dump())


def test_the_standard_error_of_a_share_is_binomial():
    found = measure(*votes(2)[:2])
    assert found.std_error == pytest.approx(math.sqrt(found.error * (1 - found.error) / 300))


@pytest.mark.parametrize("scale", [1.0, 1e-200, 1e200])
def test_regression_metrics_match_scikit_learn_at_any_scale(scale):
    actual, noise, weights = np.random.default_rng(0).random((3, 100))
    predicted = actual + noise / 5
    found = measure(actual * scale, predicted[:, None] * scale, weights * scale)
    error = reference.mean_squared_error(actual, predicted, sample_weight=weights)
    assert found.rmse / scale == pytest.approx(math.sqrt(error))
    assert found.mae / scale == pytest.approx(reference.mean_absolute_error(actual, predicted, sample_weight=weights))
    assert found.r2 == pytest.approx(reference.r2_score(actual, predicted, sample_weight=weights))
    assert found.model_dump()["error"] == (pytest.approx(error) if scale == 1 else None)


def test_rows_without_a_prediction_are_left_out():
    actual, shares, weights = votes(5)
    expected = measure(actual[40:], shares[40:], weights[40:])
    shares[:40] = np.nan
    assert measure(actual, shares, weights).model_dump() == pytest.approx(expected.model_dump())
    assert measure(actual[:40], shares[:40]) is None


def test_undefined_figures_are_null():
    assert measure(np.full(7, 0.1), np.full((7, 1), 0.1)).model_dump()["r2"] is None
    assert measure(np.zeros(2), np.array([[1.0, 0], [0.5, 0.5]])).model_dump()["auc"] is None


def test_threshold_curves_match_scikit_learn():
    actual, shares, weights = votes(2)
    truth = (actual, shares[:, 1])
    curves = threshold_curves("yes", actual == 1, shares[:, 1], weights)
    fallout, recall, thresholds = reference.roc_curve(*truth, sample_weight=weights, drop_intermediate=False)
    assert [point.threshold for point in curves.roc] == [None, *thresholds[1:]]
    assert [point.false_positive_rate for point in curves.roc] == pytest.approx(fallout)
    assert [point.true_positive_rate for point in curves.roc] == pytest.approx(recall)
    precision = reference.precision_recall_curve(*truth, sample_weight=weights)[0]
    assert [point.precision for point in curves.precision_recall] == pytest.approx(precision[-2::-1])
    assert curves.auc == pytest.approx(reference.roc_auc_score(*truth, sample_weight=weights))
    assert curves.average_precision == pytest.approx(reference.average_precision_score(*truth, sample_weight=weights))
