"""The out-of-bag estimate stays honest under every way of sampling."""

import numpy as np
import pandas as pd
import pytest

from tests.support.replies import assert_problem, ok
from tests.support.server import PENGUINS


@pytest.fixture(scope="module")
def coin_flips():
    rng, n_rows = np.random.default_rng(0), 1000
    return pd.DataFrame(
        {
            "level": [f"level {number}" for number in rng.integers(200, size=n_rows)],
            "gappy": np.where(rng.random(n_rows) < 0.3, np.nan, rng.random(n_rows)),
            "extra": rng.integers(1, 100, n_rows),
            "y": rng.choice(["heads", "tails"], n_rows),
        }
    )


def test_one_tree_predicts_only_the_rows_it_left_out(client, train):
    model = train(PENGUINS, target="species", n_estimators=1)
    predictions = ok(client.get(f"/models/{model['id']}/oob/predictions"))["predictions"]
    n_covered = ok(client.get(f"/models/{model['id']}/oob"))["n_covered"]
    assert n_covered == len(predictions) - predictions.count(None)
    assert 100 < n_covered < 155


def test_without_a_bootstrap_nothing_is_out_of_bag(client, train):
    model = train(PENGUINS, target="species", bootstrap=False)
    assert model["oob"] is None
    assert_problem(client.get(f"/models/{model['id']}/oob"), 409, None, "/evaluate")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sampling": "stratified"},
        {"sampling": "balanced"},
        {"class_weight": "balanced"},
        {"class_weight": {"heads": 20}},
        {"weight_column": "extra"},
        {"group_column": "extra"},
        {"max_samples": 0.3, "bootstrap": False},
        {"aggregation": "mean", "criterion": "gain_ratio"},
    ],
    ids=str,
)
def test_coin_flips_cannot_be_predicted(train, coin_flips, options):
    assert 0.4 < train(coin_flips, target="y", **options)["oob"]["error"] < 0.6


@pytest.mark.parametrize("options", [{"class_weight": {"fault": 1000, "ok": 1}}, {"sampling": "balanced"}], ids=str)
def test_every_row_of_a_favoured_class_gets_votes(client, train, options):
    table = {"x": np.random.default_rng(0).random(100), "y": ["ok"] * 95 + ["fault"] * 5}
    model = train(table, target="y", **options)
    assert None not in ok(client.get(f"/models/{model['id']}/oob/predictions?offset=95"))["predictions"]


def test_the_last_rows_neighbours_where_n_squared_passes_int32(client, train):
    x = np.random.default_rng(0).random(46_341)
    model = train(pd.DataFrame({"x": x, "y": x > 0.5}), target="y", n_estimators=5)
    page = ok(client.get(f"/models/{model['id']}/proximity/neighbors?offset=46340&k=3"))
    assert (page["rows"], page["next_offset"]) == ([46_340], None)
    assert [x[row] > 0.5 for row in page["neighbors"][0]] == [x[-1] > 0.5] * 3
