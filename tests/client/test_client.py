"""Models and aliases on a real server, and passing trouble from a proxy that the test owns."""

import pickle
import subprocess
import sys
import threading
import types
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import woodlot
from tests.support.server import PENGUINS
from woodlot import errors
from woodlot.progress import ProgressBar
from woodlot.results import Result

QUICK = {"target": "species", "n_estimators": 5, "max_depth": 9}


@pytest.fixture
def flaky(server):
    """Each request meets the next of `troubles`: a status, or "lost" for an answer that never arrives."""

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            proxy.keys.append(self.headers.get("idempotency-key"))
            trouble = proxy.troubles.pop(0) if proxy.troubles else None
            status, headers, content = trouble, {"Retry-After": "0", "X-Request-ID": "1"}, b""
            if not isinstance(trouble, int):
                reply = server.client.request(self.command, self.path, content=body, headers=dict(self.headers))
                status, headers, content = reply.status_code, reply.headers, reply.content
            if trouble != "lost":
                self.send_response_only(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.url, proxy.keys, proxy.troubles = f"127.0.0.1:{proxy.server_port}", [], []
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield proxy
        proxy.shutdown()


def test_passing_trouble_is_sat_out_and_makes_one_model(flaky, remote):
    flaky.troubles += [429, 503, "lost"]
    with woodlot.Client(flaky.url) as client:
        model = client.train(PENGUINS, name="through trouble", **QUICK)
    assert (model.status, model.n_rows) == ("ready", 344)
    assert flaky.keys[:4] == [flaky.keys[0]] * 4
    assert [each.id for each in remote.models(name="through trouble")] == [model.id]


def test_patience_ends(flaky):
    flaky.troubles += [429] * 9
    with woodlot.Client(flaky.url, patience=0.2) as client, pytest.raises(errors.BusyError):
        client.health()
    assert len(flaky.keys) <= 2


def test_a_job_is_submitted_awaited_and_deleted(remote):
    model = remote.submit(PENGUINS, wait=0, **QUICK)
    assert (model.wait().status, model.name) == ("ready", "penguins.csv")
    assert model.features[0].name == model.features[0]["name"] == "island"
    model.delete()
    with pytest.raises(errors.NotFoundError):
        remote.model(model.id)


def test_options_too_long_for_an_address_are_sent(remote, birds):
    wide = birds.assign(**{f"{'long ' * 400}{n}": birds.year for n in range(40)})
    model = remote.train(wide, ignore=wide.columns[-40:], **QUICK)
    assert len(model.features) == 7


def test_an_alias_moves_only_from_where_it_was_seen(remote, penguins, penguin_mass, birds):
    first = remote.set_alias("guarded", penguins["id"])
    live = remote.model("guarded")
    remote.set_alias("guarded", penguin_mass["id"], if_match=first.etag)
    with pytest.raises(errors.PreconditionFailedError):
        remote.set_alias("guarded", live, if_match=first.etag)
    assert live.predict(birds).model_id == penguin_mass["id"]
    assert [change.model_id for change in remote.alias("guarded").history] == [penguin_mass["id"], live.id]
    assert "guarded" in [each.alias for each in remote.aliases()]
    remote.delete_alias("guarded")


def test_a_key_that_only_predicts_can_name_a_model(start_server, birds):
    url = start_server(api_keys="predict:may-predict,admin:may-do-all").url
    with woodlot.Client(url, "may-do-all") as admin, woodlot.Client(url, "may-predict") as client:
        model = client.model(admin.train(PENGUINS, **QUICK).id)
        assert len(model.predict(birds).predictions) == len(birds)
        assert "may-predict" not in f"{client!r} {model!r}"
        with pytest.raises(errors.DeniedError):
            model.delete()
    with woodlot.Client(url, "wrong") as stranger, pytest.raises(errors.DeniedError):
        stranger.model(model.reference)


def test_the_client_never_loads_numba(server, penguins):
    script = f"""
import sys, woodlot
model = woodlot.Client({server.url!r}).model({penguins["id"]!r})
assert model.importance().features and not sys.modules.keys() & {{"numpy", "pyarrow"}}
import pandas
assert len(model.predict(pandas.read_csv({str(PENGUINS)!r})).to_pandas()) == 344 and "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_result_reads_as_its_reply_does():
    result = Result({"values": list(range(99)), "best": {"cost": float("nan")}, "points": [{"x": [1]}, {"y": "a"}]})
    assert result.best.cost is result["best"]["cost"] is None
    assert "values=[0, 1, 2, 3, ...]" in repr(result)
    assert result.to_arrow("points").to_pydict() == {"x": ["[1]", None], "y": [None, "a"]}
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(AttributeError, match="values, best, points"):
        _ = result.worst


def test_a_notebook_gets_a_bar_that_then_goes(monkeypatch):
    shown = []
    output = types.SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=lambda *_, **__: output))
    with ProgressBar() as bar:
        bar.show("Training", 0.5)
    assert shown == ['Training <progress value="0.500"></progress>', ""]
