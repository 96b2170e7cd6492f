from dataclasses import replace

import numpy as np
import pytest

from tests.diagnostics import naive
from tests.support.examples import make_dataset, make_examples, make_trained
from woodlot.diagnostics.evaluation import evaluate
from woodlot.diagnostics.growth import follow_growth
from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.metrics import summarize
from woodlot.diagnostics.out_of_bag import oob_outcomes, oob_outputs, oob_warnings
from woodlot.diagnostics.skill import measure_skill
from woodlot.ensemble.ensemble import Ensemble, Member
from woodlot.forest.workers import SERIAL, Workers


def account_of(model, workers=SERIAL, as_new=False):
    rows = HeldOut.of_new_rows(model.examples, Ensemble((Member(model.forest, model.params),)), workers)
    if not as_new:
        rows = replace(rows, bags=[model.forest.in_bag], is_seen=~rows.is_seen)
    return evaluate(rows, rows.judge(), model.spec.classes)


def headline_of(examples, **options):
    outcomes = oob_outcomes(examples, make_trained(examples, **options).forest)
    metrics = summarize(outcomes)
    return metrics, oob_warnings(make_dataset(examples), metrics, metrics and measure_skill(outcomes))


def test_outputs_use_only_the_trees_that_left_a_row_out(varied_model):
    examples, forest = varied_model.dataset.examples, varied_model.forest
    expected = naive.oob_means(forest, examples.x)
    assert np.isnan(expected).any()
    np.testing.assert_allclose(oob_outputs(examples, forest), expected)
    np.testing.assert_allclose(oob_outputs(examples, forest, rows=np.array([9, 3])), expected[[9, 3]])


def test_the_curve_is_the_error_of_each_smaller_forest(varied_model):
    examples, account = varied_model.dataset.examples, account_of(varied_model)
    assert [point.trees for point in account.curve] == [1, 2, 3, 4, 5, 6]
    for point in account.curve:
        means = naive.oob_means(varied_model.forest.part(0, point.trees), examples.x)
        covered = ~np.isnan(means[:, 0])
        expected = np.average(naive.losses(examples.y, means)[covered], weights=naive.row_weights(examples)[covered])
        assert point.error == pytest.approx(expected)
    assert account.curve[-1].error == account.error


def test_strength_and_correlation_follow_breiman():
    model = make_trained(make_examples(n_classes=3), n_estimators=40)
    examples, forest, rows = model.dataset.examples, model.forest, np.arange(200)
    actual, shares = examples.y.astype(int), naive.oob_means(forest, examples.x)
    rival = np.where(np.eye(3)[actual], -1, shares).argmax(axis=1)
    margins = shares[rows, actual] - shares[rows, rival]
    deviations = []
    for votes, draws in zip(naive.tree_outputs(forest, examples.x), forest.in_bag, strict=True):
        p1, p2 = votes[rows, actual][draws == 0].mean(), votes[rows, rival][draws == 0].mean()
        deviations.append(np.sqrt(p1 + p2 - (p1 - p2) ** 2))
    strength, correlation = margins.mean(), margins.var() / np.mean(deviations) ** 2
    account = account_of(model)
    assert (account.strength, account.correlation) == pytest.approx((strength, correlation))
    assert account.error_bound == pytest.approx(correlation * (1 - strength**2) / strength**2)


@pytest.mark.parametrize("scale", [1.0, 2.0**-700, 2.0**700])
def test_regression_correlation_compares_the_forest_with_its_trees(scale):
    model = make_trained(make_examples(n_classes=0), n_estimators=40)
    examples, forest = model.dataset.examples, model.forest
    pairs = zip(naive.tree_outputs(forest, examples.x), forest.in_bag, strict=True)
    rmses = [np.sqrt(naive.losses(examples.y, outputs)[draws == 0].mean()) for outputs, draws in pairs]
    expected = naive.losses(examples.y, naive.oob_means(forest, examples.x)).mean() / np.mean(rmses) ** 2
    scaled = replace(examples, y=examples.y * scale)
    forest = make_trained(scaled, n_estimators=40).forest
    growth = follow_growth(scaled, forest, oob_outcomes(scaled, forest))
    assert growth.correlation == pytest.approx(expected)
    assert np.isnan(growth.strength)


def test_the_confusion_matrix_counts_rows_and_the_rates_weigh_them():
    examples = make_examples(n_classes=3, noise=1, weights=np.arange(200.0))
    account = account_of(make_trained(examples, n_estimators=4))
    counts, weighted = np.array(account.confusion_matrix), np.array(account.weighted_confusion_matrix)
    assert counts.sum() == account.n_covered < account.n_rows
    assert [figures.n_covered for figures in account.by_class] == counts.sum(axis=1).tolist()
    assert 1 - weighted.trace() / weighted.sum() == pytest.approx(account.error)
    assert [figures.recall for figures in account.by_class] == pytest.approx(weighted.diagonal() / weighted.sum(1))
    assert [figures.precision for figures in account.by_class] == pytest.approx(weighted.diagonal() / weighted.sum(0))


def test_a_new_table_is_judged_by_every_tree(varied_model):
    examples, forest = varied_model.dataset.examples, varied_model.forest
    account = account_of(varied_model, as_new=True)
    losses = naive.losses(examples.y, forest.predict(examples.x))
    assert account.n_covered == 160
    assert account.curve[-1].error == account.error == pytest.approx(np.average(losses, weights=examples.weights))


def test_threads_change_nothing(varied_model):
    assert account_of(varied_model, Workers(7)).model_dump() == account_of(varied_model).model_dump()


@pytest.mark.parametrize("options", [{}, {"sampling": "balanced"}, {"class_weight": "balanced"}])
def test_random_labels_are_at_chance(options):
    examples = make_examples(1000, n_levels=(200,), missing=0.1)
    metrics, _ = headline_of(replace(examples, y=np.random.default_rng(5).permutation(examples.y)), **options)
    assert 0.43 < metrics.error < 0.57
    assert 0.43 < metrics.auc < 0.57


def test_a_good_model_has_no_warning():
    assert headline_of(make_examples())[1] == []


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_model_no_better_than_guessing_warns(n_classes):
    examples = make_examples(n_classes=n_classes)
    _, warnings = headline_of(replace(examples, y=(np.arange(200) % 5 == 0).astype(float)))
    assert len(warnings) == 1
    assert "does not beat" in warnings[0]


def test_a_constant_target_warns():
    metrics, warnings = headline_of(replace(make_examples(n_classes=0), y=np.full(200, 0.1)))
    assert metrics.model_dump()["r2"] is None
    assert len(warnings) == 1
    assert "constant" in warnings[0]


def test_rows_never_out_of_bag_are_counted():
    metrics, warnings = headline_of(make_examples(), n_estimators=1)
    assert f"{200 - metrics.n_covered} of 200 rows were never out of bag" in warnings[0]


@pytest.mark.parametrize("weights", [None, np.arange(200.0) % 2])
def test_without_a_bootstrap_there_are_no_figures(weights):
    assert headline_of(make_examples(weights=weights), bootstrap=False) == (None, [])
