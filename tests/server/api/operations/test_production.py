"""A server started as a container starts it: on every address, with no key given, and here with two workers."""

import json
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import PENGUINS, running_server, wait_until
from woodlot.server.access import KEY_FILE
from woodlot.server.api.operations.guard import PROBES

FRESH_CONNECTION = {"Connection": "close"}


@pytest.fixture(scope="module")
def server():
    with running_server(["--host", "0.0.0.0", "--workers", "2"]) as server:
        server.key = (server.data_dir / KEY_FILE).read_text().strip()
        server.client.headers["Authorization"] = f"Bearer {server.key}"
        wait_until(lambda: total(server, "woodlot_workers") == 2)
        yield server


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False, verify=False) as client:
        yield client


def samples(server):
    text = server.client.get("/metrics", headers=FRESH_CONNECTION).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(server, name, **labels):
    return sum(one.value for one in samples(server) if one.name == name and labels.items() <= one.labels.items())


def logged(server, request_id):
    def find():
        return [json.loads(line) for line in server.log().splitlines() if f'"{request_id}"' in line]

    return wait_until(find)


def test_the_log_says_where_the_key_is(server):
    assert str(server.data_dir / KEY_FILE) in server.log()


def test_every_route_but_the_probes_needs_the_key(server, stranger):
    routes = server.client.get("/openapi.json").json()["paths"]
    routes |= {path: ["get"] for path in ["/", "/docs", "/openapi.json", "/absent", "/health/", "/ready/x"]}
    for route, methods in routes.items():
        for method in methods:
            reply = stranger.request(method, re.sub(r"{\w+}", "1", route))
            assert (reply.status_code == 401) == (route not in PROBES), (method, route)
    assert stranger.get("/models").headers["www-authenticate"] == "Bearer"
    assert list(stranger.get("/v2").json()) == ["error"]


def test_a_browser_signs_in_and_out(server, stranger):
    form = stranger.get("/", headers={"Accept": "text/html"})
    assert (form.status_code, 'id="key"' in form.text) == (401, True)
    cookie = stranger.post("/session", headers={"Authorization": f"Bearer {server.key}"}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert server.key not in cookie
    assert stranger.get("/models").status_code == 200
    assert "set-cookie" not in stranger.post("/session").headers
    stranger.delete("/session")
    assert stranger.get("/models").status_code == 401


def test_counts_cover_all_workers_and_never_fall(server):
    seen = []
    for _ in range(20):
        server.client.get("/aliases", headers=FRESH_CONNECTION)
        seen.append(total(server, "woodlot_http_requests_total", route="/aliases", status="200"))
    assert seen == sorted(seen)
    wait_until(lambda: total(server, "woodlot_http_requests_total", route="/aliases", status="200") == 20)
    assert total(server, "woodlot_http_request_duration_seconds_bucket", route="/aliases", le="+Inf") == 20


def test_jobs_and_predictions_are_counted(server):
    model = server.train(PENGUINS, target="body_mass_g", features=["bill_depth_mm"])
    for _ in range(3):
        server.client.post(f"/models/{model['id']}/predict", json={"rows": [{"bill_depth_mm": 15}]})
    wait_until(lambda: total(server, "woodlot_http_requests_total", route="/models/{id}/predict", status="200") == 3)
    wait_until(lambda: total(server, "woodlot_jobs_finished_total") == 1)
    assert total(server, "woodlot_models_loaded") >= 1


def test_clients_cannot_invent_labels(server):
    for path in ["/invented", "/models/invented", "/models/invented/oob", "/assets/invented"]:
        server.client.get(path, headers=FRESH_CONNECTION)
    server.client.request("PURGE", "/models")
    wait_until(lambda: total(server, "woodlot_http_requests_total", method="other"))
    wait_until(lambda: total(server, "woodlot_http_requests_total", route="/models/{id}/oob", status="404"))
    assert not re.search("invented|PURGE", str(samples(server)))


def test_a_request_id_is_kept_or_made(server):
    assert server.client.get("/models", headers={"X-Request-ID": "trace-1"}).headers["x-request-id"] == "trace-1"
    (entry,) = logged(server, "trace-1")
    assert (entry["method"], entry["path"], entry["status"]) == ("GET", "/models", 200)
    made = [server.client.get("/models", headers={"X-Request-ID": bad}).headers["x-request-id"] for bad in ['"', ""]]
    assert len(set(made)) == 2
    assert all(logged(server, request_id) for request_id in made)


def test_the_log_is_json_without_keys_or_cells(server, stranger):
    stranger.get("/models", params={"key": server.key}, headers={"Authorization": "Bearer private-guess"})
    table = b"x,y\n" + b"1,2.5\n3,4.5\n" * 50 + b"private-cell,1\n"
    reply = server.client.post("/models?target=y&name=private-name", content=table)
    assert "private-cell" in reply.json()["detail"]
    logged(server, reply.headers["x-request-id"])
    assert "private-" not in server.log()
    assert server.key not in server.log()
    assert all(json.loads(line)["level"] for line in server.log().splitlines())
