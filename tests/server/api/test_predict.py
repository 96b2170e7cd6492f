import io
import json
import math
import random

import numpy as np
import pandas as pd
import pytest

from tests.support.replies import assert_problem, ok, predict
from tests.support.server import PENGUINS, post_table, wait_until

PARQUET = "application/vnd.apache.parquet"


@pytest.fixture(scope="module")
def faults():
    rng = np.random.default_rng(0)
    x = rng.random(200)
    return {"serial": [f"s{i}" for i in range(200)], "x": x, "fault": x + rng.normal(0, 0.2, 200) > 0.8}


@pytest.fixture(scope="module")
def fault_model(train, faults):
    return train(faults, target="fault", id_column="serial")


def took_shortcut(server, reply):
    mark = f'"{reply.headers["x-request-id"]}"'
    (line,) = wait_until(lambda: [line for line in server.log().splitlines() if mark in line])
    return json.loads(line)["shortcut"]


def as_file(client, model, table, accept, **options):
    reply = post_table(client, f"/models/{model['id']}/predict", table, {"Accept": accept}, **options)
    assert reply.headers["content-type"].startswith(accept), reply.text
    assert reply.headers["woodlot-model-id"] == model["id"]
    content = io.BytesIO(reply.content)
    return pd.read_parquet(content) if accept == PARQUET else pd.read_csv(content, engine="pyarrow")


def test_classes_come_with_their_vote_shares(client, penguins, penguin_rows):
    reply = predict(client, penguins, PENGUINS)
    assert list(reply) == ["model_id", "predictions", "classes", "probabilities", "warnings"]
    assert (reply["model_id"], reply["classes"], reply["warnings"]) == (penguins["id"], penguins["classes"], [])
    shares = np.array(reply["probabilities"])
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_allclose(shares * 30, np.round(shares * 30))
    assert reply["predictions"] == [reply["classes"][best] for best in shares.argmax(axis=1)]
    assert np.mean([row["species"] for row in penguin_rows] == np.array(reply["predictions"])) > 0.98


@pytest.mark.parametrize("model_name", ["penguins", "penguin_mass"])
def test_a_row_gets_the_same_answer_alone_or_in_a_batch(request, client, penguin_rows, model_name):
    model = request.getfixturevalue(model_name)
    batch = predict(client, model, PENGUINS)
    assert predict(client, model, penguin_rows) == batch
    for position in (0, 3, 200, 343):
        alone = predict(client, model, [penguin_rows[position]])
        for field in {"predictions", "probabilities"} & batch.keys():
            assert alone[field] == [batch[field][position]]


def test_the_shortcut_and_the_route_give_the_same_bytes(server, client, fault_model):
    path = f"/models/{fault_model['id']}/predict"
    body = json.dumps({"rows": [{"serial": "new", "x": 0.7}, {"serial": None, "x": None}]}).encode()
    for query in ("", "?threshold=0.1", "?threshold=0.1&positive=false"):
        # Only a body of known length can take the shortcut.
        quick, full = (client.post(path + query, content=content) for content in (body, iter([body])))
        assert (quick.status_code, quick.content) == (200, full.content)
        assert quick.headers.keys() == full.headers.keys()
        again = client.post(path + query, content=body)  # by now the rarer class is known
        assert (took_shortcut(server, again), took_shortcut(server, full)) == (True, False)


def test_a_small_explanation_takes_the_shortcut_once_its_model_is_prepared(server, client, train, faults):
    path = f"/models/{train(faults, target='fault', id_column='serial')['id']}/explain"
    one, many = (json.dumps({"rows": [{"serial": "new", "x": 0.7}] * n_rows}).encode() for n_rows in (1, 900))
    replies = [client.post(path, content=body) for body in (one, one, many)]
    assert [took_shortcut(server, reply) for reply in replies] == [False, True, False]
    assert (replies[1].status_code, replies[1].content) == (200, replies[0].content)
    assert_problem(client.post(path + "?threshold=1", content=one), 422, "unknown_option")


def test_inference_requests_take_the_shortcut_too(server, client, fault_model):
    path = f"/v2/models/{fault_model['id']}/infer"
    body = json.dumps({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1], "data": [0.7]}]}).encode()
    full, quick = (client.post(path, content=content) for content in (iter([body]), body))
    assert ok(quick) == ok(full)
    assert (took_shortcut(server, quick), took_shortcut(server, full)) == (True, False)


def test_threshold_is_for_the_rarer_class_unless_told(client, fault_model, faults):
    shares = np.array(predict(client, fault_model, faults)["probabilities"])
    low = predict(client, fault_model, faults, threshold=0.1)
    assert low["predictions"] == (shares[:, 1] >= 0.1).tolist()
    for table in (faults, pd.DataFrame(faults)):
        other = predict(client, fault_model, table, threshold=0.1, positive=False)
        assert other["predictions"] == (shares[:, 0] < 0.1).tolist()


