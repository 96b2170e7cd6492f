from collections import Counter
from dataclasses import replace

import numba
import numpy as np
import pytest

from tests.diagnostics import naive
from tests.support.examples import make_examples, make_trained
from woodlot.diagnostics import importance
from woodlot.diagnostics.importance import permutation_report
from woodlot.diagnostics.permutation import permutation_importance, shuffling_streams
from woodlot.forest.nodes import CUT, EVERY_NUMBER
from woodlot.forest.random import draw_below
from woodlot.forest.workers import Workers

draw = numba.njit(lambda stream, bound: draw_below(stream, bound))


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
    return importance.impurity_report(trained.spec, trained.forest)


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
