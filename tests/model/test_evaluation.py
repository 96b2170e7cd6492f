import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, precision_recall_curve

from tests.support.frames import dear, fit, houses, without_table
from woodlot.errors import ConflictError, InvalidInputError

TABLE, NEW = houses(800), houses(3000, 1)


@pytest.fixture(scope="module")
def prices():
    return fit(TABLE, n_estimators=200)


@pytest.fixture(scope="module")
def classes():
    return fit(dear(TABLE))


def test_seen_rows_are_counted_and_scored_out_of_bag(prices):
    again = prices.evaluate(TABLE[::-1])
    assert (again.n_seen_rows, again.error) == (800, pytest.approx(prices.oob().error))
    mixed, new = prices.evaluate(pd.concat([TABLE, NEW[:800]])), prices.evaluate(NEW[:800])
    assert (mixed.n_seen_rows, mixed.error) == (800, pytest.approx((again.error + new.error) / 2))
    assert mixed.curve[-1].error == mixed.error
    assert "800 of 1,600 rows" in mixed.warnings[0]
    assert (new.n_seen_rows, new.warnings) == (0, [])


def test_seen_rows_that_are_never_out_of_bag_are_not_scored():
    model = fit(TABLE, bootstrap=False, n_estimators=5)
    assert model.evaluate(pd.concat([TABLE, NEW[:50]])).error == pytest.approx(model.evaluate(NEW[:50]).error)
    with pytest.raises(ConflictError, match="has not seen"):
        model.evaluate(TABLE)


def test_new_rows_that_repeat_old_ones_by_chance_are_scored_as_new():
    old, new = (dear(rows)[["town", "y"]].assign(size=rows["size"] // 2) for rows in (TABLE, NEW))
    model = fit(old)
    found = model.evaluate(new)
    assert (found.n_seen_rows > 1000, found.warnings) == (True, [])
    assert found.error == pytest.approx(np.mean(model.predict(new).predictions != new["y"]))
    assert model.evaluate(old).error == pytest.approx(model.oob().error)


def test_without_its_table_a_model_says_that_it_cannot_know(prices):
    found = without_table(prices).evaluate(TABLE)
    assert found.n_seen_rows is None
    assert "can't tell" in found.warnings[0]


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_what_they_promise_and_widen_with_the_noise(prices, coverage):
    low, high = np.transpose(prices.predict(NEW, interval=coverage).intervals)
    found, is_large = prices.evaluate(NEW, interval=coverage), NEW["size"] > 110
    assert found.coverage == pytest.approx(np.mean((low <= NEW["y"]) & (NEW["y"] <= high)))
    assert found.coverage == pytest.approx(coverage, abs=0.035)
    assert found.mean_width == pytest.approx(np.mean(high - low))
    assert (high - low)[is_large].mean() > 1.5 * (high - low)[~is_large].mean()


def test_intervals_travel_in_a_bundle(prices):
    assert without_table(prices).predict(NEW[:9], interval=0.8) == prices.predict(NEW[:9], interval=0.8)


def test_intervals_that_cannot_be_promised_are_refused(prices, classes):
    with pytest.raises(InvalidInputError, match="too few"):
        prices.predict(NEW, interval=0.9999)
    with pytest.raises(InvalidInputError, match="for regression"):
        classes.predict(NEW, interval=0.9)


def test_calibration_brier_and_thresholds_follow_the_probabilities(classes):
    oob, rows = classes.oob(), classes.oob_predictions()
    actual = np.equal(rows.actual, oob.calibration_class)
    shares = np.array(rows.probabilities)[:, rows.classes.index(oob.calibration_class)]
    assert oob.brier == pytest.approx(brier_score_loss(actual, shares))
    bins = pd.DataFrame({"predicted": shares, "observed": actual}).groupby((shares * 10).astype(int).clip(max=9))
    np.testing.assert_allclose(pd.DataFrame(oob.calibration), bins.mean().assign(n_rows=bins.size()))
    precision, recall, _ = precision_recall_curve(actual, shares)
    best = oob.by_class[rows.classes.index(oob.calibration_class)].best_f1
    assert 1 / best.precision + 1 / best.recall == pytest.approx((1 / precision + 1 / recall.clip(1e-9)).min())
    cheapest = classes.oob_thresholds(cost_false_negative=7).best
    costs = {at: np.mean(np.where(actual, 7 * (shares < at), shares >= at)) for at in shares}
    assert cheapest.cost == pytest.approx(costs[cheapest.threshold]) == min(costs.values())


def test_segments_are_the_figures_of_their_own_rows(classes):
    table = dear(NEW).assign(agent=np.where(NEW["age"] > 60, None, NEW["age"] // 30))
    table.loc[:9, "y"] = None
    segments = classes.evaluate(table, by="agent").segments
    assert [segment.value for segment in segments] == [0, 1, None]
    part = classes.evaluate(table[table["agent"] == 1])
    assert (segments[1].n_rows, segments[1].auc) == (part.n_rows, pytest.approx(part.auc))


@pytest.mark.parametrize(("by", "n_segments"), [("town", 3), ("size", 10), ("y", 10)])
def test_out_of_bag_segments_add_up(prices, by, n_segments):
    oob = prices.oob(by=by)
    assert len(oob.segments) == n_segments
    assert sum(segment.n_rows * segment.error for segment in oob.segments) == pytest.approx(800 * oob.error)


def test_few_trees_are_told_that_more_would_help():
    assert [fit(TABLE, n_estimators=count).oob().more_trees_help for count in (3, 300)] == [True, False]
