"""Backups, mix-ups and outages lose nothing, and never make the wrong model answer."""

import shutil
import sqlite3
from asyncio import run
from contextlib import closing

import pytest

from tests.support.server import wait_until
from tests.support.services import (
    Gate,
    finish,
    predictions,
    refused,
    running_services,
    small_dataset,
    stored_files,
    submit,
    trained,
)
from woodlot.search.options import TuningOptions
from woodlot.server.settings import Settings
from woodlot.server.store.database import SQLITE_FILE, database_unavailable
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.maintenance import adopt


@pytest.fixture
def live(tmp_path):
    return tmp_path / "live"


@pytest.fixture
def restored(tmp_path):
    (tmp_path / "restored").mkdir()
    return tmp_path / "restored"


def copy_database(source, target):
    with closing(sqlite3.connect(source / SQLITE_FILE)) as one, closing(sqlite3.connect(target / SQLITE_FILE)) as other:
        one.backup(other)


def status(services, model_id):
    return {record.id: record.status for record in run(services.page(0, 10))[0]}.get(model_id)


@pytest.mark.parametrize("caught_forest", [True, False])
def test_a_backup_that_a_search_ends_during_is_whole(live, restored, caught_forest):
    gate = Gate()
    gate.opened.set()
    with running_services(live, gate.trainer, lease_seconds=2) as services:  # the backup's job waits for its lease
        parent = run(services.load(trained(services).id))
        gate.opened.clear()
        plan = services.planner(parent).tuning(TuningOptions(grid={"max_depth": [1, 3]}, validation_folds=0))
        search = run(services.derive(parent, plan))
        copy_database(live, restored)
        gate.opened.set()
        records = [finish(services, search), trained(services)]
        expected = [predictions(services, record.id) for record in records]
    shutil.copytree(live / "models", restored / "models")
    if not caught_forest:
        (restored / "models" / search.id / "forest.arrays").unlink()

    counting = Gate()
    counting.opened.set()
    with running_services(restored, counting.trainer) as services:
        assert finish(services, search).search.steps == records[0].search.steps
        wait_until(lambda: status(services, records[1].id) == "ready")
        assert [predictions(services, record.id) for record in records] == expected
        assert run(services.load(records[1].id)).dataset.examples.n_rows == 60
    assert counting.n_entered == (not caught_forest)


def test_a_half_copied_forest_is_grown_again(live):
    with running_services(live, role="serve") as services:
        record = submit(services)
    (live / "models" / record.id / "forest.arrays").write_bytes(b"WOODLOT\n")
    with running_services(live) as services:
        assert finish(services, record).status == "ready"
    with running_services(live) as services:
        assert predictions(services, record.id) == predictions(services, trained(services).id)


def test_a_database_and_a_store_that_do_not_belong_together_are_refused(live, restored, tmp_path):
    with running_services(live, Gate().trainer) as services:
        queued = submit(services)
    with running_services(tmp_path / "other") as services:
        trained(services)
    before = stored_files(live)
    for data_dir, database_dir in [(live, restored), (live, tmp_path / "other"), (restored, live)]:
        url = f"sqlite:///{database_dir / SQLITE_FILE}"
        with refused("storage_mismatch"), running_services(data_dir, database_url=url):
            pass
    assert stored_files(live) == before
    with running_services(live) as services:
        assert finish(services, queued).status == "ready"


def test_a_replica_with_a_folder_of_its_own_is_refused_before_there_is_any_model(live, restored):
    url = f"sqlite:///{live / SQLITE_FILE}"
    with running_services(live), refused("storage_mismatch"), running_services(restored, database_url=url):
        pass


def test_models_outlive_a_lost_database_or_marker(live):
    with running_services(live) as services:
        record = trained(services)
        expected = predictions(services, record.id)
    next(live.glob("models/.installation-*")).unlink()
    with running_services(live) as services:
        assert predictions(services, record.id) == expected

    (live / SQLITE_FILE).unlink()
    with refused("storage_mismatch"), running_services(live):
        pass
    assert adopt(Settings(data_dir=live)) == 1
    with running_services(live) as services:
        assert (predictions(services, record.id), run(services.get(record.id)).oob) == (expected, record.oob)


def test_a_file_of_another_model_is_damage_until_the_right_one_is_back(live):
    with running_services(live) as services:
        one, other = trained(services), trained(services, small_dataset(seed=5), n_estimators=11)
        expected = predictions(services, one.id)
    forest = live / "models" / one.id / "forest.arrays"
    original = forest.read_bytes()
    shutil.copytree(live / "models" / other.id, forest.parent, dirs_exist_ok=True)
    with running_services(live) as services:
        wait_until(lambda: status(services, one.id) == "failed")
        assert run(services.get(one.id)).error_code == "model_damaged"
        with refused("model_damaged"):
            run(services.load(one.id))

        forest.write_bytes(original)
        assert (run(services.get(one.id)), status(services, one.id)) == (one, "ready")
        assert predictions(services, one.id) == expected
        with refused("model_damaged"):
            run(services.load(one.id)).dataset  # noqa: B018


def test_a_model_with_a_flipped_bit_does_not_show_as_ready(live):
    with running_services(live) as services:
        record = trained(services)
    forest = live / "models" / record.id / "forest.arrays"
    forest.write_bytes((content := forest.read_bytes())[:-1] + bytes([content[-1] ^ 1]))
    with running_services(live) as services:
        assert (run(services.get(record.id)).error_code, status(services, record.id)) == ("model_damaged", "failed")


def test_jobs_and_deletes_sit_out_a_volume_that_comes_unmounted(live):
    gate = Gate()
    with running_services(live, gate.trainer, max_running_jobs=1) as services:
        running, queued, unwanted = submit(services), submit(services), submit(services)
        (live / "models").rename(live / "away")
        (live / "models").mkdir()
        gate.opened.set()
        with refused("storage_unavailable"):
            submit(services)
        run(services.delete(unwanted.id))
        assert run(services.wait(running, 0.2)).status == "training"
        (live / "away").replace(live / "models")
        assert [finish(services, record).status for record in (running, queued)] == ["ready", "ready"]
    with running_services(live):
        wait_until(lambda: not (live / "models" / unwanted.id).exists())


@pytest.mark.parametrize("step", ["add", "finish"])
def test_a_commit_whose_reply_is_lost_still_counts(live, monkeypatch, step):
    commit = getattr(JobQueue, step)

    def lose_the_reply(*arguments, **options):
        monkeypatch.undo()
        commit(*arguments, **options)
        raise database_unavailable()

    monkeypatch.setattr(JobQueue, step, lose_the_reply)
    with running_services(live) as services:
        record = trained(services)
        assert run(services.load(record.id)).dataset.examples.n_rows == 60
    assert getattr(JobQueue, step) is commit
    assert len(list(live.glob("models/*/*"))) == 2
