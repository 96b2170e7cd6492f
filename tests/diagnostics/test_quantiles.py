import numpy as np
import pytest

from tests.support.examples import make_examples, make_trained
from tests.support.proximity import REGRESSIONS, case, leaf_shares, look_up, naive_proximities, new_rows
from woodlot.diagnostics.quantiles import oob_quantiles, predict_quantiles
from woodlot.errors import InvalidInputError
from woodlot.forest.workers import Workers

LEVELS = [0.95, 0.0, 0.05, 0.5, 1.0]


def naive_quantiles(y, weights):
    if np.isnan(weights).any():
        return [np.nan] * len(LEVELS)
    values = np.unique(y[weights > 0])
    shares = np.array([weights[y <= value].sum() for value in values])
    return [values[shares >= level - 1e-12][0] for level in LEVELS]


@pytest.mark.parametrize("name", REGRESSIONS)
def test_quantiles_invert_the_weighted_distribution(name):
    model, x = case(name), new_rows()
    expected = [naive_quantiles(model.dataset.examples.y, weights) for weights in leaf_shares(model, x).mean(axis=0)]
    np.testing.assert_array_equal(predict_quantiles(look_up(model), x, LEVELS), expected)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_oob_quantiles_use_the_gap_weights(name):
    model, rows = case(name), np.arange(149, 0, -4)
    expected = [naive_quantiles(model.dataset.examples.y, weights) for weights in naive_proximities(model, "gap")[rows]]
    np.testing.assert_array_equal(oob_quantiles(look_up(model), rows, LEVELS), expected)


def test_90_percent_intervals_cover_about_90_percent():
    examples = make_examples(4_000, 3, 0, noise=1.0)
    training, held_out = examples.take_rows(np.arange(2_000)), examples.take_rows(np.arange(2_000, 4_000))
    cache = look_up(make_trained(training, n_estimators=150))
    new = predict_quantiles(cache, held_out.x, [0.05, 0.95])
    out_of_bag = oob_quantiles(cache, np.arange(2_000), [0.05, 0.95])
    for y, bounds in ((held_out.y, new), (training.y, out_of_bag)):
        assert 0.86 < np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1])) < 0.95


def test_a_row_gets_the_same_answer_alone_and_on_any_threads():
    model, x = case("huge leaves"), new_rows(400)
    batch = predict_quantiles(look_up(model, Workers(3)), x, LEVELS)
    assert (batch == predict_quantiles(look_up(model), x, LEVELS)).all()
    assert (batch[-1:] == predict_quantiles(look_up(model), x[-1:], LEVELS)).all()


def test_a_costly_request_is_told_how_many_rows_fit():
    levels = np.linspace(0, 1, 1_000).tolist()
    with pytest.raises(InvalidInputError, match=r"1,000 quantiles for 500 rows.*at most \d+ rows"):
        predict_quantiles(look_up(case("huge leaves"), max_diagnostic_steps=10**9), new_rows(500), levels)
