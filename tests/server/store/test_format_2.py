"""What release 0.2.0 stored must open in every later release. Never regenerate format_2/: add a folder beside it.

It holds a model of each preset and task, a selection, an import without its table, two queued jobs and two bundles.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import woodlot
from tests.support.server import Server

FROZEN = Path(__file__).with_name("format_2")
EXPECTED = json.loads((FROZEN / "expected.json").read_text())


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("format_2")
    shutil.copytree(FROZEN / "models", data_dir / "models")
    with closing(sqlite3.connect(data_dir / "woodlot.db")) as database:
        database.executescript((FROZEN / "database.sql").read_text())
    with closing(Server(data_dir)) as server, woodlot.Client(server.url) as client:
        yield client


def assert_answers_as_it_did(model, alias):
    assert model.oob().error == pytest.approx(EXPECTED["oob_errors"][alias])
    if alias in EXPECTED["outputs"]:
        result = model.predict(EXPECTED["rows"])
        outputs = result.probabilities if model.classes else result.predictions
        np.testing.assert_allclose(outputs, EXPECTED["outputs"][alias], rtol=1e-9)


@pytest.mark.parametrize("alias", EXPECTED["oob_errors"])
def test_a_model_predicts_and_scores_as_it_did(client, alias):
    assert_answers_as_it_did(client.model(alias), alias)


@pytest.mark.parametrize("name", ["best.woodlot", "best-with-table.woodlot"])
def test_a_bundle_loads(name):
    assert_answers_as_it_did(woodlot.load(FROZEN / name), "best")


def test_an_alias_keeps_its_threshold_and_history(client):
    alias = client.alias("tuned")
    assert (alias.threshold, len(alias.history)) == (0.3, 2)


def test_queued_jobs_finish(client):
    assert [client.model(model_id).wait().status for model_id in EXPECTED["queued"]] == ["ready", "ready"]
