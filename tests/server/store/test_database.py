import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.services import refused, running_services
from woodlot.server.store.aliases import Aliases
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.database import SQLITE_FILE, Database
from woodlot.server.store.schema import metadata, models


def test_the_migrations_build_the_schema_that_the_code_expects(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_released_database_keeps_its_models_and_aliases(url, tmp_path):
    with closing(sqlite3.connect(":memory:")) as released, closing(Database(url, tmp_path)) as database:
        released.executescript((Path(__file__).with_name("format_1") / "database.sql").read_text())
        released.row_factory = sqlite3.Row
        database.migrate("0001")
        with database.writing() as connection:
            for name in ("models", "jobs", "aliases"):
                rows = [dict(row) for row in released.execute(f"SELECT * FROM {name}")]
                connection.execute(sql.table(name, *map(sql.column, rows[0])).insert(), rows)
        database.migrate()
        catalog, aliases = Catalog(database), Aliases(database)
        assert [catalog.page(0, 9, *by)[1] for by in [(None, None), ("queued", None), ("ready", "height")]] == [6, 2, 3]
        assert len(aliases.all()) == len(rows) > 0
        for alias in aliases.all():
            assert [change.model_id for change in aliases.get(alias.alias).history] == [alias.model_id]
            assert catalog.tree_bytes("ready")[alias.model_id] == catalog.get(alias.alias).tree_bytes
        assert aliases.set(alias.alias, alias.model_id, {}, "someone", ["0"]).version > 0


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
