import re

import pytest

from tests.support.replies import ok
from tests.support.server import PENGUINS


@pytest.fixture(scope="module")
def document(client):
    return ok(client.get("/openapi.json"))


@pytest.fixture(scope="module")
def operations(document):
    return [operation for methods in document["paths"].values() for operation in methods.values()]


def test_every_reference_resolves(client, document):
    names = re.findall(r'"\$ref":"#/components/schemas/([^"]+)"', client.get("/openapi.json").text)
    assert set(names) - document["components"]["schemas"].keys() == set()


def test_every_operation_is_named_described_and_typed(operations):
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    for operation in operations:
        assert operation.get("description"), operation["operationId"]
        assert "default" in operation["responses"]
        for reply in operation["responses"].values():
            for media_type, form in reply.get("content", {}).items():
                assert form.get("schema") or "json" not in media_type, operation["operationId"]


def test_a_table_route_documents_its_three_bodies_and_its_options(document):
    operation = document["paths"]["/models"]["post"]
    content = operation["requestBody"]["content"]
    assert content.keys() == {"application/json", "multipart/form-data", "application/octet-stream"}
    options = {parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"}
    assert {"target", "wait", "n_estimators", "delimiter"} < options
    schemas = document["components"]["schemas"]
    assert schemas["TrainJson"]["properties"].keys() == options | {"rows", "columns"}
    assert schemas["TrainForm"]["properties"].keys() == options | {"file"}


def test_every_example_works_as_it_stands(client, document, train):
    example = document["paths"]["/models"]["post"]["requestBody"]["content"]["application/json"]["example"]
    first = client.post("/models", json=example)
    assert first.status_code == 201, first.text
    for model in (first.json(), train(PENGUINS, target="species")):
        own = dict.fromkeys(("id", "version", "against", "model_id"), model["id"])  # what only the user can know
        for path, method, operation in _in_a_workable_order(document):
            given = {
                place: {
                    each["name"]: own.get(each["name"]) or each["example"]
                    for each in operation.get("parameters", ())
                    if each["in"] == place and (each["required"] or each["name"] == "against")
                }
                for place in ("path", "query")
            }
            content = operation.get("requestBody", {}).get("content", {"application/json": {"example": None}})
            if path == "/models/import":
                continue  # it takes only a file
            body = content["application/json"]["example"]
            body = body and {name: own.get(name, value) for name, value in body.items()}
            reply = client.request(method, path.format(**given["path"]), params=given["query"], json=body)
            assert reply.is_success, (method, path, reply.text)


def _in_a_workable_order(document):
    calls = [(path, *item) for path, methods in document["paths"].items() for item in methods.items()]
    return sorted(calls, key=lambda call: (call[1] == "delete", call[1] != "put", "alias" not in call[0]))


def test_a_form_starts_with_its_file_and_has_nothing_filled_in(document):
    assert next(iter(document["paths"]["/models"]["post"]["requestBody"]["content"])) == "multipart/form-data"
    (first, _), *options = document["components"]["schemas"]["TrainForm"]["properties"].items()
    assert (first, options[0][0]) == ("file", "target")
    assert all(option["examples"] == [""] and "default" not in option for _, option in options)
