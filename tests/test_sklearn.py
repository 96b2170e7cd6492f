"""The estimators against scikit-learn's checks, and beside its own forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from woodlot import sklearn as estimators
from woodlot.sklearn import RandomForestClassifier, RandomForestRegressor

CLASSES = make_classification(900, 6, n_informative=3, n_redundant=0, shuffle=False, random_state=0)
NUMBERS = make_friedman1(900, 7, random_state=0)
BOTH = [(RandomForestClassifier, *CLASSES), (RandomForestRegressor, *NUMBERS)]
both = pytest.mark.parametrize(("kind", "x", "y"), BOTH, ids=["classes", "numbers"])

REPEATED_ROWS = "A bootstrap draws a repeated row's copies apart, and a weighted row whole."
CANNOT_PASS = {f"check_sample_weight_equivalence_on_{form}_data": REPEATED_ROWS for form in ("dense", "sparse")}


def outputs(forest, x):
    return forest.predict_proba(x)[:, -1] if hasattr(forest, "classes_") else forest.predict(x)


@parametrize_with_checks(
    [RandomForestClassifier(10), RandomForestRegressor(10)], expected_failed_checks=lambda _: CANNOT_PASS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize(
    "arguments",
    [{}, {"min_samples_leaf": 0.03, "max_features": 0.5}, {"max_depth": 3}, {"max_leaf_nodes": 9, "max_samples": 200}],
)
def test_the_same_arguments_give_much_the_same_forest(kind, x, y, arguments):
    arguments = {"n_estimators": 60, "oob_score": True, "random_state": 0, **arguments}
    ours, theirs = (each(**arguments).fit(x[::2], y[::2]) for each in (kind, getattr(ensemble, kind.__name__)))
    assert ours.get_params() == theirs.get_params()
    reseeded = clone(theirs).set_params(random_state=1).fit(x[::2], y[::2])
    gaps = [np.std(outputs(forest, x[1::2]) - outputs(theirs, x[1::2])) for forest in (ours, reseeded)]
    assert gaps[0] < 1.5 * gaps[1]
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.04)
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_, abs=0.06)
    assert ours.apply(x).shape == theirs.apply(x).shape
    assert len(np.unique(ours.apply(x))) == pytest.approx(len(np.unique(theirs.apply(x))), rel=0.4)


@both
def test_a_warm_start_ends_where_one_fit_does(kind, x, y):
    whole = kind(40, oob_score=True, random_state=1, n_jobs=1).fit(x, y)
    warm = kind(5, warm_start=True, random_state=1).fit(x, y).set_params(n_estimators=40, oob_score=True).fit(x, y)
    assert np.array_equal(outputs(warm, x), outputs(whole, x))
    assert warm.oob_score_ == whole.oob_score_
    assert len(warm.set_params(n_estimators=45, oob_score=False).fit(x[::2], y[::2])) == 45


@both
def test_monotonic_constraints_hold(kind, x, y):
    forest = kind(20, monotonic_cst=[-1] + [0] * (x.shape[1] - 1), random_state=0).fit(x, y)
    moved = x + np.eye(x.shape[1])[0] * 0.3
    assert (outputs(forest, moved) <= outputs(forest, x) + 1e-12).all()


@both
def test_a_plain_matrix_skips_the_checks_and_gets_the_same_answer(kind, x, y, monkeypatch):
    forest = kind(5).fit(x, y)
    checked = outputs(forest, x.tolist())
    for bad in (np.full_like(x, np.inf), x[:0], x[:, 1:], x[0]):
        with pytest.raises(ValueError, match=r"infinity|0 sample|features|2D"):
            forest.predict(bad)
    monkeypatch.delattr(estimators, "validate_data")
    assert np.array_equal(outputs(forest, np.asfortranarray(x)), checked)


def test_gaps_are_learned_from():
    x, y = CLASSES[0][:, 3:].copy(), CLASSES[1]
    x[y == 1, 0] = np.nan
    assert RandomForestClassifier(30, oob_score=f1_score, random_state=0).fit(x, y).oob_score_ > 0.99


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "share"),
    [(None, None, 0.25), ("balanced", None, 0.5), ({"b": 9}, None, 0.75), ({"b": 3}, [0, 0, 1, 1], 0.75)],
)
def test_weights_set_a_leafs_shares(class_weight, sample_weight, share):
    forest = RandomForestClassifier(1, bootstrap=False, class_weight=class_weight)
    assert forest.fit(np.zeros((4, 1)), list("aaab"), sample_weight).predict_proba([[0]])[0, 1] == pytest.approx(share)


def test_rows_are_drawn_by_weight_as_in_scikit_learn():
    x, y = make_classification(2000, 6, weights=[0.95], flip_y=0.05, random_state=0)

    def mean_share(kind, class_weight):
        return outputs(kind(40, class_weight=class_weight, random_state=0).fit(x[::2], y[::2]), x[1::2]).mean()

    balanced = mean_share(RandomForestClassifier, "balanced")
    assert balanced == pytest.approx(mean_share(ensemble.RandomForestClassifier, "balanced"), rel=0.1)
    assert balanced > 1.25 * mean_share(RandomForestClassifier, None)


def test_a_row_that_outweighs_all_others_keeps_its_share():
    forest = RandomForestRegressor(50, random_state=0).fit(np.zeros((1001, 1)), [1] + [0] * 1000, [9000] + [1] * 1000)
    assert forest.predict([[0]]) == pytest.approx(0.9, abs=0.01)


def test_one_class_is_certain():
    assert RandomForestClassifier(2).fit([[0], [1]], ["a", "a"]).predict_proba([[2]]).tolist() == [[1.0]]


def test_in_a_pipeline_a_search_and_a_pickle():
    frame = pd.DataFrame({"level": np.arange(200) % 20})
    pipeline = make_pipeline(OneHotEncoder(), RandomForestClassifier(10, random_state=0))
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, None]}, cv=2).fit(frame, frame.level % 2)
    assert search.best_params_ == {"randomforestclassifier__max_depth": None}
    assert pickle.loads(pickle.dumps(search)).score(frame, frame.level % 2) == 1


@pytest.mark.parametrize("arguments", [{"ccp_alpha": 0.1}, {"criterion": "poisson"}, {"max_samples": 2.0}])
def test_what_is_lacking_is_named(arguments):
    with pytest.raises(ValueError, match=f"do not support.*{next(iter(arguments))}"):
        RandomForestRegressor(**arguments).fit(*NUMBERS)


def test_so_are_several_outputs_and_single_trees():
    with pytest.raises(ValueError, match="several outputs"):
        RandomForestRegressor().fit(NUMBERS[0], NUMBERS[0])
    with pytest.raises(AttributeError, match="not scikit-learn estimators"):
        _ = RandomForestRegressor(2).fit(*NUMBERS).estimators_
