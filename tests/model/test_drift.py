import numpy as np
import pandas as pd
import pytest

from tests.support.frames import dear, fit, houses, without_table

TABLE, NEW = houses(800), houses(400, 1)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


def drifted(found):
    return [feature.name for feature in found.features if feature.drifted]


@pytest.mark.parametrize("n_rows", [1, 12, 300])
def test_rows_like_trainings_raise_no_alarm(model, n_rows):
    assert sum(model.drift(houses(n_rows, seed)).drifted for seed in range(1, 21)) <= 1


@pytest.mark.parametrize(
    "change",
    [
        {"size": NEW["size"] + 30},
        {"age": NEW["age"].mask(NEW.index % 10 == 0)},
        {"noise": NEW["noise"] * 2},
        {"town": NEW["town"].replace("north", "west")},
    ],
)
def test_the_column_that_changed_is_found(model, change):
    found = model.drift(NEW.assign(**change).drop(columns="y"))
    assert (found.drifted, drifted(found), found.features[0].name) == (True, [*change], *change)
    assert found.predictions[0].drifted == ("size" in change)
    assert found.error is None


def test_a_column_that_matters_comes_before_one_that_moved_further(model):
    assert drifted(model.drift(NEW.assign(size=NEW["size"] + 40, noise=NEW["noise"] + 1))) == ["size", "noise"]


def test_labels_show_a_change_that_features_cannot(model):
    found = model.drift(NEW.assign(y=NEW["y"] + 100))
    assert (found.drifted, drifted(found), found.error.drifted) == (True, [], True)


def test_the_training_rows_are_scored_out_of_bag(model):
    found = model.drift(TABLE)
    assert (found.drifted, found.n_seen_rows) == (False, 800)
    assert found.error.value == pytest.approx(found.error.expected)
    assert found.predictions[0].value == pytest.approx(found.predictions[0].training)


def test_a_bundle_without_the_table_finds_the_same(model):
    table = NEW.assign(age=NEW["age"] * 1.3)
    here, there = model.drift(table), without_table(model).drift(table)
    assert (there.features, there.predictions, there.error) == (here.features, here.predictions, here.error)
    assert there.n_seen_rows is None


def visits(seed):
    """Twenty rows for each house, later dates with each seed, and a column in which most levels are rare."""
    frame = dear(houses(60, seed)).assign(house=np.arange(60) + 100 * seed).loc[np.arange(1200) % 60]
    random = np.random.default_rng(seed)
    day = pd.Timestamp(2000 + seed, 1, 1) + pd.to_timedelta(random.integers(365, size=1200), "D")
    return frame.assign(day=day, agent=[f"a{number}" for number in random.zipf(1.3, 1200)])


def test_groups_dates_and_rare_levels_raise_no_alarm():
    """Each table has its own model, since false alarms against one model come together."""
    pairs = [(fit(visits(seed), group_column="house", time_column="none"), visits(seed + 20)) for seed in range(20)]
    assert sum(model.drift(table).drifted for model, table in pairs) <= 2
    assert sum(model.drift(table.drop(columns=["house", "y"])).drifted for model, table in pairs) <= 2
