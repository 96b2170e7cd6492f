"""A server with a key for each role, behind nginx under a path prefix."""

import re
import shutil
import subprocess

import httpx
import pytest
from pydantic import ValidationError

from tests.support.replies import assert_problem, ok
from tests.support.server import PENGUINS, free_port, post_table, running_server, wait_until
from woodlot.server.access import ROLES, AccessSettings
from woodlot.server.api.operations.guard import PROBES, Caller
from woodlot.server.api.operations.roles import least_role
from woodlot.server.api.operations.sessions import Sessions

ADMINS_ONLY = {
    "DELETE /models/{id}",
    "POST /models/import",
    "GET /models/{id}/export",
    "PUT /aliases/{alias}",
    "DELETE /aliases/{alias}",
}
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  proxy_set_header Host $http_host;
  server { listen 127.0.0.1:%(stripping)d; location /ml/woodlot/ { proxy_pass %(url)s/; } }
  server { listen 127.0.0.1:%(passing)d; location /ml/woodlot/ { proxy_pass %(url)s; } }
}
"""


def key(role):
    return {"Authorization": f"Bearer {role}-secret"}


@pytest.fixture(scope="module")
def server():
    keys = "predict:predict-secret, train:train-secret,train:other:key"
    with running_server(api_key="admin-secret", api_keys=keys, root_path="ml/woodlot/") as server:
        server.model = server.train(PENGUINS, target="species", features=["bill_depth_mm"])["id"]
        yield server


@pytest.fixture(scope="module")
def proxies(server, tmp_path_factory):
    if not (nginx := shutil.which("nginx")):
        pytest.skip("needs nginx")
    folder, ports = tmp_path_factory.mktemp("nginx"), {"stripping": free_port(), "passing": free_port()}
    (folder / "nginx.conf").write_text(NGINX % (ports | {"url": server.url}))
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        wait_until((folder / "nginx.pid").exists)
        yield {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
        process.terminate()


def test_each_route_admits_the_roles_that_it_should(server):
    for route, methods in ok(server.client.get("/openapi.json"))["paths"].items():
        for method in methods if route not in PROBES else ():
            predicts = re.search("^/v2|/predict$|/explain$|^/session$", route)
            least = "admin" if f"{method.upper()} {route}" in ADMINS_ONLY else "predict" if predicts else "train"
            for role in ROLES:
                reply = server.client.request(method, re.sub(r"{\w+}", "1", route), headers=key(role))
                assert (reply.status_code == 403) == (ROLES.index(role) < ROLES.index(least)), (role, method, route)


def test_a_route_that_is_not_listed_needs_an_admin():
    for method, path in [("GET", "/models/1/new"), ("POST", "/new"), ("PUT", "/v2/new"), ("GET", "/models/1/export/")]:
        assert least_role({"method": method, "path": path}) == "admin"


def test_a_key_that_predicts_sees_no_page_and_no_report(server):
    path = f"/models/{server.model}"
    assert ok(post_table(server.client, f"{path}/predict", [{"bill_depth_mm": 15}], key("predict")))["predictions"]
    for hidden in ("/", f"{path}/report", f"/ml/woodlot{path}/imputed"):
        assert_problem(server.client.get(hidden, headers=key("predict")), 403, "role_too_low", "`train`")


def test_a_session_has_its_keys_role(server):
    cookie = server.client.post("/session", headers=key("train")).headers["set-cookie"].partition(";")[0]
    with httpx.Client(base_url=server.url, headers={"Cookie": cookie}, trust_env=False, verify=False) as browser:
        assert browser.get("/models").status_code == 200
        assert_problem(browser.delete(f"/models/{server.model}"), 403, "role_too_low", "`admin`")


def test_a_caller_is_named_without_its_key():
    first, second = (str(Caller("train", Sessions(secret))) for secret in ("first", "second"))
    assert re.fullmatch("train:[0-9a-f]{8}", first)
    assert first != second


@pytest.mark.parametrize(
    "keys", ["secret", "root:secret", "train:", "train:a secret", "train:secret,admin:secret", ","]
)
def test_a_bad_list_of_keys_is_refused_without_being_shown(keys):
    with pytest.raises(ValidationError) as refusal:
        AccessSettings(api_keys=keys)
    assert "secret" not in refusal.value.errors()[0]["msg"]


@pytest.mark.parametrize("proxy", ["stripping", "passing"])
def test_a_browser_works_through_a_proxy(server, proxies, proxy):
    with httpx.Client(base_url=proxies[proxy], trust_env=False, verify=False, timeout=60) as browser:
        form = browser.get("/ml/woodlot/models/1/report", headers={"Accept": "text/html"})
        (session,) = re.findall(r'"([^"]*/session)"', form.text)
        assert browser.post(session, headers=key("train")).status_code == 204
        trained = post_table(browser, "/ml/woodlot/models", PENGUINS, target="species", n_estimators=3)
        assert ok(browser.get(trained.headers["location"]))["id"] == trained.json()["id"]
        assert ok(browser.get("/ml/woodlot/openapi.json"))["servers"] == [{"url": "/ml/woodlot"}]
        assert ok(browser.get("/ml/woodlot/models/", follow_redirects=True))["items"]
        assert list(browser.get("/ml/woodlot/v2/models/absent").json()) == ["error"]
        assert browser.patch("/ml/woodlot/models", headers=key("admin")).headers["allow"] == "GET, HEAD, POST"
        assert ok(post_table(browser, f"/ml/woodlot/models/{server.model}/predict", [{"bill_depth_mm": 15}]))
        browser.delete(session)
        assert browser.get("/ml/woodlot/models").status_code == 401
