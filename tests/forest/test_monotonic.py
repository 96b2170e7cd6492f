import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.forest.growing import contents, grow
from tests.support.examples import make_examples
from woodlot.forest.examples import Examples

SEARCHES = [{}, {"split_search": "exact"}, {"splitter": "random"}]
TASKS = [
    (0, {}),
    (2, {}),
    (2, {"aggregation": "mean", "min_samples_leaf": 3}),
    (2, {"aggregation": "mean", "criterion": "gain_ratio", "max_leaf_nodes": 30}),
]


def steps_along(forest, x, feature):
    """(row, step): how the last output changes as a feature rises through its range."""
    grid = np.linspace(-4, 4, 80)
    swept = np.repeat(x, len(grid), axis=0)
    swept[:, feature] = np.tile(grid, len(x))
    return np.diff(forest.predict(swept)[:, -1].reshape(len(x), -1))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("n_classes", "options"), TASKS)
def test_outputs_never_move_against_a_constraint(search, n_classes, options):
    weights = np.random.default_rng(0).uniform(0.1, 3, 600)
    examples = make_examples(600, 4, n_classes, n_levels=(6,), missing=0.1, noise=2, weights=weights)
    x = examples.x[:100]
    assert steps_along(grow(examples, n_estimators=5, **options, **search), x, 0).min() < 0
    # The target rises with the first two features, so the second constraint goes against the data.
    forest = grow(examples, n_estimators=5, monotonic=(1, -1, 1, 0, 0), **options, **search)
    for feature, direction in enumerate((1, -1, 1)):
        assert (direction * steps_along(forest, x, feature)).min() >= 0
    assert steps_along(forest, x, 0).sum(axis=1).mean() > 0.3


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("monotonic", [(1, 1, -1, 0), (-1, 1, 0, 0), (-1, -1, 1, 1)])
def test_an_exact_split_equals_scikit_learns(n_classes, monotonic):
    examples = make_examples(300, 4, n_classes, noise=2, weights=np.random.default_rng(1).uniform(0.5, 2, 300))
    examples.x[:] = examples.x.astype(np.float32)
    same = {"max_depth": 1, "max_features": 4}
    ours = {"n_estimators": 1, "bootstrap": False, "split_search": "exact", "aggregation": "mean"}
    peer = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(monotonic_cst=monotonic, **same)
    peer.fit(examples.x, examples.y, examples.weights)
    expected = peer.predict_proba(examples.x) if n_classes else peer.predict(examples.x)[:, None]
    np.testing.assert_allclose(grow(examples, monotonic=monotonic, **same, **ours).predict(examples.x), expected)


def test_it_is_as_accurate_as_scikit_learn():
    x, y = make_friedman1(3000, noise=1, random_state=0)
    monotonic = (1, 0, 0, 1, 1, 0, 0, 0, 0, 0)
    ours = grow(Examples(x[:1000], y[:1000], 0, np.zeros(10, int)), monotonic=monotonic).predict(x[1000:])[:, 0]
    peer = RandomForestRegressor(30, max_features=3, min_samples_split=5, monotonic_cst=monotonic, random_state=0)
    assert np.mean((ours - y[1000:]) ** 2) < np.mean((peer.fit(x[:1000], y[:1000]).predict(x[1000:]) - y[1000:]) ** 2)


@pytest.mark.parametrize("direction", [-1, 1])
def test_missing_values_of_a_constrained_feature_may_have_any_output(direction):
    x = np.array([[1.0], [1], [np.nan], [np.nan]])
    forest = grow(Examples(x, np.array([0.0, 0, 1, 1]), 2, np.array([0])), bootstrap=False, monotonic=(direction,))
    assert forest.predict(x)[:, 1].tolist() == [0, 0, 1, 1]


def test_zeros_constrain_nothing():
    examples = make_examples(n_classes=3)
    assert contents(grow(examples, monotonic=(0,) * 5)) == contents(grow(examples))


@pytest.mark.parametrize(("n_classes", "monotonic"), [(3, (1, 0)), (2, (0, 1)), (2, (1,))])
def test_a_constraint_that_cannot_hold_is_refused(n_classes, monotonic):
    with pytest.raises(ValueError, match="monotonic constraint"):
        grow(make_examples(50, 1, n_classes, n_levels=(3,)), monotonic=monotonic)
