from collections import Counter
from dataclasses import replace

import numba
import numpy as np
import pytest

from tests.diagnostics import naive
from tests.support.examples import make_examples, make_trained
from woodlot.diagnostics import importance
from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.importance import FeatureSets
from woodlot.diagnostics.permutation import permutation_importance, shuffled_changes, shuffling_streams
from woodlot.ensemble.ensemble import Ensemble, Member
from woodlot.forest.nodes import CUT, EVERY_NUMBER
from woodlot.forest.random import draw_below
from woodlot.forest.workers import Workers

draw = numba.njit(lambda stream, bound: draw_below(stream, bound))


def ensemble_of(trained):
    return Ensemble((Member(trained.forest, trained.params),))


def permutation_report(trained, **groups):
    rows = HeldOut.of_new_rows(trained.examples, ensemble_of(trained), trained.workers)
    rows = replace(rows, bags=[trained.forest.in_bag], is_seen=~rows.is_seen)
    return importance.permutation_report(trained, rows, FeatureSets.of(trained.spec, groups))


def shuffled(rows, stream):
    order = []
    for row in rows:
        order.append(row)
        other = draw(stream, len(order))
        order[-1], order[other] = order[other], order[-1]
    return order


def naive_increases(examples, forest, seed):
    """(tree, feature, all rows and then each class): shuffle a column, and predict every out-of-bag row again."""
    weights, streams = naive.row_weights(examples), shuffling_streams(seed, forest.n_trees)
    increases = np.empty((forest.n_trees, examples.n_features, 1 + examples.n_classes))
    for number in range(forest.n_trees):
        tree, rows = forest.part(number, number + 1), np.flatnonzero((forest.in_bag[number] == 0) & (weights > 0))
        donors, y = shuffled(rows, streams[number:]), examples.y[rows]
        for feature in range(examples.n_features):
            x = examples.x[rows]
            before = naive.losses(y, tree.predict(x))
            x[:, feature] = examples.x[donors, feature]
            change = naive.losses(y, tree.predict(x)) - before
            masks = [True, *(y == k for k in range(examples.n_classes))]
            increases[number, feature] = [np.average(change, weights=weights[rows] * mask) for mask in masks]
    return increases


