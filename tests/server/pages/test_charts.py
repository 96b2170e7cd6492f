"""Axes, labels and numbers, at the edges of what a table can hold."""

import math
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from woodlot.report.charts.axes import count_axis, linear_axis
from woodlot.report.charts.marks import N_STYLES, class_style
from woodlot.report.svg import drawing, label, shorten, shorten_apart, text_width, wrap
from woodlot.report.values import spell_amount
from woodlot.report.wording import number, percent

quick = settings(max_examples=150, derandomize=True, deadline=None)
finite = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 1], ["0", "0.2", "0.4", "0.6", "0.8", "1"]),
        ([-3, 12], ["0", "5", "10"]),
        ([2007, 2009], ["2007", "2008", "2009"]),
        ([0, 80_000], ["0", "20k", "40k", "60k", "80k"]),
        ([7, 7], ["7"]),
    ],
)
def test_ticks_are_round_numbers(values, labels):
    assert list(linear_axis("", values).ticks.values()) == labels


@quick
@given(finite, finite)
def test_any_range_gets_ticks_that_are_on_the_axis_and_can_be_told_apart(one, other):
    axis = linear_axis("", [one, other])
    assert 1 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7
    assert all(-0.01 <= axis.share(value) <= 1.01 for value in (one, other, *axis.ticks))


def test_a_wide_range_of_counts_is_logarithmic():
    axis = count_axis("", [1, 10_000], logarithmic=True)
    assert axis.share(100) == pytest.approx(0.5)
    assert list(axis.ticks.values()) == ["1", "10", "100", "1,000", "10,000"]


@quick
@given(st.text(), st.integers(30, 300))
def test_any_label_fits_its_room_and_is_well_formed(text, room):
    assert all(text_width(line) <= room + 1e-6 for line in wrap(text, room, max_lines=2))
    assert len(ElementTree.fromstring(drawing(1, 1, text, [label(text, 0, 0, room)]))) == 1


def test_a_shortened_name_keeps_both_ends():
    assert shorten("temperature_of_the_cooling_water_2019", 150) == "temperature…ater_2019"
    assert shorten("一二三四五六七八九十", 72) == "一二三…九十"


@quick
@given(st.lists(st.text("ab W", max_size=40), unique=True, max_size=12), st.integers(100, 300))
def test_different_names_stay_different_when_shortened(middles, room):
    shown = shorten_apart([f"{'a long start ' * 9}{middle}{' and a long end' * 9}" for middle in middles], room)
    assert len(set(shown)) == len(middles)
    assert all(text_width(text) <= room + 1e-6 for text in shown)


def test_amounts_have_the_digits_that_their_error_allows():
    cases = [(1013.36127, 0.005), (1013.36127, 300), (0.0123456, 0.001), (1013.36127, math.nan)]
    assert [spell_amount(None, *case) for case in cases] == ["1,013.3613", "1,013", "0.0123", "1,013"]


def test_no_two_classes_look_alike():
    assert len({class_style(position) for position in range(N_STYLES)}) == N_STYLES >= 26


def test_numbers_read_naturally():
    values = [0, 0.01234, 1.5, 100, 1234567.8, -2e-9]
    assert list(map(number, values)) == ["0", "0.0123", "1.5", "100", "1,234,568", "-2e-09"]
    assert list(map(percent, [0, 0.00002, 0.1234, 0.99998, 1, 1.5])) == [
        "0%",
        "0.002%",
        "12.3%",
        "99.998%",
        "100%",
        "150.0%",
    ]
