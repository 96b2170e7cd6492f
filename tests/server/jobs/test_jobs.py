import errno
import os
import sys
import threading
from asyncio import run
from contextlib import closing

import numpy as np
import pytest

from tests.support.server import wait_until
from tests.support.services import (
    BACKENDS,
    Gate,
    database_url,
    finish,
    predictions,
    refused,
    running_services,
    stored_files,
    submit,
    trained,
    trainer_that,
)
from woodlot.search.options import GrowthOptions, TuningOptions
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.database import Database
from woodlot.server.store.schema import jobs


def leave_jobs(data_dir, n_jobs, **changes):
    """Unfinished jobs, as a server that has stopped leaves them, but for `changes` to their rows."""
    with running_services(data_dir, Gate().trainer) as services:
        records = [submit(services) for _ in range(n_jobs)]
    with closing(Database(None, data_dir)) as database, database.writing() as connection:
        connection.execute(jobs.update().values(changes))
    return records


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_is_the_same_after_a_restart(tmp_path, backend):
    with database_url(backend) as url:
        with running_services(tmp_path, database_url=url) as services:
            record = trained(services)
            before = predictions(services, record.id)
            assert services.counters().cache_loads == 0
        with running_services(tmp_path, database_url=url) as services:
            assert run(services.get(record.id)) == record
            np.testing.assert_array_equal(predictions(services, record.id), before)
    assert record.size_bytes == sum(path.stat().st_size for path in tmp_path.glob("models/*/*"))
    assert record.timings.keys() == {"rank", "grow", "oob", "save"}
    assert record.oob["error"] < 0.4


def test_jobs_show_progress_and_queue_up_to_the_limit(tmp_path):
    gate = Gate()
    with running_services(tmp_path, gate.trainer, max_running_jobs=1, max_queued_jobs=1) as services:
        first, second = submit(services), submit(services)
        assert (first.status, second.status) == ("training", "queued")
        assert 0 < wait_until(lambda: run(services.get(first.id)).progress) < 1
        assert run(services.wait(second, 0.01)).status == "queued"
        with refused("model_not_ready"):
            run(services.load(first.id))
        with refused("queue_full"):
            run(services.check_capacity())
        with refused("queue_full"):
            submit(services)
        gate.opened.set()
        assert [finish(services, record).status for record in (first, second)] == ["ready", "ready"]
        np.testing.assert_array_equal(predictions(services, first.id), predictions(services, second.id))
        records, total = run(services.page(0, 10**30))
        assert ([record.id for record in records], total) == ([second.id, first.id], 2)


def test_small_trainings_pass_long_jobs_one_at_a_time_and_searches_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr("woodlot.server.jobs.runner._LONG_JOB_SECONDS", 0)
    n_running = []

    def hold_searches(trainer, job):
        n_running.append(services.counters().jobs_running)
        if job.record.kind == "tune":
            job.cancelled.wait()

    with running_services(tmp_path, trainer_that(hold_searches)) as services:
        parent = run(services.load(trained(services).id))
        plan = services.planner(parent).tuning(TuningOptions(grid={"max_depth": [1, 2]}))
        searches = [run(services.derive(parent, plan)) for _ in range(3)]
        small = [submit(services) for _ in range(3)]
        assert [finish(services, record).status for record in small] == ["ready"] * 3
        assert [run(services.get(record.id)).status for record in searches] == ["training", "training", "queued"]
    assert max(n_running) == 3


def test_a_job_waits_for_the_memory_that_requests_hold(tmp_path):
    with running_services(tmp_path) as services:
        budget = services.pool.budget
        assert budget.try_take(budget.n_bytes)
        record = submit(services)
        assert run(services.wait(record, 0.05)).status == "queued"
        budget.give_back(budget.n_bytes)
        assert finish(services, record).status == "ready"
        wait_until(lambda: budget.n_taken == 0)


def test_a_forest_may_not_eat_the_disk_reserve(tmp_path, monkeypatch):
    def free_bytes(folder):
        return 20_000 - sum(path.stat().st_size for path in tmp_path.glob("scratch/*/*"))

    with running_services(tmp_path, role="serve") as services:
        record = submit(services, n_estimators=300)
    monkeypatch.setattr(DataFolder, "free_bytes", free_bytes)
    with running_services(tmp_path, min_free_disk_bytes=10_000) as services:
        assert finish(services, record).error_code == "disk_full"
        wait_until(lambda: stored_files(tmp_path) == [])


def test_jobs_that_do_not_fit_in_memory_together_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr("woodlot.server.jobs.submission.training_bytes", lambda *_: 600_000)
    gate = Gate()
    with running_services(tmp_path, gate.trainer, max_training_bytes=1_000_000) as services:
        first, second = submit(services), submit(services)
        assert (first.status, second.status) == ("training", "queued")
        gate.opened.set()
        assert finish(services, second).status == "ready"


