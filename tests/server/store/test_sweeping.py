import os
import secrets
from contextlib import closing

import pytest

from tests.support.services import running_services, stored_files, trained
from woodlot.server.store.blobs import FolderStore
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.database import Database
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.model_store import FOREST_FILE, TABLE_FILE, ModelStore
from woodlot.server.store.sweeping import sweep


@pytest.fixture
def database(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        database.migrate()
        yield database


@pytest.fixture
def folder(tmp_path):
    with closing(DataFolder(tmp_path, 0)) as folder:
        folder.open()
        yield folder


@pytest.fixture
def run_sweep(database, folder):
    store = ModelStore(FolderStore(folder.root / "models"), folder)
    return lambda: sweep(Catalog(database), JobQueue(database, folder.replica, 60, 1), store, folder)


def leave(path, long_ago=True):
    path.parent.mkdir(parents=True)
    path.write_text("content")
    if long_ago:
        os.utime(path.parent, (0, 0))
    return path


def test_scratch_goes_only_with_its_replica(run_sweep, folder, tmp_path):
    with closing(DataFolder(tmp_path, 0)) as living:
        living.open()
        dead = leave(DataFolder(tmp_path, 0).scratch / "alive", long_ago=False)
        remote = leave(tmp_path / "scratch/elsewhere-1/upload", long_ago=False)
        silent = leave(tmp_path / "scratch/elsewhere-2/upload", long_ago=True)
        run_sweep()
        kept = [path.exists() for path in (folder.scratch, living.scratch, dead, remote, silent)]
    assert kept == [True, True, False, True, False]


def test_of_files_without_a_model_only_the_table_of_a_dead_upload_goes(run_sweep, database, folder, tmp_path):
    def upload(name, owner):
        model_id = secrets.token_hex(12)
        if owner:
            JobQueue(database, owner, 60, 1).begin_upload(model_id)
        return leave(tmp_path / "models" / model_id / name)

    dead = DataFolder(tmp_path, 0).replica  # never opened, so it holds no lock
    never_accepted = upload(TABLE_FILE, dead)
    kept = [upload(TABLE_FILE, folder.replica), upload(FOREST_FILE, dead), upload(TABLE_FILE, None)]
    kept += [upload(FOREST_FILE, None), leave(tmp_path / "models/notes/todo.txt")]
    run_sweep()
    assert not never_accepted.parent.exists()
    assert all(path.exists() for path in kept)


def test_an_interrupted_delete_is_completed(run_sweep, database, tmp_path):
    with running_services(tmp_path) as services:
        record = trained(services)
    Catalog(database).mark_deleted(record.id)
    run_sweep()
    assert (stored_files(tmp_path), Catalog(database).states([record.id])) == ([], {})
