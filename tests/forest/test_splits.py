"""Splits against the naive tree and against scikit-learn."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.forest import naive
from tests.support.examples import make_examples, make_trained
from woodlot.forest.examples import Examples

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": "all", "min_samples_split": 2, "level_penalty": 0}
CRITERIA = [("squared_error", 0), ("gini", 2), ("gini", 5), ("entropy", 3), ("gain_ratio", 2), ("gain_ratio", 4)]


def random_weights(n_rows):
    return np.random.default_rng(1).uniform(0.5, 2, n_rows)


def assert_every_split_is_best(examples, criterion, **options):
    model = make_trained(examples, criterion=criterion, **ONE_TREE | options)
    for _, _, rows, right in naive.visit(model.forest.trees, 0, examples.x, np.arange(examples.n_rows)):
        y, weights = examples.y[rows], examples.weights[rows]
        best = naive.best_merit(
            examples.x[rows], y, weights, examples.n_levels, criterion, model.params.min_samples_leaf
        )
        if right is None:
            assert best is None or len(set(y)) == 1
        else:
            assert naive.merit(y, weights, right, criterion) == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize(("criterion", "n_classes"), CRITERIA)
@pytest.mark.parametrize(("missing", "min_samples_leaf"), [(0, 1), (0.2, 1), (0.2, 3)])
def test_exact_search_finds_the_best_split(criterion, n_classes, missing, min_samples_leaf):
    examples = make_examples(50, 3, n_classes, missing=missing, noise=2, weights=random_weights(50))
    assert_every_split_is_best(examples, criterion, split_search="exact", min_samples_leaf=min_samples_leaf)


@pytest.mark.parametrize(("criterion", "n_classes"), CRITERIA)
def test_histograms_are_exact_on_few_values_across_several_batches_of_features(criterion, n_classes):
    examples = make_examples(60, 11, n_classes, missing=0.1, noise=2, weights=random_weights(60))
    np.round(examples.x, out=examples.x)
    assert_every_split_is_best(examples, criterion)


@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 2), ("entropy", 2)])
def test_categories_split_by_the_best_subset(criterion, n_classes):
    examples = make_examples(80, 0, n_classes, n_levels=(2, 4, 6), noise=2, weights=random_weights(80))
    assert_every_split_is_best(examples, criterion, split_search="exact")


@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 3), ("entropy", 3)])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 17},
        {"min_samples_leaf": 40},
        {"min_samples_split": 150},
        {"min_weight_fraction_leaf": 0.05},
        {"min_impurity_decrease": 0.008},
    ],
)
def test_exact_trees_equal_scikit_learns(criterion, n_classes, limit):
    examples = make_examples(900, 4, n_classes, noise=2, weights=random_weights(900))
    examples.x[:] = examples.x.astype(np.float32)
    limit = {"min_samples_leaf": 10} | limit  # in smaller nodes, features tie
    model = make_trained(examples, criterion=criterion, split_search="exact", aggregation="mean", **ONE_TREE | limit)
    peer = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(
        criterion=criterion, random_state=0, **limit
    )
    peer.fit(examples.x, examples.y, examples.weights)
    expected = peer.predict_proba(examples.x) if n_classes else peer.predict(examples.x)[:, None]
    assert len(model.forest.trees.nodes) == peer.tree_.node_count
    np.testing.assert_allclose(model.forest.predict(examples.x), expected, atol=1e-9)
    np.testing.assert_allclose(model.forest.gains / model.forest.gains.sum(), peer.feature_importances_, atol=1e-9)


def test_a_pure_enough_node_is_a_leaf():
    examples = make_examples(300, noise=1)
    trees = make_trained(examples, min_impurity_split=0.2, **ONE_TREE).forest.trees
    for _, _, rows, right in naive.visit(trees, 0, examples.x, np.arange(300)):
        assert (right is None) == (naive.impurity(examples.y[rows], np.ones(len(rows)), "gini") <= 0.2)


@pytest.mark.parametrize("split_search", ["histogram", "exact"])
@pytest.mark.parametrize("n_classes", [0, 2, 7])
def test_a_full_tree_fits_every_row(n_classes, split_search):
    examples = make_examples(1500, 3, n_classes, n_levels=(3, 70, 400), missing=0.05, noise=3)
    forest = make_trained(examples, **ONE_TREE | {"max_features": 1, "split_search": split_search}).forest
    outputs = forest.predict(examples.x)
    np.testing.assert_array_equal(outputs.argmax(axis=1) if n_classes else outputs[:, 0], examples.y)


def one_column(x, y, n_classes=2, n_levels=0):
    return Examples(np.array(x, float)[:, None], np.array(y, float), n_classes, np.array([n_levels]))


@pytest.mark.parametrize("split_search", ["histogram", "exact"])
@pytest.mark.parametrize("n_others", [0, 2000])
@pytest.mark.parametrize(
    "pair",
    [(2e-12, 5e-12), (1.0, np.nextafter(1, 2)), (1e308, 1.7e308), (-1.7e308, 1.7e308), (0, 5e-324), (-5e-324, 0)],
)
def test_any_two_numbers_are_parted_by_a_finite_cut(pair, n_others, split_search):
    others = np.random.default_rng(0).normal(size=n_others)
    examples = one_column([*pair, *others], [0, 1] + [0] * n_others)
    forest = make_trained(examples, split_search=split_search, **ONE_TREE).forest
    assert np.isfinite(forest.trees.nodes["value"]).all()
    np.testing.assert_array_equal(forest.predict(examples.x).argmax(axis=1), examples.y)


@pytest.mark.parametrize("levels", [(1e-10, 3e-10), (1e12, 1e12 + 1), (1e-300, 3e-300), (-1e299, 1e299)])
def test_targets_of_any_size_are_recovered(levels):
    examples = one_column(range(40), np.repeat(levels, 20), n_classes=0)
    forest = make_trained(examples, **ONE_TREE).forest
    assert len(forest.trees.nodes) == 3
    np.testing.assert_array_equal(forest.predict(examples.x)[:, 0], examples.y)


def test_missing_values_learn_a_side_and_otherwise_follow_the_heavier_one():
    unknown = np.array([[np.nan]])
    learned = make_trained(one_column([1, 2, 8, 9, np.nan, np.nan], [4, 4, 10, 10, 4, 4], 0), **ONE_TREE).forest
    assert (len(learned.trees.nodes), learned.predict(unknown)[0, 0]) == (3, 4)
    for y, heavier in [([4, 10, 10], 10), ([4, 4, 10], 4)]:
        assert make_trained(one_column([1, 2, 3], y, 0), **ONE_TREE).forest.predict(unknown)[0, 0] == heavier


@pytest.mark.parametrize("n_levels", [4, 100, 1000])
def test_a_level_that_a_node_never_saw_goes_as_missing(n_levels):
    examples = one_column([0, 0, n_levels - 1, 1, np.nan], [4, 4, 4, 10, 10], 0, n_levels)
    assert make_trained(examples, **ONE_TREE).forest.predict(np.array([[2.0], [0.0]])).tolist() == [[10], [4]]


def test_a_split_that_gains_nothing_still_opens_the_way():
    alternating = one_column(range(3000), np.arange(3000) % 2)
    exclusive_or = Examples(np.array([[0.0, 0], [0, 2], [2, 0], [2, 2]]), np.array([0.0, 1, 1, 0]), 2, np.array([3, 3]))
    for examples in (alternating, exclusive_or):
        np.testing.assert_array_equal(make_trained(examples, **ONE_TREE).forest.predict(examples.x)[:, 1], examples.y)


def test_many_classes_with_a_level_each():
    levels = np.repeat(np.arange(300), 20)
    examples = one_column(levels, levels % 50, n_classes=50, n_levels=300)
    np.testing.assert_array_equal(
        make_trained(examples, n_estimators=5).forest.predict(examples.x).argmax(1), examples.y
    )
