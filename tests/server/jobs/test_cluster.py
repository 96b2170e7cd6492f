"""The tests share one cluster and wear it down in turn: they lose a worker, then the scheduler."""

import contextlib
import signal
import socket
from dataclasses import replace

import numpy as np
import pytest

from tests.support.cluster import Cluster
from tests.support.examples import make_examples, make_trained
from tests.support.server import PENGUINS, wait_until
from woodlot.forest.archive import to_arrays
from woodlot.forest.ranking import rank
from woodlot.forest.workers import SERIAL
from woodlot.search.tasks import Trial
from woodlot.server.jobs import cluster as cluster_module
from woodlot.server.jobs.cluster import open_compute
from woodlot.server.jobs.job import JobCancelled


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("dask"))) as cluster:
        cluster.add_workers(2)
        yield cluster


@pytest.fixture(scope="module")
def local():
    return make_trained(
        make_examples(300, n_classes=3, n_levels=[80], missing=0.1), n_estimators=40, aggregation="mean"
    )


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 1.0)
    monkeypatch.setattr(cluster_module, "WAIT_FOR_WORKERS_SECONDS", 0.3)


def grow_like(local, address, on_progress=lambda n_trees: None):
    """Checks that the forest equals the local one, and gives the warnings."""
    with open_compute(address, SERIAL) as compute:
        forest = compute.grow_trees(rank(local.dataset.examples), local.params, range(40), on_progress)
    np.testing.assert_equal(to_arrays(forest), to_arrays(local.forest))
    return compute.warnings


def once_under_way(action):
    pending = [action]

    def on_progress(n_trees):
        with contextlib.suppress(IndexError):
            if n_trees:
                pending.pop()()

    return on_progress


def by_worker(cluster, read):
    return list(cluster.client.run(read).values())


def count_tasks(cluster):
    return np.array(by_worker(cluster, lambda dask_worker: dask_worker.state.executed_count))


def count_tables_sent(cluster):
    return sum(event["action"] == "scatter" for _, event in cluster.client.get_events("all"))


def test_models_and_searches_equal_local_ones_and_each_worker_gets_the_table_once(cluster, start_server, server):
    clustered = start_server(dask_scheduler=cluster.address)
    parents = [own.train(PENGUINS, target="species") for own in (clustered, server)]
    assert parents[0]["oob"] == parents[1]["oob"] and parents[0]["warnings"] == parents[1]["warnings"]
    assert count_tasks(cluster).all() and count_tables_sent(cluster) == 2
    requests = {
        "select-features": {"validation_folds": 2},
        "tune": {"grid": {"max_depth": [2, 5]}, "folds": 2, "validation_folds": 2},
        "grow": {"n_estimators": 50},
    }
    for route, options in requests.items():
        tasks, tables = count_tasks(cluster), count_tables_sent(cluster)
        remote, here = (
            own.client.post(f"/models/{parent['id']}/{route}", json=options).json()
            for own, parent in zip((clustered, server), parents, strict=True)
        )
        for field in ("search", "oob", "params", "features", "warnings"):
            assert remote[field] == here[field]
        assert (count_tasks(cluster) > tasks).all() and count_tables_sent(cluster) == tables + 2
    remote, here = (own.train(PENGUINS, target="body_mass_g", preset="best") for own in (clustered, server))
    assert [remote[field] for field in ("trials", "oob", "warnings")] == [here["trials"], here["oob"], here["warnings"]]
    assert by_worker(cluster, lambda dask_worker: dask_worker.state.transfer_incoming_count_total) == [0, 0]
    wait_until(lambda: not any(cluster.client.has_what().values()))


def test_one_job_may_grow_forests_on_several_tables(cluster):
    models = [make_trained(make_examples(100, seed=seed), n_estimators=4) for seed in range(3)]
    tables = [rank(model.dataset.examples) for model in models]
    with open_compute(cluster.address, SERIAL) as compute:
        for number in (0, 1, 2, 0):
            forest = compute.grow_trees(tables[number], models[number].params, range(4), lambda n_trees: None)
            np.testing.assert_equal(to_arrays(forest), to_arrays(models[number].forest))
    assert compute.warnings == []


def test_cancelling_stops_a_running_task(cluster):
    class CancelledError(Exception):
        pass

    def is_busy():
        return any(by_worker(cluster, lambda dask_worker: dask_worker.state.executing_count))

    def cancel_once_running(n_trees):
        if is_busy():
            raise CancelledError

    model = make_trained(make_examples(2000, 500, noise=100), n_estimators=1, max_features="all")
    endless = replace(model.params, n_estimators=20_000)
    with pytest.raises(CancelledError), open_compute(cluster.address, SERIAL) as compute:
        trial = Trial(None, np.arange(500), endless, False)
        compute.run(trial, rank(model.dataset.examples), cancel_once_running)
    assert wait_until(lambda: not is_busy(), 20)


def test_workers_of_another_release_are_not_trusted(cluster, local, impatient, monkeypatch):
    monkeypatch.setattr(cluster_module, "ENGINE_VERSION", -1)
    [warning] = grow_like(local, cluster.address)
    assert "another release" in warning
    log = (cluster.folder / "worker.log").read_text()
    assert "different releases" in log and "Examples" not in log


def test_a_worker_that_hangs_is_left_out(cluster, local, monkeypatch):
    def cancel(n_trees):
        raise JobCancelled

    cluster.workers[0].send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(JobCancelled):  # while the table is still on its way to that worker
            grow_like(local, cluster.address, cancel)
        monkeypatch.setattr(cluster_module, "SILENT_SECONDS", 3.0)
        assert grow_like(local, cluster.address) == []
    finally:
        cluster.workers[0].send_signal(signal.SIGCONT)


def test_a_lost_worker_does_not_lose_the_job(cluster, local):
    assert grow_like(local, cluster.address, once_under_way(cluster.workers[0].kill)) == []
    assert len(cluster.client.nthreads()) == 1


def test_a_lost_scheduler_does_not_lose_the_job(cluster, local, impatient):
    cluster.client.close()
    [warning] = grow_like(local, cluster.address, once_under_way(cluster.scheduler.kill))
    assert "lost its scheduler" in warning


def test_an_unreachable_scheduler_gives_the_same_model_and_a_warning(local, impatient):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        [warning] = grow_like(local, f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert "WOODLOT_DASK_SCHEDULER" in warning and "can't be reached" in warning