@pytest.mark.parametrize(
    ("settings", "code"),
    [({"max_training_bytes": 100}, "training_too_large"), ({"min_free_disk_bytes": 1 << 62}, "disk_full")],
)
def test_a_job_past_a_limit_is_refused_by_name_and_leaves_nothing(tmp_path, settings, code):
    with running_services(tmp_path, **settings) as services:
        with refused(code) as caught:
            submit(services)
        assert f"WOODLOT_{next(iter(settings)).upper()}" in caught.value.detail
        assert (run(services.page(0, 10)), stored_files(tmp_path)) == (([], 0), [])


def test_deleting_cancels_running_and_queued_jobs(tmp_path):
    with running_services(tmp_path, Gate().trainer, max_running_jobs=1) as services:
        for record in reversed([submit(services), submit(services)]):
            run(services.delete(record.id))
            with refused("model_not_found"):
                finish(services, record)
        wait_until(lambda: services.counters().jobs_running == 0)
        assert (services.counters().jobs_finished["cancelled"], stored_files(tmp_path)) == (1, [])


def test_clean_stops_use_up_no_attempts(tmp_path):
    [record] = leave_jobs(tmp_path, 1, attempts=2)
    for _ in range(2):
        gate = Gate()
        with running_services(tmp_path, gate.trainer):
            wait_until(lambda gate=gate: gate.n_entered)
    with running_services(tmp_path) as services:
        assert finish(services, record).status == "ready"


def test_a_job_that_died_three_times_fails_without_a_fourth(tmp_path):
    [record] = leave_jobs(tmp_path, 1, attempts=3, owner="elsewhere", lease_ends_at=0)
    gate = Gate()
    with running_services(tmp_path, gate.trainer) as services:
        assert finish(services, record).error_code == "too_many_attempts"
        with refused("model_failed"):
            run(services.load(record.id))
    assert (gate.n_entered, stored_files(tmp_path)) == (0, [])


def test_a_last_attempt_runs_alone(tmp_path):
    records = leave_jobs(tmp_path, 2, attempts=2)
    gate = Gate()
    with running_services(tmp_path, gate.trainer) as services:
        wait_until(lambda: gate.n_entered)
        records.append(submit(services))
        assert [run(services.get(record.id)).status for record in records] == ["training", "queued", "queued"]
        gate.opened.set()
        assert [finish(services, record).status for record in records] == ["ready"] * 3


@pytest.mark.parametrize(("error", "code"), [(MemoryError(), "out_of_memory"), (KeyError("a cell"), "training_failed")])
def test_a_job_that_raises_fails_and_keeps_no_files(tmp_path, error, code):
    def broken(*_):
        raise error

    with running_services(tmp_path, trainer_that(broken)) as services:
        record = finish(services, submit(services))
    assert (record.status, record.error_code, stored_files(tmp_path)) == ("failed", code, [])
    assert "a cell" not in record.error


def test_a_disk_that_fills_refuses_new_jobs_and_fails_running_ones(tmp_path, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    gate = Gate()
    with running_services(tmp_path, gate.trainer) as services:
        running = submit(services)
        with monkeypatch.context() as full:
            full.setattr(os, "fsync", no_room)
            with refused("disk_full"):
                submit(services)
            gate.opened.set()
            assert finish(services, running).error_code == "disk_full"
            wait_until(lambda: services.counters().jobs_running == 0)
        assert (run(services.page(0, 10))[1], stored_files(tmp_path)) == (1, [])
        trained(services)


def test_a_derived_job_outlives_its_parent(tmp_path):
    gate = Gate()
    with running_services(tmp_path, gate.trainer) as services:
        gate.opened.set()
        parent = run(services.load(trained(services).id))
        expected = predictions(services, trained(services, n_estimators=12).id)
        plan = services.planner(parent).growth(GrowthOptions(n_estimators=12))
        gate.opened.clear()
        child = run(services.derive(parent, plan))
        run(services.delete(parent.id))
        with refused("model_not_found"):
            run(services.derive(parent, plan))
    with running_services(tmp_path) as services:
        assert finish(services, child).parent_id == parent.id
        np.testing.assert_array_equal(predictions(services, child.id), expected)
    assert sorted(path.name for path in tmp_path.glob(f"models/{child.id}/*")) == ["forest.arrays", "table.arrays"]


def test_a_shutdown_releases_those_who_wait(tmp_path):
    with running_services(tmp_path, Gate().trainer) as services:
        record = submit(services)
        threading.Timer(0.05, services.stop_waiting).start()
        assert run(services.wait(record, 3600)).status == "training"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority per thread")
def test_jobs_run_below_the_priority_of_requests(tmp_path):
    def niceness(_=None):
        return os.getpriority(os.PRIO_PROCESS, threading.get_native_id())

    def observed(trainer, job):
        seen.extend(trainer.workers.map(niceness, range(50)))

    seen, before = [], niceness()
    with running_services(tmp_path, trainer_that(observed)) as services:
        trained(services)
    assert (set(seen), niceness()) == ({min(before + 5, 19)}, before)
