"""The fitted parts of an ensemble, against scikit-learn and against the truth that made the data."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from tests.support.examples import make_examples
from woodlot.ensemble.blending import blend_weights
from woodlot.ensemble.calibrating import FLOOR, SoftmaxFitter, fit_line
from woodlot.ensemble.calibration import Softmax
from woodlot.ensemble.ridge import choose_terms, fit_trends


@pytest.mark.parametrize("n_classes", [2, 5, 40])
def test_a_softmax_recovers_the_probabilities_that_drew_the_classes(n_classes):
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.full(n_classes, 1 / n_classes), 8000)
    truth = Softmax(0.5, FLOOR, 1.0, random.normal(size=n_classes) * (n_classes < 40)).apply(shares)
    classes = (truth.cumsum(axis=1) > random.random((len(truth), 1))).argmax(axis=1)
    fitted = SoftmaxFitter(classes, np.full(n_classes, -np.log(n_classes))).fit(shares, np.ones(len(shares)))
    assert np.abs(fitted.apply(shares) - truth).sum(axis=1).mean() < 0.04


def test_a_line_is_least_squares_but_never_falls():
    raw = np.random.default_rng(0).normal(size=(2, 5000))
    targets, weights = 1.5 * raw[0] + 0.3 * raw[1] + 7, np.ones(5000)
    line = fit_line(raw[0], targets, weights, -99, 99)
    np.testing.assert_allclose(
        line.apply(raw[:1].T.copy())[:, 0], np.polyval(np.polyfit(raw[0], targets, 1), raw[0]), atol=0.1
    )
    assert fit_line(-raw[0], targets, weights, -99, 99).slope == 0


def test_each_folds_trend_is_the_ridge_of_the_other_rows(monkeypatch):
    monkeypatch.setattr("woodlot.ensemble.ridge._PENALTIES", (3.0,))
    examples, weights, folds = (
        make_examples(n_classes=0, n_levels=(4,), missing=0.1),
        np.linspace(0.5, 2, 200),
        np.arange(200) % 3,
    )
    terms = choose_terms(examples.x, examples.n_levels, weights)
    trends = fit_trends(terms, examples.x, examples.y[:, None], weights, folds, 3, None)
    values = terms.values(examples.x)
    for fold, trend in enumerate(trends, -1):
        ridge = Ridge(3.0).fit(values, examples.y, weights * (folds != fold))
        np.testing.assert_allclose(trend.predict(examples.x)[:, 0], ridge.predict(values), atol=1e-6)


def test_independent_models_are_weighed_by_their_precision_and_a_poor_one_is_dropped():
    errors = np.random.default_rng(0).normal(size=(3, 20_000, 1)) * np.array([1, 2, 10])[:, None, None]
    np.testing.assert_allclose(blend_weights(errors, [np.ones(20_000)])[0], [0.8, 0.2, 0], atol=0.01)
