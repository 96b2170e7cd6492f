from contextlib import closing

import pytest

from tests.support.services import BACKENDS, database_url
from woodlot.server.store.database import Database


@pytest.fixture(params=BACKENDS)
def url(request):
    with database_url(request.param) as url:
        yield url


@pytest.fixture
def database(url, tmp_path):
    with closing(Database(url, tmp_path)) as database:
        database.migrate()
        yield database
