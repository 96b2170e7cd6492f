from dataclasses import replace

import numpy as np
import pytest

from tests.diagnostics import naive
from tests.support.examples import make_examples, make_trained
from woodlot.diagnostics.shap import explain, prepare_explainer
from woodlot.forest.covers import covers
from woodlot.forest.examples import Examples
from woodlot.forest.workers import Workers


def explainer_of(model):
    examples = model.dataset.examples
    return prepare_explainer(
        model.forest, covers(model.forest, examples.x, model.fitting_weights()), examples.n_features
    )


def assert_additive(model, x, tolerance=1e-11):
    explainer = explainer_of(model)
    contributions = explain(model.forest, explainer, x)
    totals = explainer.baseline + contributions.sum(axis=1)
    np.testing.assert_allclose(totals, model.forest.predict(x), rtol=0, atol=tolerance)
    return contributions


def test_values_match_brute_force(varied_model):
    forest, explainer = varied_model.forest, explainer_of(varied_model)
    x = np.vstack([varied_model.dataset.examples.x[:3], np.full(4, np.nan)])
    expected = [naive.shapley_values(forest, explainer.covers, row) for row in x]
    np.testing.assert_allclose(explain(forest, explainer, x), expected, atol=1e-13)


def test_values_match_brute_force_on_long_paths():
    model = make_trained(make_examples(120, 7, 0, noise=9), n_estimators=1, min_samples_split=2)
    explainer, x = explainer_of(model), model.dataset.examples.x[:1]
    assert explainer.chunks[0].n_points == 4
    expected = naive.shapley_values(model.forest, explainer.covers, x[0])
    np.testing.assert_allclose(explain(model.forest, explainer, x)[0], expected, atol=1e-13)


def test_values_add_up_to_the_prediction(varied_model):
    assert_additive(varied_model, varied_model.dataset.examples.x)


def test_a_row_gets_the_same_values_alone_in_a_batch_and_on_any_threads(varied_model):
    forest, explainer, x = varied_model.forest, explainer_of(varied_model), varied_model.dataset.examples.x
    batch = explain(forest, explainer, x, Workers(7))
    np.testing.assert_array_equal(batch, explain(forest, explainer, x))
    np.testing.assert_array_equal(batch[150:151], explain(forest, explainer, x[150:151]))


def test_a_path_through_hundreds_of_features_stays_exact():
    x = np.vstack([np.eye(300), np.zeros((300, 300))])
    model = make_trained(Examples(x, x.sum(axis=1), 2, np.zeros(300, int)), n_estimators=1, bootstrap=False)
    assert explainer_of(model).chunks[0].n_points == 150
    assert_additive(model, np.vstack([x[[0, 150, 299, 300]], np.ones(300)]))


def test_a_tree_thousands_deep_stays_exact(deep_model):
    assert_additive(deep_model, deep_model.dataset.examples.x[[0, 1, 1500, 2999]])


def test_many_classes():
    model = make_trained(make_examples(600, n_classes=200), n_estimators=3)
    contributions = assert_additive(model, model.dataset.examples.x[:5])
    np.testing.assert_allclose(contributions.sum(axis=2), 0, atol=1e-13)


def test_mixed_leaves_of_more_classes_than_one_pass_marks_match_brute_force():
    model = make_trained(make_examples(400, 3, n_classes=40), n_estimators=2, min_samples_leaf=8, aggregation="mean")
    explainer, x = explainer_of(model), model.dataset.examples.x[:2]
    expected = [naive.shapley_values(model.forest, explainer.covers, row) for row in x]
    np.testing.assert_allclose(explain(model.forest, explainer, x), expected, atol=1e-13)


def test_an_offset_in_the_target_costs_no_precision():
    examples = make_examples(n_classes=0)
    model = make_trained(replace(examples, y=1e12 + (examples.x[:, 0] > 0)), max_features="all", split_search="exact")
    contributions = assert_additive(model, examples.x[:20], tolerance=1e-2)
    assert np.abs(contributions[:, 0, 0]) == pytest.approx(0.5, abs=0.1)
    assert not contributions[:, 1:].any()


def test_a_forest_without_a_split_explains_nothing():
    model = make_trained(replace(make_examples(n_classes=0), y=np.full(200, 0.1)))
    assert not assert_additive(model, model.dataset.examples.x[:2]).any()
