"""Columns, levels and labels, from training through to prediction."""

import numpy as np
import pandas as pd
import pytest

from tests.support.replies import assert_problem, ok, predict
from tests.support.server import PENGUINS, post_table

X = [0.5, 1.5, 2.5, 3.5, 10.5, 11.5, 12.5, 13.5]


def test_columns_match_by_name(client, penguins, penguin_rows):
    row = penguin_rows[200]
    shuffled = dict(reversed(row.items())) | {"extra": "ignored"}
    assert predict(client, penguins, [shuffled]) == predict(client, penguins, [row])
    misspelt = {name.replace("bill_depth", "bil_depth"): cell for name, cell in row.items()}
    for table in ([misspelt], [row, misspelt], pd.DataFrame([misspelt])):
        assert_problem(post_table(client, f"/models/{penguins['id']}/predict", table), 422, None, "bill_depth_mm")


def test_a_level_means_the_same_however_it_is_sent(client, train):
    model = train({"level": ["1", "2", "x"] * 10, "y": ["one", "two", "other"] * 10}, target="y")
    recoded = pd.DataFrame({"level": pd.Categorical(["2", "1"], categories=["x", "2", "1"])})
    for table in ({"level": ["2", "1"]}, {"level": [2, 1]}, recoded, b"level\n2\n1\n"):
        reply = predict(client, model, table)
        assert (reply["predictions"], reply["warnings"]) == (["two", "one"], [])
    assert predict(client, model, [{"level": 1}])["predictions"] == ["one"]


def test_an_unseen_level_goes_as_missing_with_a_warning(client, penguins, penguin_rows):
    unseen, missing = (predict(client, penguins, [penguin_rows[0] | {"island": cell}]) for cell in ("Atlantis", None))
    assert unseen["probabilities"] == missing["probabilities"]
    assert "island" in unseen["warnings"][0]


def test_every_one_of_300_levels_is_learnt(client, train):
    levels, labels = [f"level {number}" for number in range(300)], np.random.default_rng(0).choice(list("abc"), 300)
    model = train({"level": levels * 20, "y": labels.tolist() * 20}, target="y")
    assert predict(client, model, {"level": levels})["predictions"] == labels.tolist()


@pytest.mark.parametrize("classes", [[False, True], [1, 2], ["1", "2"]])
def test_labels_come_back_in_their_own_type(client, train, classes):
    model = train({"x": X, "y": [classes[0]] * 4 + [classes[1]] * 4}, target="y")
    reply = predict(client, model, {"x": [0, 20]})
    inferred = ok(
        client.post(
            f"/v2/models/{model['id']}/infer",
            json={"inputs": [{"name": "x", "datatype": "FP64", "shape": [2], "data": [0, 20]}]},
        )
    )
    for found in (model["classes"], reply["classes"], reply["predictions"], inferred["outputs"][0]["data"]):
        assert repr(found) == repr(classes)


def test_one_class_is_refused(client):
    assert_problem(post_table(client, "/models", {"x": X, "y": ["only"] * 8}, target="y"), 422, None, "only")


def test_a_class_of_one_row_always_has_a_share(client, train):
    model = train({"x": X, "y": list("aaaabbbc")}, target="y", n_estimators=3)
    shares = np.array(predict(client, model, {"x": X})["probabilities"])
    assert shares.shape == (8, 3)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_an_empty_column_is_ignored_and_not_needed(client, train):
    model = train({"x": X, "blank": [None] * 8, "y": list("aaaabbbb")}, target="y")
    assert [column["name"] for column in model["ignored"]] == ["blank"]
    assert predict(client, model, [{"x": 0}])["predictions"] == ["a"]


def test_columns_that_only_name_rows_are_ignored_unless_asked_for(train):
    frame = pd.read_csv(PENGUINS)
    frame = frame.assign(Id=range(1, 345), tag=[f"bird {row * 7919 % 1000}" for row in range(344)])
    model = train(frame.to_csv().encode(), target="species")
    assert len(model["ignored"]) == 3
    assert {"Id", "tag"} < {column["name"] for column in model["ignored"] if column["reason"]}
    chosen = train(frame, target="species", features=["Id", "tag"])
    assert [feature["name"] for feature in chosen["features"]] == ["Id", "tag"]


def test_rows_with_no_target_are_counted_and_keep_their_numbers(client, penguin_mass):
    assert penguin_mass["n_rows"] == 342
    assert any("2 " in warning and "body_mass_g" in warning for warning in penguin_mass["warnings"])
    assert ok(client.get(f"/models/{penguin_mass['id']}/oob/predictions?limit=4"))["rows"] == [0, 1, 2, 4]


def test_a_stray_word_in_a_number_target_is_named(client):
    lines = ["area,price", *(f"{row % 17},{1000 + row * 13}" for row in range(300)), "5,POA"]
    assert_problem(post_table(client, "/models", "\n".join(lines).encode(), target="price"), 422, None, "POA")
