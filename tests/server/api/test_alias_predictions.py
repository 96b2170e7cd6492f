"""Predictions through an alias: its stored threshold, and its counts in /metrics."""

import json

import numpy as np
import pytest

from tests.support.replies import metric, ok
from tests.support.server import post_table


@pytest.fixture(scope="module")
def models(train):
    rng = np.random.default_rng(0)
    x = rng.random(200)
    table = {"x": x, "kind": rng.choice(["a", "b"], 200), "fault": x + rng.normal(0, 0.2, 200) > 0.8}
    return [train(table, target="fault", random_state=seed)["id"] for seed in (0, 1)]


def by_every_path(client, name, rows, **options):
    """The predictions of the shortcut and the route, under /predict and /v2."""
    tensors = [
        {"name": key, "datatype": "BYTES", "shape": [len(rows)], "data": [row[key] for row in rows]} for key in rows[0]
    ]
    plain, tensor = (
        json.dumps(body).encode() for body in ({"rows": rows, **options}, {"inputs": tensors, "parameters": options})
    )
    return [
        *(ok(client.post(f"/models/{name}/predict", content=body))["predictions"] for body in (plain, iter([plain]))),
        *(
            ok(client.post(f"/v2/models/{name}/infer", content=body))["outputs"][0]["data"]
            for body in (tensor, iter([tensor]))
        ),
    ]


def test_an_alias_decides_by_its_stored_threshold(client, models):
    row = [{"x": 0.0, "kind": "a"}]
    ok(client.put("/aliases/wary", json={"model_id": models[0], "threshold": 0, "positive": True}))
    assert by_every_path(client, "wary", row) == by_every_path(client, "wary", row, positive=True) == [[True]] * 4
    for name, options in [(models[0], {}), ("wary", {"threshold": 0.9}), ("wary", {"positive": False})]:
        assert by_every_path(client, name, row, **options) == [[False]] * 4
    client.delete("/aliases/wary")


def test_inputs_are_counted_while_an_alias_names_the_model(client, models):
    rows = [{"x": None, "kind": "a"}, {"x": 7, "kind": "new"}, {"x": -7, "kind": "b"}]
    ok(client.put("/aliases/watched", json={"model_id": models[0]}))
    by_every_path(client, "watched", rows)
    ok(post_table(client, f"/models/{models[1]}/predict", rows))
    expected = {"predictions": 3, "input_values": 6, "missing_values": 1, "unseen_values": 1, "out_of_range_values": 2}
    for name, count in expected.items():
        assert metric(client, f"woodlot_{name}_total", alias="watched", model_id=models[0]) == 4 * count
    assert models[1] not in client.get("/metrics").text

    ok(client.put("/aliases/watched", json={"model_id": models[1]}))
    assert models[0] not in client.get("/metrics").text
    client.delete("/aliases/watched")
