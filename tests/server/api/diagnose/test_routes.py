from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from tests.support.replies import assert_problem, ok
from tests.support.server import PENGUINS, post_table


@pytest.fixture(scope="module")
def table():
    return pd.read_csv(PENGUINS)


@pytest.fixture(scope="module")
def two_classes(train, table):
    named = table.assign(tag=[f"bird {row}" for row in range(len(table))])
    return train(named, target="sex", id_column="tag")


def get(client, model, route, **options):
    return ok(client.get(f"/models/{model['id']}/{route}", params=options))


def post(client, model, route, rows, **options):
    return ok(post_table(client, f"/models/{model['id']}/{route}", rows, **options))


def test_oob_agrees_with_the_summary_and_with_the_predictions(client, penguins):
    oob, page = get(client, penguins, "oob"), get(client, penguins, "oob/predictions")
    assert oob | penguins["oob"] == oob
    assert oob["curve"][-1] == {"trees": 30, "error": oob["error"]}
    assert oob["confusion_matrix"] == pd.crosstab(page["actual"], page["predictions"]).to_numpy().tolist()
    assert [figures["label"] for figures in oob["by_class"]] == penguins["classes"]
    assert oob["strength"] == pytest.approx(np.mean(page["margins"]))
    assert [page["classes"][best] for best in np.argmax(page["probabilities"], axis=1)] == page["predictions"]


def test_regression_oob(client, penguin_mass):
    oob, page = get(client, penguin_mass, "oob"), get(client, penguin_mass, "oob/predictions", quantiles="0.05,0.95")
    assert oob["error"] == pytest.approx(np.mean(np.subtract(page["actual"], page["predictions"]) ** 2))
    assert oob["strength"] is oob["error_bound"] is None
    low, high = np.transpose(page["quantiles"])
    assert 0.75 < np.mean((low <= page["actual"]) & (page["actual"] <= high)) < 0.97


def test_pages_keep_row_numbers_and_ids(client, two_classes, table):
    first = get(client, two_classes, "oob/predictions", limit=200)
    second = get(client, two_classes, "oob/predictions", offset=first["next_offset"])
    assert first["rows"] + second["rows"] == table.dropna(subset="sex").index.tolist()
    assert second["ids"] == [f"bird {row}" for row in second["rows"]]
    assert second["next_offset"] is None
    assert get(client, two_classes, "oob/predictions", offset=9999)["rows"] == []


def test_a_mislabelled_row_is_the_worst(client, train, table):
    mislabelled = table.copy()
    mislabelled.loc[0, "species"] = "Gentoo"
    page = get(client, train(mislabelled, target="species"), "oob/predictions", sort="worst")
    assert page["rows"][0] == 0
    assert page["margins"] == sorted(page["margins"])


def test_rows_never_out_of_bag_are_null_and_come_last(client, train):
    model = train(PENGUINS, target="body_mass_g", n_estimators=1)
    page, n_covered = get(client, model, "oob/predictions", sort="worst", quantiles=0.5), model["oob"]["n_covered"]
    assert set(page["predictions"][n_covered:]) == set(page["quantiles"][n_covered:]) == {None}
    errors = np.abs(np.subtract(page["actual"][:n_covered], page["predictions"][:n_covered]))
    assert (np.diff(errors) <= 0).all()


def test_thresholds(client, two_classes, penguins):
    assert get(client, two_classes, "oob/thresholds")["auc"] == pytest.approx(two_classes["oob"]["auc"])
    curves = get(client, penguins, "oob/thresholds")
    assert curves["positive"] == "Chinstrap"
    assert curves["auc"] == pytest.approx(get(client, penguins, "oob")["by_class"][1]["auc"])


def test_evaluate_agrees_with_predict_at_a_threshold(client, two_classes, table):
    table = table.assign(body_mass_g=table["body_mass_g"] + 1)
    rows, options = table.dropna(subset="sex"), {"threshold": 0.9, "positive": "male"}
    predictions = post(client, two_classes, "predict", rows, **options)["predictions"]
    account = post(client, two_classes, "evaluate", table, **options)
    assert account["error"] == pytest.approx(np.mean(rows["sex"] != predictions))
    assert account["error"] > post(client, two_classes, "evaluate", table)["error"]
    assert account.keys() == {"n_seen_rows", *get(client, two_classes, "oob")}


