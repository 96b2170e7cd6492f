"""The server as a process: starting, draining, restarting and workers."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd

from tests.support.replies import ok, predict
from tests.support.server import PENGUINS, post_table, wait_until

TIMES = {"t": list(range(1_700_000_000, 1_700_000_040)), "when": ["early"] * 20 + ["late"] * 20}
NOISE = pd.DataFrame(np.random.default_rng(0).random((20_000, 4)), columns=list("abcy"))


def fingerprint(server):
    model = server.train(PENGUINS, target="body_mass_g", random_state=7)
    path = f"/models/{model['id']}"
    reports = [
        ok(server.client.get(f"{path}/{route}")) for route in ("oob", "importance", "importance?method=impurity")
    ]
    return predict(server.client, model, PENGUINS)["predictions"], reports


def test_sigterm_drains_and_a_restart_carries_on(server, start_server):
    first = start_server(threads=1, ready=False)
    model = first.train(TIMES, target="when", features=["t"])  # held until the kernels are ready
    assert ok(first.client.get("/ready"))["checks"] == dict.fromkeys(
        ["database", "disk", "storage", "kernels", "aliases"], True
    )
    expected = fingerprint(server)
    assert fingerprint(first) == expected

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(post_table, first.client, "/models?wait=200", NOISE, target="y", n_estimators=2000)
        wait_until(lambda: ok(first.client.get("/models"))["items"][0]["status"] == "training")
        assert first.stop() == 0
        assert waiting.result().status_code == 202

    second = start_server(first.data_dir, threads=7)
    long_job = waiting.result().headers["location"]
    wait_until(lambda: ok(second.client.get(long_job))["status"] == "training")
    assert fingerprint(second) == expected
    assert second.client.delete(long_job).status_code == 204
    assert predict(second.client, model, {"t": TIMES["t"][::39]})["predictions"] == ["early", "late"]


def test_any_worker_serves_any_model(start_server):
    server = start_server(args=["--workers", "2"])
    wait_until(lambda: server.log().count('"message":"ready"') == 2)
    model = server.train(TIMES, target="when", features=["t"])
    with httpx.Client(base_url=server.url, headers={"Connection": "close"}, trust_env=False) as client:
        assert {predict(client, model, [{"t": 0}])["predictions"][0] for _ in range(20)} == {"early"}
    assert server.stop() == 0
