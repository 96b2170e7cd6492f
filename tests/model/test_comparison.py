import numpy as np
import pandas as pd
import pytest

from tests.support.frames import dear, fit, houses, without_table
from woodlot.diagnostics.losses import row_scores
from woodlot.diagnostics.uncertainty import estimate
from woodlot.errors import InvalidInputError

TABLE, NEW = houses(), houses(600, 1)


@pytest.mark.parametrize("prepare", [dear, pd.DataFrame])
def test_the_better_model_wins_with_the_figures_of_evaluate(prepare):
    good, poor, table = fit(prepare(TABLE)), fit(prepare(TABLE), ignore=["size"]), prepare(NEW)
    found = good.compare(table, poor)
    assert [found.verdict, poor.compare(table, good).verdict, good.compare(table, good).verdict] == [
        "better",
        "worse",
        "unclear",
    ]
    own, other = good.evaluate(table), poor.evaluate(table)
    for metric in found.metrics:
        assert (metric.value, metric.against) == pytest.approx((own[metric.name], other[metric.name]))
        assert metric.low < metric.difference == pytest.approx(metric.value - metric.against)


def test_rows_that_a_model_has_seen_do_not_make_it_win():
    seen, other = fit(NEW), fit(houses(600, 2))
    found = seen.compare(NEW, other)
    assert (found.verdict, found.n_seen_rows, found.n_seen_rows_against) == ("unclear", 600, 0)
    assert "can't tell" in without_table(seen).compare(NEW, other).warnings[0]


def test_rows_that_a_search_has_seen_are_left_out():
    parent = fit(TABLE, n_estimators=20)
    assert parent.select_features(validation_folds=0).compare(pd.concat([TABLE, NEW]), parent).n_rows == 600


def test_a_class_that_one_model_lacks_counts_against_it():
    three = NEW.assign(y=pd.qcut(NEW["y"], 3, ["c", "a", "b"]).astype(str))
    knows, lacks = fit(three[:300]), fit(three[:300].query("y != 'a'"))
    found = lacks.compare(three[300:], knows)
    assert found.verdict == "worse"
    assert found.metrics[0].value == pytest.approx(np.mean(lacks.predict(three[300:]).predictions != three["y"][300:]))
    assert found.metrics[0].against == pytest.approx(knows.evaluate(three[300:]).error)


def test_models_of_different_things_are_refused():
    with pytest.raises(InvalidInputError, match="a classification of 'y'"):
        fit(TABLE).compare(NEW, fit(dear(TABLE)))


def test_the_aucs_standard_error_is_its_spread_over_samples():
    random, weights = np.random.default_rng(0), np.ones(200)
    found = []
    for _ in range(300):
        actual = (random.random(200) < 0.2) * 1.0
        shares = (actual + random.normal(size=200)).round(1)
        found.append(estimate(row_scores("auc", actual, np.column_stack([-shares, shares]), weights), weights))
    aucs, std_errors, _ = np.transpose(found)
    assert std_errors.mean() == pytest.approx(aucs.std(), rel=0.12)
