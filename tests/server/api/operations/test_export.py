import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from tests.support.examples import make_model
from tests.support.server import PENGUINS, post_table
from woodlot.errors import ConflictError


def exported(client, model, **options):
    reply = client.get(f"/models/{model['id']}/export", params={"format": "onnx", **options})
    assert reply.status_code == 200, reply.text
    return onnxruntime.InferenceSession(reply.content)


def feed(session, frame):
    return {
        column.name: frame[column.name].to_numpy(object if column.type == "tensor(string)" else float)
        for column in session.get_inputs()
    }


def test_a_data_frame_gets_the_services_answers(client, penguins, penguin_mass):
    frame = pd.read_csv(PENGUINS)
    frame.loc[::7, "island"] = "Atlantis"
    for model in (penguins, penguin_mass):
        ours = post_table(client, f"/models/{model['id']}/predict", frame).json()
        session = exported(client, model)
        predictions, *shares = session.run(None, feed(session, frame))
        if model["classes"]:
            assert (predictions.tolist(), shares[0].tolist()) == (ours["predictions"], ours["probabilities"])
        else:
            np.testing.assert_allclose(predictions, ours["predictions"], rtol=1e-12)


def test_levels_are_given_as_the_text_of_their_values(client, train):
    frame = pd.DataFrame({"flag": [True, False] * 30, "code": [1, 2, 30] * 20})
    frame["y"] = frame["flag"] * 100.5 + frame["code"]
    session = exported(client, train(frame, target="y", column_types={"code": "category"}, max_features="all"))
    for table in (frame, frame.astype({"code": float})):
        assert session.run(None, feed(session, table))[0].tolist() == pytest.approx(frame["y"].tolist(), abs=0.4)


def test_numbers_go_in_as_one_matrix_and_dates_as_seconds(client, train):
    model = train({"day": ["2024-01-01", "2024-01-02"] * 10, "y": [True, False] * 10}, target="y")
    x = np.array([[1704067200.0], [1704153600.0]])
    assert exported(client, model).run(["predictions"], {"features": x})[0].tolist() == [True, False]
    assert exported(client, model, inputs="columns").run(None, {"day": x[:, 0]})[0].tolist() == [True, False]


def test_other_formats_are_refused(client, penguins):
    reply = client.get(f"/models/{penguins['id']}/export?format=pmml")
    assert (reply.status_code, "onnx" in reply.json()["detail"]) == (422, True)


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ConflictError, match="pip install onnx"):
        make_model().export()
