"""A real PostgreSQL for tests: the one at WOODLOT_TEST_POSTGRES_URL, or a throwaway cluster."""

import atexit
import functools
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url


class PostgresDatabase:
    def __init__(self, server_url):
        self._server_url = server_url
        self.name = f"woodlot_test_{secrets.token_hex(6)}"
        self.url = make_url(server_url).set(database=self.name).render_as_string(hide_password=False)

    def administer(self, statement):
        with psycopg.connect(self._server_url, autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def outage(self):
        """Cut every connection to this database and refuse new ones."""
        self.administer(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")
        self.administer(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{self.name}'")
        try:
            yield
        finally:
            self.administer(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS true")


@contextmanager
def postgres_database():
    """An empty database, dropped afterwards. Skips the test if there is no PostgreSQL."""
    server_url = os.environ.get("WOODLOT_TEST_POSTGRES_URL") or _throwaway_cluster()
    if server_url is None:
        give_up = pytest.fail if os.environ.get("WOODLOT_TEST_REQUIRE_ALL") else pytest.skip
        give_up("PostgreSQL is not installed, and WOODLOT_TEST_POSTGRES_URL is not set")
    database = PostgresDatabase(server_url)
    database.administer(f"CREATE DATABASE {database.name}")
    try:
        yield database
    finally:
        database.administer(f"DROP DATABASE {database.name} WITH (FORCE)")


@functools.cache
def _throwaway_cluster():
    """Start a cluster that listens only on a socket in its own folder, and lasts until the tests end."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        return None
    folder = Path(tempfile.mkdtemp(prefix="woodlot-postgres-"))
    atexit.register(shutil.rmtree, folder)
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [Path(initdb).resolve().with_name(program), "--pgdata", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "--username=woodlot", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
    options = f"-c listen_addresses= -c unix_socket_directories={folder} -c fsync=off"
    run("pg_ctl", "start", "--wait", "--log", folder / "log", "--options", options)
    atexit.register(run, "pg_ctl", "stop", "--mode=immediate")
    return f"postgresql://woodlot@/postgres?host={folder}"
