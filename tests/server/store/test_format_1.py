"""What release 0.1.0 stored must open in every later release. Never regenerate format_1/: add a folder beside it.

It holds four small models of a generated table, with every kind of node and column, and two jobs still queued.
"""

import json
import shutil
import sqlite3
from asyncio import run
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.support.services import finish, refused, running_services
from woodlot.diagnostics.metrics import summarize
from woodlot.diagnostics.out_of_bag import oob_outcomes
from woodlot.server.store.database import SQLITE_FILE
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import table_from_columns

FROZEN = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FROZEN / "expected.json").read_text())


def unpack(data_dir):
    shutil.copytree(FROZEN / "models", data_dir / "models")
    with closing(sqlite3.connect(data_dir / SQLITE_FILE)) as database:
        database.executescript((FROZEN / "database.sql").read_text())


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    unpack(data_dir := tmp_path_factory.mktemp("format_1"))
    with running_services(data_dir) as services:
        yield services


@pytest.mark.parametrize("alias", EXPECTED["outputs"])
def test_a_model_predicts_and_scores_as_it_did(services, alias):
    loaded = run(services.load(alias))
    columns = {name: [row[name] for row in EXPECTED["rows"]] for name in EXPECTED["rows"][0]}
    x = loaded.encoder.encode(table_from_columns(columns, ReadOptions(), services.settings)).x
    np.testing.assert_allclose(loaded.forest.predict(x), EXPECTED["outputs"][alias], rtol=1e-12)
    metrics = summarize(oob_outcomes(loaded.dataset.examples, loaded.trained.forest))
    assert metrics.error == pytest.approx(loaded.info.oob["error"])


def test_a_forest_in_the_folder_of_another_model_is_refused(tmp_path):
    unpack(tmp_path)
    one, other = (
        tmp_path / "models" / model_id for model_id in ("59bef2d8322b716c5e9d1034", "729b52566cd1cabed7122f65")
    )
    shutil.copyfile(other / "forest.arrays", one / "forest.arrays")
    with running_services(tmp_path, role="serve") as services, refused("model_damaged"):
        run(services.load(one.name))


def test_queued_jobs_finish(services):
    assert [finish(services, run(services.get(each))).status for each in EXPECTED["queued"]] == ["ready", "ready"]
    assert run(services.page(0, 10))[1] == 6
