"""The rules, on the session's keyless server and on guards with other settings."""

import json

import pytest

from woodlot.server.access import AccessSettings
from woodlot.server.api.operations.guard import Guard
from woodlot.server.api.operations.sessions import COOKIE, Sessions

KEYED = Guard(AccessSettings(), {"secret": "admin"})


def verdict(guard, method="GET", path="/models", client="127.0.0.1", **headers):
    scope = {"method": method, "path": path, "client": (client, 1), "state": {}}
    raw = {name.replace("_", "-").encode(): value.encode() for name, value in headers.items()}
    refusal = guard.refusal(scope, {b"host": b"localhost:8000"} | raw)
    return json.loads(refusal.body)["code"] if refusal else "allowed"


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_names_are_served(client, host):
    assert client.get("/models", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["a.example", "localhost.a.example", "127.0.0.1.example", "a.example@localhost", "["])
@pytest.mark.parametrize("path", ["/models", "/health"])
def test_foreign_hosts_are_refused(client, host, path):
    reply = client.get(path, headers={"Host": host})
    assert (reply.status_code, reply.json()["code"]) == (403, "foreign_host")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://a.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_cannot_write(client, penguins, headers):
    for method, path in [("DELETE", f"/models/{penguins['id']}"), ("POST", f"/models/{penguins['id']}/predict")]:
        reply = client.request(method, path, headers=headers)
        assert (reply.status_code, reply.json()["code"]) == (403, "cross_site_request")
    assert client.get(f"/models/{penguins['id']}", headers=headers).status_code == 200


def test_the_servers_own_page_can_write(client, server):
    assert client.delete("/models/absent", headers={"Origin": server.url}).status_code == 404


def test_a_proxy_does_not_open_a_keyless_server():
    assert verdict(Guard(AccessSettings(), {}), client="192.0.2.1") == "loopback_only"


def test_an_open_server_takes_any_host_but_no_cross_site_write():
    guard = Guard(AccessSettings(allow_anonymous=True), {})
    assert verdict(guard, "POST", client="192.0.2.1", host="a.example") == "allowed"
    assert verdict(guard, "POST", origin="https://b.example") == "cross_site_request"


def test_allowed_hosts_bind_all_but_the_probes():
    guard = Guard(AccessSettings(allow_anonymous=True, allowed_hosts="A.example, b.example:8443"), {})
    assert verdict(guard, host="a.example:8000") == verdict(guard, host="b.example") == "allowed"
    assert verdict(guard, host="c.example") == "foreign_host"
    assert verdict(guard, path="/ready", host="192.0.2.1") == "allowed"


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer secre", "Bearer secrets", "Bearer sécret", "Basic secret"])
def test_only_the_whole_key_will_do(header):
    assert verdict(KEYED, authorization=header) == "unauthorized"
    assert verdict(KEYED, authorization="bearer  secret", host="a.example") == "allowed"


def test_a_session_must_be_current_and_signed_with_this_key():
    good = Sessions("secret").issue()
    assert verdict(KEYED, cookie=f"other=1; {COOKIE}={good}") == "allowed"
    for bad in [Sessions("secret").issue(-1), Sessions("another").issue(), f"9{good}", "", ".", "é.é"]:
        assert verdict(KEYED, cookie=f"{COOKIE}={bad}") == "unauthorized"


def test_a_session_writes_only_from_the_servers_own_page():
    cookie = f"{COOKIE}={Sessions('secret').issue()}"
    assert verdict(KEYED, "POST", cookie=cookie, sec_fetch_site="same-origin") == "allowed"
    assert verdict(KEYED, "POST", cookie=cookie, sec_fetch_site="same-site") == "cross_site_request"