def test_evaluate_on_one_row(client, penguins, penguin_mass, table):
    assert post(client, penguins, "evaluate", table[:1])["auc"] is None
    assert post(client, penguin_mass, "evaluate", table[:1])["r2"] is None


def test_importance(client, penguins):
    features = get(client, penguins, "importance")["features"]
    assert [feature["importance"] for feature in features] == sorted((f["importance"] for f in features), reverse=True)
    assert features[0]["importance"] > 3 * features[0]["std_error"] > 0
    assert len(features[0]["by_class"]) == 3
    assert get(client, penguins, "importance", max_trees=5)["n_trees"] == 5


def test_explanations_add_up_to_predictions(client, penguins, penguin_mass, table):
    for model, field in ((penguins, "probabilities"), (penguin_mass, "predictions")):
        reply = post(client, model, "explain", table[:9])
        assert reply["features"] == [feature["name"] for feature in model["features"]]
        totals = np.sum(reply["contributions"], axis=1) + reply["baseline"]
        np.testing.assert_allclose(totals, post(client, model, "predict", table[:9])[field], atol=1e-9)


def test_partial_dependence_agrees_with_predict(client, penguins, table):
    reply = get(client, penguins, "partial-dependence", feature="island")
    assert reply["values"] == ["Biscoe", "Dream", "Torgersen"]
    shares = post(client, penguins, "predict", table.assign(island="Dream"))["probabilities"]
    assert reply["predictions"][1] == pytest.approx(np.mean(shares, axis=0))


def test_times_come_back_as_times(client, train):
    model = train({"day": [f"2024-03-{day:02}" for day in range(1, 29)], "y": ["a"] * 14 + ["b"] * 14}, target="y")
    assert get(client, model, "trees/0")["nodes"][0]["cut"].startswith("2024-03-1")
    assert get(client, model, "partial-dependence", feature="day")["values"][0].startswith("2024-03-01")
    cuts = get(client, model, "importance", method="impurity")["features"][0]["cut_points"]
    assert cuts[0]["value"].startswith("2024-03-14T12")


def test_a_tree_in_each_format(client, penguins):
    listing, path = get(client, penguins, "trees/29"), f"/models/{penguins['id']}/trees/29"
    assert len(client.get(path, params={"format": "text"}).text.splitlines()) == listing["n_nodes"]
    drawing = ElementTree.fromstring(client.get(path, params={"format": "svg"}).text)
    assert listing["nodes"][0]["feature"] in "".join(drawing.itertext())


@pytest.mark.parametrize(
    ("route", "status", "code", "mention"),
    [
        ("trees/30", 404, "tree_not_found", "0 to 29"),
        ("trees/-1", 404, "tree_not_found", "0 to 29"),
        ("trees/0?format=svg&max_depth=7", 422, "invalid_option", "format=text"),
        ("partial-dependence", 422, "missing_option", "feature"),
        ("partial-dependence?feature=iland", 422, "unknown_feature", "island"),
        ("partial-dependence?feature=species", 422, "unknown_feature", "target"),
        ("oob/predictions?quantiles=0.5", 422, "invalid_option", "regression"),
        ("oob/thresholds?positive=Emperor", 422, "invalid_option", "Emperor"),
        ("importance?method=impurity&max_trees=3", 422, "invalid_option", "max_trees"),
    ],
)
def test_mistakes_are_named(client, penguins, route, status, code, mention):
    assert_problem(client.get(f"/models/{penguins['id']}/{route}"), status, code, mention)


def test_without_a_bootstrap_the_alternative_is_named(client, train):
    model = train(PENGUINS, target="species", bootstrap=False)
    assert model["oob"] is None
    for route in ("oob", "oob/predictions", "oob/thresholds", "importance"):
        alternative = "impurity" if route == "importance" else "/evaluate"
        assert_problem(client.get(f"/models/{model['id']}/{route}"), 409, "no_out_of_bag", alternative)
    assert get(client, model, "importance", method="impurity")["features"][0]["importance"] > 0


