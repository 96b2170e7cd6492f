from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.services import refused, running_services
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.database import SQLITE_FILE, Database
from woodlot.server.store.schema import metadata, models


def test_the_migrations_build_the_schema_that_the_code_expects(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_migrating_again_changes_nothing(database):
    database.migrate()
    assert Catalog(database).revision() == 0


def test_replicas_can_start_together(url, tmp_path):
    def start(_):
        with running_services(tmp_path, database_url=url) as services:
            return services.counters().jobs_running

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start, range(4))) == [0] * 4


def test_a_database_from_a_later_release_is_refused(database):
    with database.writing() as connection:
        connection.execute(sql.text("UPDATE alembic_version SET version_num = '9999'"))
    with refused("database_too_new"):
        database.migrate()


@pytest.mark.parametrize("url", ["hunter2", "mysql://user:hunter2@localhost/db", "sqlite://", "sqlite:///:memory:"])
def test_an_unusable_url_is_refused_without_repeating_it(url, tmp_path):
    with refused("invalid_setting") as caught:
        Database(url, tmp_path)
    assert "hunter2" not in caught.value.detail


def test_a_damaged_sqlite_file_is_reported(tmp_path):
    (tmp_path / SQLITE_FILE).write_bytes(b"not a database" * 100)
    with refused("database_unavailable") as caught, running_services(tmp_path):
        pass
    assert "file is not a database" in caught.value.detail


def test_an_absent_postgres_is_reported_without_the_password(tmp_path):
    url = f"postgres://user:hunter2@/woodlot?host={tmp_path}"
    with refused("database_unavailable") as caught, running_services(tmp_path, database_url=url):
        pass
    assert str(tmp_path) in caught.value.detail
    assert "hunter2" not in caught.value.detail


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_full_sqlite_file_is_a_full_disk(database):
    with refused("disk_full"), database.writing() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
        connection.execute(models.insert().values(id="a", state="ready", created_at=0, record="x" * 100_000))
