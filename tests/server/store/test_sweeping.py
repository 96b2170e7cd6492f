import os
import secrets
from contextlib import closing

import pytest

from tests.support.services import running_services, stored_files, trained
from woodlot.server.settings import Settings
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.model_store import FOREST_FILE, TABLE_FILE
from woodlot.server.store.schema import jobs, models
from woodlot.server.store.storage import Storage
from woodlot.server.store.sweeping import Sweeper


@pytest.fixture
def storage(tmp_path):
    with closing(Storage(Settings(data_dir=tmp_path))) as storage:
        storage.open()
        yield storage


def leave(path, long_ago=True):
    path.parent.mkdir(parents=True)
    path.write_text("content")
    if long_ago:
        os.utime(path.parent, (0, 0))
    return path


def test_scratch_goes_only_with_its_replica(storage, tmp_path):
    with closing(DataFolder(tmp_path, 0)) as living:
        living.open()
        dead = leave(DataFolder(tmp_path, 0).scratch / "alive", long_ago=False)
        remote = leave(tmp_path / "scratch/elsewhere-1/upload", long_ago=False)
        silent = leave(tmp_path / "scratch/elsewhere-2/upload", long_ago=True)
        Sweeper(storage).sweep()
        kept = [path.exists() for path in (storage.folder.scratch, living.scratch, dead, remote, silent)]
    assert kept == [True, True, False, True, False]


def test_of_files_without_a_model_only_the_table_of_a_dead_upload_goes(storage, tmp_path):
    def upload(name, owner):
        model_id = secrets.token_hex(12)
        if owner:
            JobQueue(storage.database, owner, 60, 1).begin_upload(model_id)
        return leave(tmp_path / "models" / model_id / name)

    dead = DataFolder(tmp_path, 0).replica  # never opened, so it holds no lock
    never_accepted = upload(TABLE_FILE, dead)
    kept = [upload(TABLE_FILE, storage.folder.replica), upload(FOREST_FILE, dead), upload(TABLE_FILE, None)]
    kept += [upload(FOREST_FILE, None), leave(tmp_path / "models/notes/todo.txt")]
    Sweeper(storage).sweep()
    assert not never_accepted.parent.exists()
    assert all(path.exists() for path in kept)


def test_a_table_that_lands_after_its_upload_was_given_up_goes(storage, tmp_path):
    storage.queue.begin_upload(model_id := secrets.token_hex(12))
    assert storage.queue.abandon_upload(model_id)
    late = leave(tmp_path / "models" / model_id / TABLE_FILE)
    Sweeper(storage).sweep()
    assert not late.exists()


def test_an_interrupted_delete_is_completed(storage, tmp_path):
    with running_services(tmp_path) as services:
        record = trained(services)
    storage.catalog.mark_deleted(record.id)
    Sweeper(storage).sweep()
    assert (stored_files(tmp_path), storage.catalog.states([record.id])) == ([], {})


def test_a_forest_that_lands_after_its_job_was_deleted_does_not_bring_the_model_back(storage, tmp_path):
    with running_services(tmp_path) as services:
        record = trained(services)
    forest = tmp_path / "models" / record.id / FOREST_FILE
    content, sweeper = forest.read_bytes(), Sweeper(storage)
    with storage.database.writing() as connection:  # as just before the job's commit
        job = {"kind": "train", "queued_at": 0, "progress": 1, "request": "{}", "memory_bytes": 0, "attempts": 1}
        connection.execute(jobs.insert().values(model_id=record.id, **job))
    storage.delete(storage.catalog.mark_deleted(record.id))
    sweeper.sweep()
    forest.parent.mkdir()
    forest.write_bytes(content)  # by a replica that then dies
    sweeper.sweep()
    assert (stored_files(tmp_path), storage.catalog.page(0, 10, None, None)) == ([], ([], 0))
    with storage.database.writing() as connection:
        connection.execute(models.update().values(created_at=models.c.created_at - 3601))
    sweeper.sweep()
    assert storage.catalog.states([record.id]) == {}