def test_a_search_winner_warns_that_its_error_is_biased(client, penguins):
    options = {"grid": {"max_features": [1, 2]}, "validation_folds": 0}
    winner = client.post(f"/models/{penguins['id']}/tune", json=options).json()
    assert any("biased low" in warning for warning in get(client, winner, "oob")["warnings"])


def test_costly_requests_are_refused_with_a_way_to_narrow_them(start_server, table):
    server = start_server(max_diagnostic_steps=500_000, max_reply_cells=4000)
    model = server.train(PENGUINS, target="body_mass_g")
    client, path = server.client, f"/models/{model['id']}"
    assert_problem(client.get(f"{path}/importance"), 422, "too_costly", "max_trees")
    assert_problem(client.get(f"{path}/partial-dependence?feature=island"), 422, "too_costly", "max_rows")
    assert_problem(post_table(client, f"{path}/explain", table), 422, "too_costly", "Send at most")
    assert_problem(post_table(client, f"{path}/explain", pd.concat([table] * 2)), 422, "reply_too_large", "fewer rows")
    assert_problem(post_table(client, f"{path}/evaluate", table), 422, "too_costly", "fewer")
    levels = ",".join(["0.5"] * 20)
    assert_problem(client.get(f"{path}/oob/predictions?quantiles={levels}"), 422, "reply_too_large", "limit")
    assert get(client, model, "importance", max_trees=2)["features"]
    assert get(client, model, "partial-dependence", feature="island", max_rows=20)["n_rows"] == 20
    assert len(post(client, model, "explain", table[:2])["contributions"]) == 2


@pytest.mark.parametrize(("target_scale", "weight_scale"), [(2.0**990, 2.0**-1000), (2.0**-990, 2.0**1000)])
def test_extreme_targets_and_weights_change_no_ratio(client, train, target_scale, weight_scale):
    x, noise, weights = np.random.default_rng(0).random((3, 80))

    def ratios(target_scale, weight_scale):
        rows = {"x": x, "noise": noise, "y": x * target_scale, "w": weights * weight_scale}
        model = train(rows, target="y", weight_column="w", max_features="all")
        return [
            get(client, model, "oob")["r2"],
            get(client, model, "oob")["correlation"],
            get(client, model, "importance")["features"][0]["relative_importance"],
            get(client, model, "partial-dependence", feature="x")["predictions"][-1] / target_scale,
            get(client, model, "trees/0")["nodes"][0]["prediction"] / target_scale,
            post(client, model, "explain", rows)["contributions"][0][0] / target_scale,
            post(client, model, "evaluate", rows)["r2"],
        ]

    assert ratios(target_scale, weight_scale) == pytest.approx(ratios(1, 1))


def test_compare_and_drift(client, train, penguins, table):
    poor = train(table, target="species", features="sex")
    assert post(client, penguins, "compare", table, against=poor["id"])["verdict"] == "better"
    assert_problem(post_table(client, f"/models/{penguins['id']}/compare", table, against="nobody"), 404)
    assert_problem(post_table(client, f"/models/{penguins['id']}/compare", table), 422, "missing_option", "against")
    found = post(client, penguins, "drift", table.assign(body_mass_g=table["body_mass_g"] + 900))
    assert (found["drifted"], found["features"][0]["name"]) == (True, "body_mass_g")


def test_groups_and_segments_in_a_query(client, penguins):
    features = get(client, penguins, "importance", groups='{"bill": ["bill_length_mm", "bill_depth_mm"]}')["features"]
    assert (features[0]["name"], features[0]["significant"]) == ("bill", True)
    assert [each["value"] for each in get(client, penguins, "oob", by="sex")["segments"]] == ["female", "male", None]
    route = f"/models/{penguins['id']}"
    assert_problem(client.get(f"{route}/oob?by=sexx"), 422, "unknown_feature", "'sex'")
    assert_problem(client.get(f"{route}/importance", params={"groups": '{"a": ["sex"], "b": ["sex"]}'}), 422)
