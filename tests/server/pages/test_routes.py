import html
import io
import re

import numpy as np
import pandas as pd
import pytest

from tests.server.store.test_format_1 import unpack
from tests.support.server import PENGUINS, post_table


def test_columns_are_listed_for_any_format(client):
    table = pd.read_csv(PENGUINS)
    for upload in (PENGUINS, table):
        columns = post_table(client, "/columns", upload).json()["columns"]
        assert [column["name"] for column in columns] == list(table)
        assert [column["type"] for column in columns[1:3]] == ["category", "number"]


def test_columns_of_a_broken_file_name_the_fault(client):
    reply = post_table(client, "/columns", b"a,a\n1,2\n")
    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")


def test_the_list_of_models_is_paged(client, penguins):
    n_pages = -(-client.get("/models").json()["total"] // 25)
    pages = [client.get("/", params={"page": number + 1}).text for number in range(n_pages)]
    assert sum(f"models/{penguins['id']}/report" in page for page in pages) == 1
    assert ["Older models" in page for page in pages] == [True] * (n_pages - 1) + [False]
    assert "Newer models" in client.get("/", params={"page": n_pages + 1}).text
    for odd in ("0", "-1", "x", "", "9" * 5000):
        reply = client.get("/", params={"page": odd})
        assert (reply.status_code, "Newer models" in reply.text) == (200, False)


def test_a_model_that_is_not_there(client):
    assert client.get("/models/absent/report").json()["code"] == "model_not_found"
    reply = client.get("/", params={"model": "absent"})
    assert (reply.status_code, "no such model" in reply.text) == (404, True)


def test_the_api_reference_loads_only_this_servers_files(client):
    links = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', client.get("/docs").text)
    assert links == ["assets/swagger-ui.css", "assets/swagger-ui-bundle.js"]
    assert all(client.get(f"/{link}").status_code == 200 for link in links)
    assert client.get("/assets/core.py").is_client_error


@pytest.fixture(scope="module")
def notations(train):
    steps = np.arange(60)
    table = {
        "size": steps * 40.5,
        "rate": [f"{step % 20 + 5}%" for step in steps],
        "start": [f"{step % 9 + 6}:30" for step in steps],
        "weight": [f"{step % 11} kg" for step in steps],
        "id": [2**62 + 1, 5] * 30,
    }
    return train(table, target="id", task="classification")


@pytest.mark.parametrize(
    ("field", "typed", "outcome"),
    [
        (0, "36,1", "size = 36.1<"),
        (0, "1.234", "size = 1.234<"),
        (0, "1,234.5", "size = 1234.5<"),
        (0, "1.234,5", "size = 1234.5<"),
        (0, " ", "size = unknown<"),
        (0, "1,234", "type 1.234 or 1234, rather than '1,234'"),
        (0, "12%", "type a number"),
        (0, "1:30", "type a number"),
        (0, "inf", "type a number"),
        (1, "10", "rate = 10%<"),
        (1, "7,5 %", "rate = 7.5%<"),
        (2, "7:45", "start = 7:45<"),
        (2, "745", "type a time"),
        (3, "4 kg", "weight = 4<"),
        (3, "4 lb", "type a number"),
    ],
)
def test_a_typed_value_is_read_as_it_was_meant_or_refused(client, notations, field, typed, outcome):
    values = [""] * 4
    values[field] = typed
    assert outcome in html.unescape(client.post(f"/pages/{notations['id']}/reasons", json={"values": values}).text)


def test_a_long_whole_number_is_answered_exactly(client, notations):
    page = client.post(f"/pages/{notations['id']}/answer", json={"values": ["", "5", "", ""]}).text
    assert f'class="answer">{2**62 + 1}<' in page


def test_a_file_comes_back_as_it_was_sent_with_its_predictions(client, penguin_mass):
    table = pd.read_csv(PENGUINS).head(5).assign(code="007", note="=1+1", prediction="mine")
    sent = table.to_csv(index=False).encode()
    reply = post_table(client, f"/pages/{penguin_mass['id']}/predictions.csv", sent)
    returned = pd.read_csv(io.BytesIO(reply.content), dtype={"code": str})
    predictions = post_table(client, f"/models/{penguin_mass['id']}/predict", sent).json()["predictions"]
    pd.testing.assert_frame_equal(returned, table.assign(note="'=1+1", new_prediction=predictions))


def test_models_of_format_1_have_their_pages(start_server, tmp_path):
    unpack(tmp_path)
    client = start_server(tmp_path, role="serve").client
    ready = client.get("/models?status=ready").json()["items"]
    assert len(ready) == 4
    for model in ready:
        assert f"models/{model['id']}/report" in client.get("/").text
        assert "Try a prediction" in client.get("/", params={"model": model["id"]}).text
        assert "Always guessing" in client.get(f"/models/{model['id']}/report").text
        row = {"values": [""] * len(model["features"])}
        assert "unknown" in client.post(f"/pages/{model['id']}/reasons", json=row).text
