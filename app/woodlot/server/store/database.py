"""Connections, transactions and migrations, on SQLite or PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from alembic import command
from alembic.config import Config
from alembic.script.revision import ResolutionError
from alembic.util import CommandError

from woodlot.errors import ConflictError, InvalidInputError, UnavailableError
from woodlot.server.store.errors import disk_full

SQLITE_FILE = "woodlot.db"

_PACKAGED_MIGRATIONS = Path(__file__).parent / "migrations"
MIGRATIONS = _PACKAGED_MIGRATIONS if _PACKAGED_MIGRATIONS.exists() else Path(__file__).parents[4] / "migrations"

_MIGRATION_LOCK = int.from_bytes(b"woodlot")
_POSTGRES_DISK_FULL = "53100"
# Without these, a server that has vanished holds a thread for a quarter of an hour. The URL's own values win.
_POSTGRES_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
_POOL = {"pool_size": 5, "max_overflow": 15, "pool_timeout": 5, "hide_parameters": True}


def database_unavailable() -> UnavailableError:
    return UnavailableError(
        "database_unavailable",
        "The server can't use its database (WOODLOT_DATABASE_URL). Loaded models still predict; try again shortly.",
    )


class Database:
    def __init__(self, url: str | None, data_dir: Path) -> None:
        address = sql.URL.create("sqlite", database=str(data_dir / SQLITE_FILE)) if url is None else _parse(url)
        self._is_sqlite = address.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(address) if self._is_sqlite else _postgres_engine(address)
        # Leases are timed by the database, so replicas' clocks need not agree.
        self.now = sql.literal_column(
            "((julianday('now') - 2440587.5) * 86400)" if self._is_sqlite else "date_part('epoch', clock_timestamp())",
            sql.Double,
        )

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sql.exc.DBAPIError, sql.exc.TimeoutError) as error:
            raise (disk_full() if _is_disk_full(error) else database_unavailable()) from error

    @contextmanager
    def writing(self) -> Iterator[sql.Connection]:
        """A transaction, on disk when the block ends."""
        with self.reading() as connection, connection.begin():
            if self._is_sqlite:
                # A transaction that starts as a reader fails at once, rather than waits, if it can't become a writer.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # A replica that hangs or vanishes in mid-transaction would otherwise keep its rows locked.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '15s'")
            yield connection

    def migrate(self, revision: str = "head") -> None:
        """Bring the tables up to date in one transaction. Replicas that start together take turns."""
        try:
            self._upgrade(revision)
        except UnavailableError as error:
            # This goes to the operator, who needs the driver's reason. Clients never see one.
            reason = str(getattr(error.__cause__, "orig", error)).partition("\n")[0]
            raise UnavailableError(error.code, f"Can't open the database (WOODLOT_DATABASE_URL): {reason}") from error
        except CommandError as error:
            if not isinstance(error.__cause__, ResolutionError):
                raise
            detail = "The database was set up by a later release of Woodlot, or by another program."
            raise ConflictError("database_too_new", detail) from error

    def close(self) -> None:
        self._engine.dispose()

    def _upgrade(self, revision: str) -> None:
        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with self.writing() as connection:
            if not self._is_sqlite:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, revision)


def _parse(url: str) -> sql.URL:
    try:
        address = sql.make_url(url)
    except sql.exc.ArgumentError, ValueError:
        raise _invalid_url("is not a URL") from None
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg", query=_POSTGRES_TIMEOUTS | dict(address.query))
    if address.get_backend_name() != "sqlite" or address.database in (None, "", ":memory:"):
        raise _invalid_url("names neither a PostgreSQL database nor an SQLite file")
    return address.set(drivername="sqlite")


def _invalid_url(fault: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_setting",
        f"WOODLOT_DATABASE_URL {fault}. Write postgresql://user:password@host/database or sqlite:////path/file.db.",
    )


def _sqlite_engine(address: sql.URL) -> sql.Engine:
    engine = sql.create_engine(address, connect_args={"timeout": 10, "isolation_level": None}, **_POOL)

    @sql.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA wal_autocheckpoint = 128")  # pages: a short log is reused, and needs no new space

    return engine


def _postgres_engine(address: sql.URL) -> sql.Engine:
    try:
        return sql.create_engine(address, pool_pre_ping=True, **_POOL)
    except ImportError as error:
        detail = "WOODLOT_DATABASE_URL names PostgreSQL, whose driver is not installed. Install woodlot[postgres]."
        raise InvalidInputError("invalid_setting", detail) from error


def _is_disk_full(error: Exception) -> bool:
    cause = getattr(error, "orig", None)
    return (
        getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
    )
