from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from tests.forest import naive
from tests.forest.growing import grow
from tests.support.examples import make_examples
from woodlot.forest.examples import Examples
from woodlot.forest.growth.state import MOST_ROWS_BY_VALUE
from woodlot.forest.ranking import rank

RANDOM = {"splitter": "random", "bootstrap": False, "min_samples_split": 2}


@pytest.mark.parametrize(("n_values", "n_copies"), [(500, 1), (250, 8)], ids=["by value", "by code"])
def test_cuts_are_even_among_the_values_and_not_their_ranks(n_values, n_copies):
    x = np.random.default_rng(0).lognormal(size=(n_values, 1)).repeat(n_copies, axis=0)
    trees = grow(Examples(x, x[:, 0], 0, np.array([0])), n_estimators=500, max_depth=1, **RANDOM).trees
    assert kstest(trees.nodes["value"][trees.roots[:-1]], "uniform", (x.min(), np.ptp(x))).pvalue > 0.01


@pytest.mark.parametrize("n_rows", [MOST_ROWS_BY_VALUE, MOST_ROWS_BY_VALUE + 1])
def test_only_a_large_node_keeps_the_values_of_a_code_together(n_rows):
    x = np.random.default_rng(0).random((n_rows, 1))
    examples = Examples(x, x[:, 0], 0, np.array([0]))
    trees, codes = grow(examples, n_estimators=200, max_depth=1, **RANDOM).trees, rank(examples).by_feature[0]
    cuts = trees.nodes["value"][trees.roots[:-1]]
    parts_a_code = any(codes[x[:, 0] <= cut].max() == codes[x[:, 0] > cut].min() for cut in cuts)
    assert parts_a_code == (n_rows == MOST_ROWS_BY_VALUE)
    assert kstest(cuts, "uniform").pvalue > 0.01


@pytest.mark.parametrize("n_rows", [150, 1203])
@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 2), ("gini", 5), ("entropy", 3)])
@pytest.mark.parametrize(("missing", "min_samples_leaf"), [(0, 1), (0.2, 1), (0.2, 4)])
def test_on_features_of_two_values_the_best_split_is_found(n_rows, criterion, n_classes, missing, min_samples_leaf):
    weights = np.random.default_rng(1).uniform(0.5, 2, n_rows)
    examples = make_examples(n_rows, 11, n_classes, missing=missing, noise=2, weights=weights)
    np.sign(examples.x, out=examples.x)
    options = {"criterion": criterion, "max_features": 11, "min_samples_leaf": min_samples_leaf}
    trees = grow(examples, n_estimators=1, max_depth=3, **options, **RANDOM).trees
    for _, _, rows, right in naive.visit(trees, 0, examples.x, np.arange(n_rows)):
        if right is not None:
            # A random cut parts missing values from all others only where those are alike.
            gains = [
                naive.gain(examples.y[rows], weights[rows], way, criterion)
                for column in examples.x[rows].T
                for way in naive.ways_to_split(column, False)
                if min(way.sum(), (~way).sum()) >= min_samples_leaf
                and (len(set(column[column == column])) == 1 or (way != np.isnan(column)).any())
            ]
            assert naive.gain(examples.y[rows], weights[rows], right, criterion) == pytest.approx(max(gains))


@pytest.mark.parametrize(("criterion", "n_classes"), [("squared_error", 0), ("gini", 2), ("gain_ratio", 7)])
def test_a_full_tree_fits_every_row(criterion, n_classes):
    examples = make_examples(1500, 3, n_classes, n_levels=(2, 3, 70, 400), missing=0.05, noise=3)
    outputs = grow(examples, n_estimators=1, criterion=criterion, **RANDOM).predict(examples.x)
    np.testing.assert_array_equal(outputs.argmax(axis=1) if n_classes else outputs[:, 0], examples.y)


@pytest.mark.parametrize("pair", [(1.0, np.nextafter(1, 2)), (-1.7e308, 1.7e308), (0, 5e-324), (3, np.nan)])
@pytest.mark.parametrize("n_copies", [1, MOST_ROWS_BY_VALUE])
def test_any_two_values_are_parted(pair, n_copies):
    examples = Examples(np.tile(pair, n_copies)[:, None], np.tile([0.0, 1.0], n_copies), 2, np.array([0]))
    np.testing.assert_array_equal(grow(examples, **RANDOM).predict(examples.x[:2]), np.eye(2))


def test_it_is_as_accurate_as_scikit_learns_extra_trees():
    x, y = make_friedman1(3000, noise=1, random_state=0)
    training = Examples(x[:1000], y[:1000], 0, np.zeros(10, int))
    ours = grow(training, n_estimators=50, max_features=5, **RANDOM).predict(x[1000:])[:, 0]
    peer = ExtraTreesRegressor(50, max_features=5, random_state=0).fit(x[:1000], y[:1000]).predict(x[1000:])
    assert np.mean((ours - y[1000:]) ** 2) == pytest.approx(np.mean((peer - y[1000:]) ** 2), rel=0.07)

    x, y = load_digits(return_X_y=True)
    training = Examples(x[::2].copy(), y[::2].astype(float), 10, np.zeros(64, int))
    ours = grow(training, n_estimators=100, **RANDOM).predict(x[1::2].copy()).argmax(axis=1)
    peer = ExtraTreesClassifier(100, random_state=0).fit(x[::2], y[::2]).predict(x[1::2])
    assert np.mean(ours != y[1::2]) < np.mean(peer != y[1::2]) + 0.01


def test_categories_are_learned_and_noise_is_not():
    def error(examples):
        totals = np.zeros((examples.n_rows, 2))
        grow(examples, splitter="random").add_out_of_bag(examples.x, totals)
        return np.mean(totals.argmax(axis=1) != examples.y)

    examples = make_examples(2000, 0, n_levels=(5, 80), missing=0.02, noise=0.1)
    assert error(examples) < 0.15
    assert 0.45 < error(replace(examples, y=np.random.default_rng(0).permutation(examples.y))) < 0.55
