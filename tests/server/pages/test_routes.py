import re

import pandas as pd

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
    assert client.get("/", params={"page": 0}).status_code == 422


def test_a_model_that_is_not_there(client):
    assert client.get("/models/absent/report").json()["code"] == "model_not_found"
    reply = client.get("/", params={"model": "absent"})
    assert (reply.status_code, "no such model" in reply.text) == (404, True)


def test_the_api_reference_loads_only_this_servers_files(client):
    links = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', client.get("/docs").text)
    assert links == ["assets/swagger-ui.css", "assets/swagger-ui-bundle.js"]
    assert all(client.get(f"/{link}").status_code == 200 for link in links)
    assert client.get("/assets/core.py").is_client_error
