import os
import secrets
from contextlib import closing

import pytest

from tests.support.services import running_services, stored_files, trained
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.data_folder import FOREST_FILE, TABLE_FILE, DataFolder
from woodlot.server.store.database import Database
from woodlot.server.store.sweeping import sweep


@pytest.fixture
def catalog(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        database.migrate()
        yield Catalog(database)


@pytest.fixture
def folder(tmp_path):
    with closing(DataFolder(tmp_path, 0)) as folder:
        folder.open()
        yield folder


def leave(path, long_ago):
    path.parent.mkdir(parents=True)
    path.touch()
    if long_ago:
        os.utime(path.parent, (0, 0))
    return path


def test_scratch_goes_only_with_its_replica(catalog, folder, tmp_path):
    with closing(DataFolder(tmp_path, 0)) as living:
        living.open()
        dead = leave(DataFolder(tmp_path, 0).scratch / "alive", long_ago=False)
        remote = leave(tmp_path / "scratch/elsewhere-1/upload", long_ago=False)
        silent = leave(tmp_path / "scratch/elsewhere-2/upload", long_ago=True)
        sweep(catalog, folder)
        kept = [path.exists() for path in (folder.scratch, living.scratch, dead, remote, silent)]
    assert kept == [True, True, False, True, False]


def test_of_folders_without_a_row_only_old_unfinished_ones_go(catalog, folder):
    being_accepted = leave(folder.file(secrets.token_hex(12), TABLE_FILE), long_ago=False)
    never_accepted = leave(folder.file(secrets.token_hex(12), TABLE_FILE), long_ago=True)
    of_another_database = leave(folder.file(secrets.token_hex(12), FOREST_FILE), long_ago=True)
    not_ours = leave(folder.file("notes", "todo.txt"), long_ago=True)
    sweep(catalog, folder)
    kept = [path.exists() for path in (being_accepted, never_accepted, of_another_database, not_ours)]
    assert kept == [True, False, True, True]


def test_an_interrupted_delete_is_completed(catalog, folder, tmp_path):
    with running_services(tmp_path) as services:
        record = trained(services)
    catalog.mark_deleted(record.id)
    sweep(catalog, folder)
    assert (stored_files(tmp_path), catalog.states([record.id])) == ([], {})


def test_a_folder_placed_just_before_a_crash_goes_at_once(catalog, folder, tmp_path):
    crashed, model_id = DataFolder(tmp_path, 0), secrets.token_hex(12)  # never opened, so it holds no lock
    with crashed.staging(model_id) as staged:
        (staged / TABLE_FILE).touch()
        crashed.place_folder(staged, model_id)
        sweep(catalog, folder)
        assert stored_files(tmp_path) == []
