"""What only real server processes can show: signals, takeovers and caps on memory and disk."""

import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.postgres import postgres_database
from tests.support.server import PENGUINS, post_table, wait_until
from tests.support.services import stored_files

NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(4_000, 7)), columns=[*"abcdef", "y"])
SLOW = {"target": "y", "n_estimators": 200, "max_features": "all", "random_state": 0}  # some tenths of a second
NEVER_EXPIRES = 3600


def start_job(server):
    reply = post_table(server.client, "/models", NOISE, wait=0, **SLOW)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


def finished(server, model_id):
    def record():
        model = server.client.get(f"/models/{model_id}").json()
        return model["status"] in ("ready", "failed") and model

    return wait_until(record)


def predictions(server, ref):
    reply = post_table(server.client, f"/models/{ref}/predict", NOISE[:20])
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


def test_an_accepted_job_survives_a_kill(start_server, server, tmp_path):
    first = start_server(tmp_path, lease_seconds=NEVER_EXPIRES, max_running_jobs=1)
    running, queued = start_job(first), start_job(first)
    first.kill()
    assert not list(tmp_path.glob(f"models/{queued}/forest*"))

    second = start_server(tmp_path)
    assert [finished(second, model_id)["status"] for model_id in (running, queued)] == ["ready", "ready"]
    undisturbed = server.train(NOISE, **SLOW)["id"]
    assert predictions(second, running) == predictions(second, queued) == predictions(server, undisturbed)
    assert all(name.startswith("models/") for name in stored_files(tmp_path))


def test_a_replica_takes_over_from_one_that_hangs_and_from_one_that_stops(start_server, tmp_path):
    with postgres_database() as database, ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda _: start_server(tmp_path, database_url=database.url, lease_seconds=1), range(2))

        taken_over = start_job(one)
        one.process.send_signal(signal.SIGSTOP)
        model = finished(other, taken_over)
        one.process.send_signal(signal.SIGCONT)
        assert model["status"] == "ready"
        assert predictions(one, taken_over) == predictions(other, taken_over)

        waiting = pool.submit(post_table, one.client, "/models", NOISE, wait=3600, **SLOW | {"n_estimators": 600})
        wait_until(lambda: other.client.get("/models").json()["total"] == 2)
        assert one.stop() == 0
        assert waiting.result().status_code == 202
        assert finished(other, waiting.result().json()["id"])["status"] == "ready"
        assert other.client.get("/models").json()["items"][1] == model  # the late attempt changed nothing

        with database.outage():
            assert len(predictions(other, taken_over)) == 20
            assert [other.client.get(path).status_code for path in ("/health", "/ready", "/models")] == [200, 200, 503]
            wait_until(lambda: not other.client.get("/ready").json()["checks"]["database"])
        wait_until(lambda: all(other.client.get("/ready").json()["checks"].values()))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap a running process")
def test_limits_hold_under_caps_on_memory_and_disk(start_server):
    server = start_server(max_training_bytes=100 << 20, max_cache_bytes=30 << 20, threads=2)
    penguins = server.train(PENGUINS, target="species")["id"]
    first = server.train(NOISE, target="y", n_estimators=300, max_features=1)["id"]
    expected = predictions(server, first)

    status = Path(f"/proc/{server.process.pid}/status").read_text()
    used = int(status.partition("VmData:")[2].split()[0]) << 10
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + (200 << 20),) * 2)
    refusal = post_table(server.client, "/models", NOISE, target="y", n_estimators=20_000, wait=0)
    assert (refusal.status_code, refusal.json()["code"]) == (422, "training_too_large")
    for _ in range(14):  # together they take more than the cap leaves
        server.train(NOISE, target="y", n_estimators=300, max_features=1, min_samples_split=2)
    assert predictions(server, first) == expected

    before = stored_files(server.data_dir)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
    refusal = post_table(server.client, "/models", NOISE, target="y", n_estimators=300, max_features=1)
    assert (refusal.status_code, refusal.json()["code"]) == (507, "disk_full")
    assert post_table(server.client, f"/models/{penguins}/predict", PENGUINS).status_code == 200
    assert stored_files(server.data_dir) == before
