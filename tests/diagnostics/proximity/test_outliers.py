from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

from tests.support.examples import make_examples, make_trained
from tests.support.proximity import CASES, case, look_up, same_leaf
from woodlot.diagnostics.proximity import outliers
from woodlot.diagnostics.proximity.outliers import new_row_scores, training_scores, worst_first


def naive_scores(model, x=None):
    examples = model.dataset.examples
    classes = examples.y if examples.n_classes else np.zeros(examples.n_rows)

    def raw(row_classes, together):
        counts = together.sum(axis=0) * (row_classes[:, None] == classes)
        itself = (counts < len(together)).all(axis=1) * len(together) ** 2
        return examples.n_rows * len(together) ** 2 / ((counts**2).sum(axis=1) + itself)

    training = raw(classes, same_leaf(model))
    row_classes = classes if x is None else model.forest.predict(x).argmax(axis=1)
    scores = raw(row_classes, same_leaf(model, x))
    for label in np.unique(classes):
        median = np.median(training[classes == label])
        deviations = np.abs(training[classes == label] - median)
        scores[row_classes == label] -= median
        scores[row_classes == label] /= max(np.median(deviations), median / 100)
    return scores


def mislabelled(n_rows, n_wrong):
    """Two classes that are far apart, with the first rows given the wrong one."""
    examples = make_examples(n_rows, 4, noise=0.0)
    x, y = examples.x + 3 * examples.y[:, None], examples.y.copy()
    y[:n_wrong] = 1 - y[:n_wrong]
    return replace(examples, x=x, y=y)


@pytest.mark.parametrize("name", CASES)
def test_scores_match_the_definition(name):
    model = case(name)
    lookup, x = look_up(model), model.dataset.examples.x[:30] + 0.0
    x[10:, :3] += 0.3
    assert not training_scores(lookup).sampled
    np.testing.assert_allclose(training_scores(lookup).scores, naive_scores(model), atol=1e-8)
    np.testing.assert_allclose(new_row_scores(lookup, x)[0].scores, naive_scores(model, x), atol=1e-8)


def test_mislabelled_rows_lead():
    assert set(worst_first(look_up(make_trained(mislabelled(600, 6), n_estimators=100)))[:6]) == set(range(6))


@pytest.mark.parametrize("seed", range(4))
def test_a_uniform_class_does_not_crowd_out_mislabelled_rows(seed):
    x, y = load_iris(return_X_y=True)
    y[[60, 110]] = 2, 1
    model = make_trained(make_examples(150, 4, 3, x=x, y=y.astype(float)), n_estimators=1_000, random_state=seed)
    worst = worst_first(look_up(model))[:8]
    assert {60, 110} <= set(worst)
    assert (y[worst] != 0).all()


@pytest.mark.parametrize("n_classes", [2, 0])
def test_sampled_scores_are_disclosed_and_close_to_exact_ones(n_classes, monkeypatch):
    examples = mislabelled(3_000, 6)
    model = make_trained(replace(examples, n_classes=n_classes), n_estimators=60, min_samples_split=2)
    exact = training_scores(look_up(model))
    monkeypatch.setattr(outliers, "_STEPS_FOR_SMALL_TABLES", 0)
    monkeypatch.setattr(outliers, "_STEPS", 0)
    lookup = look_up(model)
    sampled = training_scores(lookup)
    assert sampled.sampled
    assert np.median(sampled.n_compared) < 300
    assert np.corrcoef(exact.scores.argsort().argsort(), sampled.scores.argsort().argsort())[0, 1] > 0.9
    assert set(worst_first(lookup)[:6]) <= set(np.argsort(-exact.scores)[:10])
    assert (new_row_scores(lookup, examples.x[-50:])[0].scores == sampled.scores[-50:]).all()
