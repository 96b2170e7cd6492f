import numpy as np
import pandas as pd
import pytest

from tests.support.frames import dear, fit, houses
from woodlot.model.info import ModelInfo


def dated(n_rows, slope):
    frame = houses(n_rows)
    days = pd.date_range("2020-01-01", periods=n_rows)
    return frame.assign(day=days, y=frame["y"] + slope * np.arange(n_rows))


@pytest.mark.parametrize("frame", [houses(), dear(houses()), dated(400, 0)])
def test_a_clean_table_gets_no_warning_and_its_out_of_bag_error(frame):
    model = fit(frame)
    expected = model.expected_error
    assert model.warnings == []
    assert (expected.basis, expected.skill.beats_baseline) == ("out_of_bag", True)
    assert (expected.value, expected.baseline) == (model.oob().error, model.oob().baseline_error)


def test_a_trend_in_time_is_tested_on_later_rows():
    frame = dated(720, 4)
    model = fit(frame[:600].sample(frac=1, random_state=0))
    future = model.evaluate(frame[600:], interval=0.9)
    assert model.expected_error.basis == "later_rows"
    assert "'day'" in model.expected_error.reason and "'day'" in model.warnings[0]
    assert model.oob().error * 5 < model.expected_error.value == pytest.approx(future.error, rel=0.5)
    assert future.coverage > 0.8
    assert fit(frame, time_column="none").expected_error.basis == "out_of_bag"


def test_a_named_time_column_is_always_used_and_searches_follow_it():
    model = fit(dated(300, 0), time_column="day")
    assert (model.expected_error.basis, model.expected_error.n_rows, model.warnings) == ("later_rows", 60, [])
    child = model.select_features()
    assert child.search.by_later_rows and child.search.validation.n_rows == 60
    assert (child.expected_error.basis, child.expected_error.value) == ("later_rows", child.search.validated_error)
    assert "day" not in child.search.steps[-1].features


@pytest.mark.parametrize("n_copied", [400, 60])
def test_copies_do_not_flatter_the_error(n_copied):
    frame = houses()
    model = fit(pd.concat([frame, frame[:n_copied], frame[:n_copied]]))
    assert "duplicates" in model.warnings[0]
    assert model.expected_error.value == pytest.approx(fit(frame).expected_error.value, rel=0.15)


def test_copies_that_new_rows_will_have_too_are_left_alone():
    frame = dear(houses(600))
    model = fit(frame.assign(size=frame["size"] // 60, age=frame["age"] // 30).drop(columns="noise"))
    assert model.warnings == []
    assert model.dataset.examples.groups is None


def test_standard_errors_count_groups_and_not_rows():
    frame = houses(200).assign(house=range(200))
    once, often = (fit(pd.concat([frame] * n_copies), id_column="house") for n_copies in (1, 9))
    assert often.expected_error.std_error == pytest.approx(once.expected_error.std_error, rel=0.3)


def test_a_column_that_gives_the_answer_away_is_named():
    frame, random = houses(), np.random.default_rng(0)
    classes, three = dear(frame, 750), frame.assign(y=pd.qcut(frame["y"], 3, ["low", "middle", "high"]))
    leaks = [
        frame.assign(leak=np.log(frame["y"]) + 0.005 * random.normal(size=400)),
        frame.assign(leak=frame["y"].mask(frame.index % 5 == 0)),
        classes.assign(leak=np.where(classes["y"] == "yes", random.choice(["price", "moved"], 400), "none")),
        three.assign(leak=np.where(three["y"] == "low", random.normal(size=400), np.nan)),
    ]
    for table in leaks:
        [warning] = fit(table).warnings
        assert warning.startswith("Column 'leak' gives the answer away")


def test_a_good_model_of_a_rare_class_is_no_guess():
    model = fit(dear(houses(1500), 880), sampling="balanced")
    assert model.oob().error > model.oob().baseline_error
    assert (model.expected_error.skill.beats_baseline, model.warnings) == (True, [])


def test_one_huge_target_does_not_hide_a_good_model():
    frame = houses()
    frame.loc[77, "y"] = 500_000
    skill = fit(frame, max_features=2).expected_error.skill
    assert (skill.measure, skill.beats_baseline) == ("absolute_error", True)


@pytest.mark.parametrize("frame", [houses(150), dear(houses(150), 750)])
def test_shuffled_labels_do_not_beat_the_baseline(frame):
    shuffled = (frame.assign(y=np.random.default_rng(seed).permutation(frame["y"])) for seed in range(20))
    assert sum(fit(each, max_features=2).expected_error.skill.beats_baseline for each in shuffled) <= 1


def test_a_record_of_the_first_format_gains_an_expected_error():
    model = fit(houses(100), max_features=2)
    for each in (model, model.tune(grid={"max_depth": [2]})):
        filled = ModelInfo.model_validate(each.info.model_dump(exclude={"expected_error"})).expected_error
        assert (filled.value, filled.basis) == (each.expected_error.value, each.expected_error.basis)
