"""The Open Inference Protocol."""

import json
import struct

import numpy as np
import pytest

from tests.support.replies import ok, predict


def column_tensors(metadata, rows):
    return [
        {**tensor, "shape": [len(rows)], "data": [row[tensor["name"]] for row in rows]} for tensor in metadata["inputs"]
    ]


def outputs(reply):
    return {tensor["name"]: np.reshape(tensor["data"], tensor["shape"]).tolist() for tensor in ok(reply)["outputs"]}


@pytest.fixture(scope="module")
def path(penguins):
    return f"/v2/models/{penguins['id']}"


@pytest.fixture(scope="module")
def metadata(client, path):
    return ok(client.get(path))


def test_server_routes(client):
    assert ok(client.get("/v2")) == ok(client.get("/v2/"))
    assert ok(client.get("/v2")).keys() == {"name", "version", "extensions"}
    assert ok(client.get("/v2/health/live")) == {"live": True}
    assert ok(client.get("/v2/health/ready"))["ready"] is True


def test_model_metadata_lists_the_features_in_order(client, path, metadata, penguins):
    assert [tensor["name"] for tensor in metadata["inputs"]] == [feature["name"] for feature in penguins["features"]]
    assert [tensor["datatype"] for tensor in metadata["inputs"][:2]] == ["BYTES", "FP64"]
    described = [(tensor["name"], tensor["datatype"], tensor["shape"]) for tensor in metadata["outputs"]]
    assert described == [("predictions", "BYTES", [-1]), ("probabilities", "FP64", [-1, 3])]
    assert ok(client.get(f"{path}/versions/{metadata['versions'][0]}")) == metadata
    for prefix in (path, f"{path}/versions/{penguins['id']}"):
        assert ok(client.get(f"{prefix}/ready")) == {"name": penguins["id"], "ready": True}


@pytest.mark.parametrize("n_rows", [1, 5, 1000])
def test_columns_and_matrices_give_what_predict_does(client, path, metadata, penguins, penguin_rows, n_rows):
    rows = (penguin_rows * 3)[:n_rows]
    expected = predict(client, penguins, rows)
    columns = column_tensors(metadata, rows)
    nested = [[row[tensor["name"]] for tensor in columns] for row in rows]
    matrix = {"name": "input-0", "datatype": "BYTES", "shape": [n_rows, len(columns)]}
    for inputs in (
        columns[::-1],
        [tensor | {"shape": [n_rows, 1]} for tensor in columns],
        [matrix | {"data": nested}],
        [matrix | {"data": [cell for row in nested for cell in row]}],
    ):
        found = outputs(client.post(f"{path}/infer", json={"inputs": inputs}))
        assert found == {"predictions": expected["predictions"], "probabilities": expected["probabilities"]}


def test_the_reply_echoes_the_id_and_gives_the_outputs_asked_for(client, path, metadata, penguins, penguin_rows):
    inputs = column_tensors(metadata, [penguin_rows[0] | {"island": "Atlantis"}])
    request = {
        "id": "42",
        "inputs": inputs,
        "outputs": [{"name": "probabilities"}],
        "parameters": {"content_type": "pd"},
    }
    reply = ok(client.post(f"{path}/infer", json=request))
    assert (reply["id"], reply["model_name"], reply["model_version"]) == ("42", penguins["id"], penguins["id"])
    assert [tensor["name"] for tensor in reply["outputs"]] == ["probabilities"]
    assert "island" in reply["parameters"]["warnings"]
    assert ok(client.post(f"{path}/versions/{penguins['id']}/infer", json=request)) == reply


def test_regression_with_quantiles(client, penguin_mass, penguin_rows):
    path, rows = f"/v2/models/{penguin_mass['id']}", penguin_rows[:3]
    request = {"inputs": column_tensors(ok(client.get(path)), rows), "parameters": {"quantiles": "0.1,0.9"}}
    expected = predict(client, penguin_mass, rows, quantiles=[0.1, 0.9])
    found = outputs(client.post(f"{path}/infer", json=request))
    assert found == {"predictions": expected["predictions"], "quantiles": expected["quantiles"]}


def test_tensors_may_follow_the_json_as_bytes(client, path, metadata, penguins, penguin_rows):
    rows = penguin_rows[150:153]
    tensors, binary = column_tensors(metadata, rows), b""
    for tensor in tensors:
        cells = tensor.pop("data")
        if tensor["datatype"] == "BYTES":
            raw = b"".join(struct.pack("<I", len(cell)) + cell.encode() for cell in cells)
        else:
            raw = struct.pack("<3d", *cells)
        tensor["parameters"] = {"binary_data_size": len(raw)}
        binary += raw
    head = json.dumps({"inputs": tensors}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    found = outputs(client.post(f"{path}/infer", content=head + binary, headers=headers))
    assert found["probabilities"] == predict(client, penguins, rows)["probabilities"]
    assert client.post(f"{path}/infer", content=head + binary[:-1], headers=headers).status_code == 400


def test_errors_have_the_protocols_shape(client, path, metadata, penguin_rows):
    def refused(reply, status, word):
        assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json")
        assert list(reply.json()) == ["error"]
        assert word in reply.json()["error"]

    def infer(inputs, **rest):
        return client.post(f"{path}/infer", json={"inputs": inputs, **rest})

    first, *others = good = column_tensors(metadata, penguin_rows[:2])
    refused(client.get("/v2/models/absent"), 404, "absent")
    refused(client.get(f"{path}/versions/1"), 404, "version")
    refused(client.get("/v2/nothing"), 404, "route")
    refused(client.get(f"{path}/infer"), 405, "POST")
    refused(client.post(f"{path}/infer", content="{"), 400, "JSON")
    refused(infer([]), 400, "inputs")
    refused(infer(others), 400, "island")
    refused(infer([first, *good]), 400, "Two tensors")
    refused(infer([first | {"datatype": "TEXT"}, *others]), 400, "datatype")
    refused(infer([first | {"shape": [3]}, *others]), 400, "shape")
    refused(infer([first | {"shape": [1], "data": ["Dream"]}, *others]), 400, "As a column")
    refused(infer([first | {"data": [["Dream"], "Dream"]}, *others]), 400, "shape")
    refused(infer([first | {"data": ["Dream", {}]}, *others]), 400, "island")
    refused(infer([{"name": "x", "datatype": "FP64", "shape": [1, 2], "data": [1, 2]}]), 400, "[rows, 7]")
    refused(infer(good, outputs=[{"name": "scores"}]), 400, "probabilities")
    refused(infer(good, parameters={"treshold": 0.5}), 400, "`threshold`")