def test_permutation_matches_predicting_every_row_again(varied_model):
    examples, forest = varied_model.dataset.examples, varied_model.forest
    found = permutation_importance(examples, forest, 3, by_class=True)
    expected = naive_increases(examples, forest, 3) / found.unit**2
    np.testing.assert_allclose(found.mean, expected[:, :, 0].mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(found.std_error, expected[:, :, 0].std(axis=0, ddof=1) / np.sqrt(6), atol=1e-9)
    if examples.n_classes:
        np.testing.assert_allclose(found.by_class, expected[:, :, 1:].mean(axis=0), atol=1e-12)


def test_permutation_matches_over_several_batches_of_rows_and_chunks_of_trees():
    model = make_trained(make_examples(10_000, 3, 0), n_estimators=4)
    found = permutation_importance(model.dataset.examples, model.forest, 0)
    expected = naive_increases(model.dataset.examples, model.forest, 0)[:, :, 0].mean(axis=0)
    np.testing.assert_allclose(found.mean * found.unit**2, expected)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_threads_change_nothing(n_classes):
    model = make_trained(make_examples(2000, n_classes=n_classes), n_estimators=60)
    assert permutation_report(replace(model, workers=Workers(7))).model_dump() == permutation_report(model).model_dump()


def impurity_report(trained):
    return importance.impurity_report(trained.spec, ensemble_of(trained), FeatureSets.of(trained.spec, {}))


@pytest.mark.parametrize("report", [permutation_report, impurity_report])
def test_the_features_that_drive_the_target_lead(report):
    assert [feature.name for feature in report(make_trained(make_examples(500))).features[:2]] == ["x0", "x1"]


@pytest.mark.parametrize("report", [permutation_report, impurity_report])
def test_nothing_matters_to_a_constant_target(report):
    model = make_trained(replace(make_examples(n_classes=0), y=np.full(200, 0.1)))
    assert {feature.importance for feature in report(model).features} == {0}


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_ranks_survive_targets_whose_squares_do_not(scale):
    examples = make_examples(n_classes=0)
    plain, scaled = (permutation_report(make_trained(replace(examples, y=examples.y * by))) for by in (1, scale))
    assert [(f.name, f.relative_importance) for f in scaled.features] == [
        (f.name, pytest.approx(f.relative_importance)) for f in plain.features
    ]
    assert scaled.model_dump()["features"][0]["importance"] is None
    assert "relative_importance" in scaled.warnings[0]


def test_by_class_gives_way_when_it_is_too_large(monkeypatch):
    model = make_trained()
    full = permutation_report(model)
    monkeypatch.setattr(importance, "_MOST_CLASS_CELLS", 9)
    short = permutation_report(model)
    assert [(f.importance, None) for f in full.features] == [(f.importance, f.by_class) for f in short.features]
    assert "by_class" in short.warnings[0]


def test_impurity_sums_to_one_and_lists_the_commonest_cuts(varied_model):
    features = {feature.name: feature for feature in impurity_report(varied_model).features}
    assert sum(feature.importance for feature in features.values()) == pytest.approx(1)
    cuts = [node["value"] for node in varied_model.forest.trees.nodes if (node["kind"], node["feature"]) == (CUT, 1)]
    uses = Counter(cut for cut in cuts if cut != EVERY_NUMBER)
    expected = sorted(uses.items(), key=lambda pair: (-pair[1], pair[0]))[:5]
    assert [(point.value, point.count) for point in features["x1"].cut_points] == expected
    assert features["x2"].cut_points is None


def test_each_rows_change_matches_predicting_it_again_with_a_donors_values(varied_model):
    examples, forest, sets = varied_model.examples, varied_model.forest, np.array([0, 1, 0, 2])
    rows, donors = np.arange(160), np.flatnonzero(naive.row_weights(examples))
    expected, stream = np.zeros((160, 3, forest.n_outputs)), np.array([7], np.uint64)
    for number, draws in enumerate(forest.in_bag):
        tree, x = forest.part(number, number + 1), examples.x[draws == 0]
        given = examples.x[[donors[draw(stream, len(donors))] for _ in x]]
        for each in range(3):
            expected[draws == 0, each] += tree.predict(np.where(sets == each, given, x)) - tree.predict(x)
    found = shuffled_changes(examples, forest, range(6), rows, sets, np.array([7], np.uint64))
    np.testing.assert_allclose(found * (forest.in_bag == 0).sum(axis=0)[:, None, None], expected, atol=1e-9)


def significant(report):
    return {feature.name for feature in report.features if feature.significant}


@pytest.mark.parametrize("n_classes", [0, 2])
def test_shuffled_labels_make_nothing_significant(n_classes):
    examples, n_false = make_examples(200, 10, n_classes, n_levels=(20,)), 0
    for seed in range(20):
        shuffled_labels = replace(examples, y=np.random.default_rng(seed).permutation(examples.y))
        n_false += bool(significant(permutation_report(make_trained(shuffled_labels, n_estimators=60))))
    assert n_false <= 1


@pytest.mark.parametrize("n_classes", [0, 2])
def test_only_the_features_that_drive_the_target_are_significant(n_classes):
    model = make_trained(make_examples(500, 8, n_classes), n_estimators=100)
    assert significant(permutation_report(model)) == {"x0", "x1"}


def test_copies_in_one_group_add_no_evidence():
    examples = make_examples(100, 3, 0, noise=2)
    copied = replace(examples.take_rows(np.arange(1000) % 100), groups=np.arange(1000) % 100)
    once, often = (permutation_report(make_trained(each, n_estimators=100)).features[0] for each in (examples, copied))
    assert np.log(often.p_value) == pytest.approx(np.log(once.p_value), rel=0.5)


def test_a_group_gets_the_credit_that_its_twins_share():
    examples = make_examples(400, 4, 0)
    examples.x[:, 2] = examples.x[:, 0]
    model = make_trained(examples, n_estimators=60)
    alone = {feature.name: feature.importance for feature in permutation_report(model).features}
    twins, *others = permutation_report(model, twins=["x0", "x2"]).features
    assert (twins.name, twins.columns, twins.significant) == ("twins", ["x0", "x2"], True)
    assert twins.importance > 1.5 * max(alone["x0"], alone["x2"])
    assert {feature.name: feature.importance for feature in others} == {name: alone[name] for name in ("x1", "x3")}


def test_a_weak_feature_of_an_overconfident_forest_is_found():
    model = make_trained(make_examples(6000, 2, noise=5), n_estimators=60)
    assert "x0" in significant(permutation_report(model))