def test_options_that_do_not_suit_the_model_are_refused(client, penguins, penguin_mass, penguin_rows, fault_model):
    def refused(model, word, **options):
        reply = post_table(client, f"/models/{model['id']}/predict", [penguin_rows[0] | {"x": 1}], **options)
        assert_problem(reply, 422, None, word)

    refused(penguins, "has 3", threshold=0.5)
    refused(penguin_mass, "regression", threshold=0.5)
    refused(penguins, "regression", quantiles=[0.5])
    refused(penguin_mass, "`quantiles`", quantiles=[5, 95])
    refused(fault_model, "`threshold`", threshold=2)
    refused(fault_model, "maybe", threshold=0.5, positive="maybe")
    refused(fault_model, "`threshold`", treshold=0.5)


def test_quantiles_come_a_row_each_in_the_order_asked(client, penguin_mass, penguin_rows):
    reply = ok(client.post(f"/models/{penguin_mass['id']}/predict?quantiles=0.95,0.05", json={"rows": penguin_rows}))
    high, low = np.array(reply["quantiles"]).T
    assert np.mean((low <= reply["predictions"]) & (reply["predictions"] <= high)) > 0.95
    alone = predict(client, penguin_mass, penguin_rows[:1], quantiles=[0.95, 0.05])
    assert alone["quantiles"] == reply["quantiles"][:1]


def test_ids_come_back_when_the_table_has_them(client, fault_model):
    assert predict(client, fault_model, {"x": [0.1, 0.9], "serial": ["a", "b"]})["ids"] == ["a", "b"]
    assert "ids" not in predict(client, fault_model, {"x": [0.1, 0.9]})


@pytest.mark.parametrize("accept", ["text/csv", PARQUET])
def test_predictions_as_a_file(client, fault_model, faults, penguin_mass, penguin_rows, accept):
    expected = predict(client, fault_model, faults)
    file = as_file(client, fault_model, faults, accept)
    assert list(file) == ["serial", "prediction", "probability_false", "probability_true"]
    assert (file["serial"].tolist(), file["prediction"].tolist()) == (expected["ids"], expected["predictions"])
    assert file.iloc[:, 2:].to_numpy().tolist() == expected["probabilities"]

    expected = predict(client, penguin_mass, penguin_rows[:1], quantiles=[0.1])
    file = as_file(client, penguin_mass, penguin_rows[:1], accept, quantiles=[0.1])
    assert file.to_dict("list") == {"prediction": expected["predictions"], "quantile_0.1": expected["quantiles"][0]}


def test_a_file_carries_its_warnings_in_a_header(client, penguins, penguin_rows):
    rows = [penguin_rows[0] | {"island": "Île\n"}]
    reply = post_table(client, f"/models/{penguins['id']}/predict", rows, {"Accept": "text/csv"})
    assert json.loads(reply.headers["woodlot-warnings"]) == predict(client, penguins, rows)["warnings"] != []


def test_a_label_like_a_formula_stays_text_in_csv(client, train):
    model = train({"x": [0, 1, 2, 7, 8, 9], "y": ["=1+1"] * 3 + ["b"] * 3}, target="y")
    assert predict(client, model, [{"x": 0}])["predictions"] == ["=1+1"]
    assert not as_file(client, model, [{"x": 0}], "text/csv")["prediction"][0].startswith("=")


def test_odd_cells_get_an_answer_or_a_refusal_and_the_same_one_by_either_path(client, penguins, penguin_rows):
    path, rng = f"/models/{penguins['id']}/predict", random.Random(0)
    odd = [None, "", " 1 ", "1,5", "\0", "\ud800", "Dream ", True, 10**400, 2**64, 1e308, math.nan, math.inf, [], {}]
    for _ in range(60):
        rows = [
            penguin_rows[0] | {rng.choice(list(penguin_rows[0])): rng.choice(odd)} for _ in range(rng.randint(1, 2))
        ]
        body = json.dumps({"rows": rows}).encode()
        quick, full = (client.post(path, content=content) for content in (body, iter([body])))
        assert quick.status_code in (200, 422), body
        assert quick.content == full.content
        tensors = [
            {"name": name, "datatype": "BYTES", "shape": [len(rows)], "data": [row[name] for row in rows]}
            for name in rows[0]
        ]
        inferred = client.post(f"/v2/models/{penguins['id']}/infer", content=json.dumps({"inputs": tensors}))
        assert inferred.status_code in (200, 400), body


def test_options_after_large_json_rows_are_never_dropped(client, fault_model):
    body = {"rows": [{"x": 0.5, "filler": "-" * 200}] * 6000, "threshold": 0.1, "extra": [{"x": 0.5}]}
    assert_problem(client.post(f"/models/{fault_model['id']}/predict", json=body), 422, "unknown_option", "extra")
