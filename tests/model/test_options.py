"""A model's options train it again, and train the next one."""

import numpy as np
import pandas as pd
import pytest

import woodlot
from tests.support.services import refused
from woodlot.model.info import ModelInfo

OPTIONS = {
    "target": "y",
    "ignore": ["leak"],
    "column_types": {"code": "category"},
    "missing_values": ["-999"],
    "id_column": "id",
    "n_estimators": 20,
}


def sales(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    x, code, days = random.normal(size=n_rows), random.integers(4, size=n_rows), random.integers(900, size=n_rows)
    y = x + code % 2 + days / 100 + random.normal(size=n_rows) / 4
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    columns = {"x": np.where(x > 1.5, -999, x), "code": code, "day": day, "noise": random.normal(size=n_rows)}
    return pd.DataFrame(columns | {"leak": y, "y": y, "id": np.arange(n_rows) + 1000 * seed})


def assert_trains_again(model, table):
    for options in (model.info.options, model.info.params):
        again = woodlot.train(table, **options)
        assert again.predict(sales(seed=9)).predictions == model.predict(sales(seed=9)).predictions
        assert again.info.params == model.info.params


@pytest.mark.parametrize("preset", ["classic", "tuned", "best"])
@pytest.mark.parametrize("time_column", ["none", "auto"])
def test_options_and_params_each_train_the_same_model(preset, time_column):
    model = woodlot.train(sales(), **OPTIONS, preset=preset, time_column=time_column)
    assert model.info.expected_error.basis == ("later_rows" if time_column == "auto" else "out_of_bag")
    assert_trains_again(model, sales())


@pytest.mark.parametrize("preset", ["classic", "tuned"])
def test_so_do_those_of_a_search(preset):
    parent = woodlot.train(
        sales(), **OPTIONS, preset=preset, time_column="none", monotonic={"noise": 1}, random_state=0
    )
    selected = parent.select_features(rule="one_se", validation_folds=0)
    assert "noise" not in selected.info.params["features"]
    for child in (selected, selected.tune(grid={"max_depth": [8]}, validation_folds=0), selected.grow(n_estimators=25)):
        assert_trains_again(child, sales())


def test_those_of_format_1_are_worked_out_from_its_columns():
    model = woodlot.train(sales(), **OPTIONS, max_depth=6)
    params = {
        name: value
        for name, value in model.info.params.items()
        if name in ("n_estimators", "max_depth", "random_state")
    }
    stored = model.info.model_dump(mode="json") | {"options": {"n_estimators": 20, "max_depth": 6}, "params": params}
    info = ModelInfo.model_validate(stored).completed_by(model.spec.model_copy(update={"n_rows": 0}))
    for options in (info.options, info.params):
        assert woodlot.train(sales(), **options).predict(sales()).predictions == model.predict(sales()).predictions


def test_retraining_takes_the_parents_options_and_any_changes():
    parent = woodlot.train(sales(), **OPTIONS)
    child = parent.retrain(sales(150, 1), n_estimators=25)
    assert (child.info.kind, child.info.parent_id, child.info.n_rows) == ("retrain", parent.id, 150)
    assert child.info.options == parent.info.options | {"n_estimators": 25}
    assert_trains_again(child, sales(150, 1))
    assert parent.retrain(sales(150, 1).drop(columns="leak")).info.options["ignore"] == ["leak"]


def test_appending_equals_training_on_both_tables():
    parent = woodlot.train(sales(), **OPTIONS)
    assert_trains_again(parent.retrain(sales(150, 1), append=True), pd.concat([sales(), sales(150, 1)]))
    with refused("invalid_option"):
        parent.retrain(sales(), append=True, ignore=[])
    with refused("table_not_kept"):
        woodlot.load(parent.export(format="woodlot")).retrain(sales(), append=True)
