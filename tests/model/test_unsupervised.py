import numpy as np
import pandas as pd
import pytest

import woodlot
from tests.support.services import refused

KINDS = np.arange(150) % 3


@pytest.fixture(scope="module")
def table():
    """Three clumps in three columns, a column of noise, and one row that fits no clump."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(150, 4)) + 8 * KINDS[:, None] * [1, 1, 1, 0], columns=[*"abc", "noise"])
    table.loc[0, ["a", "b", "c"]] = 0, 16, 8
    return table


@pytest.fixture(scope="module")
def model(table):
    return woodlot.train(table, task="unsupervised", n_estimators=100, random_state=0)


def test_it_finds_the_structure_of_the_real_rows(model, table):
    assert (model.info.n_rows, model.info.target, model.info.classes) == (150, None, ())
    assert model.oob().error == model.info.oob["error"] < 0.3
    assert pd.crosstab(np.array(model.clusters(n_clusters=3).clusters), KINDS).max().sum() > 140
    assert model.outliers().rows[0] == 0
    assert model.importance().features[-1].name == "noise"
    assert model.impute(table[2:3].assign(a=np.nan)).to_pandas()["a"].iloc[0] == pytest.approx(16, abs=3)


def test_it_has_no_predictions(model, table):
    for method in (model.predict, model.explain, model.evaluate):
        with refused("no_target"):
            method(table)
    for method in (model.tune, model.select_features, model.oob_predictions):
        with refused("no_target"):
            method()


def test_it_can_be_moved_grown_and_shown(model, table):
    assert woodlot.load(model.export(format="woodlot")).importance().to_json() == model.importance().to_json()
    loaded = woodlot.load(model.export(format="woodlot", include_table=True))
    assert loaded.proximity().to_json() == model.proximity().to_json()
    direct = woodlot.train(table, **model.info.options | {"n_estimators": 120})
    assert loaded.grow(n_estimators=120).proximity().matrix == direct.proximity().matrix
    assert model.tree(0).nodes
