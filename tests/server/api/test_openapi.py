import re

import pytest

from tests.support.replies import ok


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
    options = {parameter["name"] for parameter in operation["parameters"]}
    assert {"target", "wait", "n_estimators", "delimiter"} < options
    schemas = document["components"]["schemas"]
    assert schemas["TrainJson"]["properties"].keys() == options | {"rows", "columns"}
    assert schemas["TrainForm"]["properties"].keys() == options | {"file"}
