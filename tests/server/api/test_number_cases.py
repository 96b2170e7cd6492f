"""Numbers that lose their differences in careless arithmetic."""

import math

import pytest

from tests.support.replies import assert_problem, ok, predict
from tests.support.server import post_table

ONE_FULL_TREE = {"n_estimators": 1, "bootstrap": False, "min_samples_split": 2}


@pytest.mark.parametrize("split_search", ["histogram", "exact"])
@pytest.mark.parametrize(
    ("low", "high"), [(2e-12, 5e-12), (1.0, math.nextafter(1, 2)), (1e308, 1.7e308), (-1.7e308, 1.7e308), (0.0, 5e-324)]
)
def test_distinct_values_are_separated_by_a_finite_cut(client, train, low, high, split_search):
    table = {"x": [low, high] * 10, "y": ["low", "high"] * 10}
    model = train(table, target="y", split_search=split_search, **ONE_FULL_TREE)
    assert predict(client, model, {"x": [low, high]})["predictions"] == ["low", "high"]
    assert low <= ok(client.get(f"/models/{model['id']}/trees/0"))["nodes"][0]["cut"] < high


@pytest.mark.parametrize(("low", "high"), [(1e-10, 3e-10), (1e12, 1e12 + 1)])
def test_close_targets_are_both_recovered(client, train, low, high):
    model = train({"x": [0.5, 1.5] * 20, "y": [low, high] * 20}, target="y", task="regression")
    found = predict(client, model, {"x": [0.5, 1.5]})["predictions"]
    assert found == pytest.approx([low, high], rel=0, abs=(high - low) / 100)


@pytest.mark.parametrize(("line", "column"), [("inf,1.5", "width"), ("1.5,-inf", "price")])
def test_infinity_is_refused_with_its_place(client, line, column):
    lines = ["width,price", *(f"{row}.5,{row}.25" for row in range(17)), line]
    assert_problem(post_table(client, "/models", "\n".join(lines).encode(), target="price"), 422, None, column, "17")


def test_a_constant_target_is_predicted_with_a_warning(client, train):
    model = train({"x": [row / 7 for row in range(30)], "y": [0.1] * 30}, target="y")
    assert predict(client, model, [{"x": 99}])["predictions"] == [pytest.approx(0.1, rel=1e-14)]
    assert model["oob"]["r2"] is None
    assert model["warnings"]
    for method in ("permutation", "impurity"):
        features = ok(client.get(f"/models/{model['id']}/importance?method={method}"))["features"]
        assert [feature["importance"] for feature in features] == [0]


def test_missing_values_learn_their_side(client, train):
    table = {"x": [1, 2, 8, 9, None, None], "y": [4, 4, 10, 10, 4, 4]}
    model = train(table, target="y", task="regression", **ONE_FULL_TREE)
    assert ok(client.get(f"/models/{model['id']}/trees/0"))["n_nodes"] == 3
    assert predict(client, model, {"x": [None, 1, 9]})["predictions"] == [4, 4, 10]


def test_a_tree_as_deep_as_the_table_is_long(client, train):
    table = {"x": list(range(3000)), "y": ["even", "odd"] * 1500}
    model = train(table, target="y", features=["x"], **ONE_FULL_TREE)
    assert predict(client, model, table)["predictions"] == table["y"]
    for form in ("json", "text", "svg"):
        assert client.get(f"/models/{model['id']}/trees/0?format={form}").status_code == 200
