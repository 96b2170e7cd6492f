from dataclasses import replace

import numpy as np
import pytest

from tests.support.examples import make_examples, make_trained
from tests.support.proximity import CASES, case, look_up, new_rows, same_leaf
from woodlot.diagnostics.proximity import imputation
from woodlot.diagnostics.proximity.imputation import impute, imputed_training_rows
from woodlot.errors import InvalidInputError


def naive_impute(model, x):
    examples, filled, counts = model.dataset.examples, x.copy(), same_leaf(model, x).sum(axis=0)
    for row, feature in np.argwhere(np.isnan(x)):
        is_observed = ~np.isnan(examples.x[:, feature])
        values, weights = examples.x[is_observed, feature], counts[row, is_observed]
        if examples.n_levels[feature]:
            filled[row, feature] = np.bincount(values.astype(int), weights if weights.any() else None).argmax()
        else:
            filled[row, feature] = np.average(values, weights=weights) if weights.any() else np.median(values)
    return filled


@pytest.mark.parametrize("name", CASES)
def test_gaps_take_proximity_weighted_values(name):
    model = case(name)
    x = model.dataset.examples.x
    np.testing.assert_allclose(imputed_training_rows(look_up(model)), naive_impute(model, x))
    new = np.vstack([x[:10], np.full(x.shape[1], np.nan)])
    new[:, 0] = np.nan
    np.testing.assert_allclose(impute(look_up(model), new), naive_impute(model, new))


def test_a_row_is_filled_the_same_alone_and_in_parts(monkeypatch):
    lookup, x = look_up(case("classes")), new_rows(100)
    whole = impute(lookup, x)
    assert (whole == np.vstack([impute(lookup, row[None]) for row in x])).all()
    monkeypatch.setattr(imputation, "_PAIRS_AT_ONCE", 300)
    monkeypatch.setattr(imputation, "_SUMS_AT_ONCE", 8)
    assert (whole == impute(lookup, x)).all()


def test_imputation_beats_the_median():
    examples = make_examples(800, 4, 3)
    complete = examples.x + examples.y[:, None]
    is_gap = np.random.default_rng(1).random(complete.shape) < 0.15
    x = np.where(is_gap, np.nan, complete)
    filled = imputed_training_rows(look_up(make_trained(replace(examples, x=x), n_estimators=100)))
    assert np.square(filled - complete)[is_gap].mean() < 0.8 * np.square(np.nanmedian(x, 0) - complete)[is_gap].mean()


def test_huge_values_stay_finite():
    examples = make_examples(missing=0.2)
    x = np.where(examples.x > 0, 1.7e308, 1e308) + 0 * examples.x
    filled = imputed_training_rows(look_up(make_trained(replace(examples, x=x))))
    assert ((filled >= 1e308) & (filled <= 1.7e308)).all()


def test_too_many_gaps_are_refused():
    with pytest.raises(InvalidInputError, match=r"4,000,000 gaps.*smaller parts"):
        impute(look_up(case("classes"), max_diagnostic_steps=10**9), np.full((1_000_000, 4), np.nan))
