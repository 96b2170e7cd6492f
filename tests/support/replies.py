"""Checks on replies."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import post_table


def assert_problem(reply, status, code=None, *words):
    """The reply is a well-formed problem whose detail has all the words."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem.keys() == {"type", "title", "status", "code", "detail"}
    assert problem["status"] == status
    assert code in (None, problem["code"]), problem
    assert [word for word in words if word not in problem["detail"]] == [], problem["detail"]


def ok(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def predict(client, model, table, **options):
    return ok(post_table(client, f"/models/{model['id']}/predict", table, **options))


def metric(client, name, **labels):
    """The sum of the series that have this name and these labels."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
