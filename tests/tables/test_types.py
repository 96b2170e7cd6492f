"""What a column's cells are taken to mean."""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.support import build, feature_of, listed, one_column, parquet, refusal, workbook
from woodlot.tables.column import to_floats
from woodlot.tables.dates import parse_date
from woodlot.tables.numbers import parse_number

SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def instant(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *[("1,200.50", 1200.5), ("$1,200", 1200), ("12%", 0.12), ("-$5", -5), ("$-5", -5), ("($1,200.50)", -1200.5)],
        *[("12,34,567.5", 1234567.5), ("1 200", 1200), ("5 EUR", 5), ("+.5", 0.5), ("1.", 1), ("1e-3", 0.001)],
        *[("\uff11\uff12", 12), ("1:30", 5400), ("7.3%", 0.073)],
    ],
)
def test_numbers(cell, number):
    assert feature_of([cell, "2.5"])[1] == [number, 2.5]


@pytest.mark.parametrize("cell", ["1,20,0", "1.2.3", "1 2", "--5", "(5", "5+", "1-2", "0x10", "1_0", "$", "e5", "3/4"])
def test_not_numbers(cell):
    assert parse_number(cell, ".") is parse_number(cell, ",") is None


@SEEDED
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_both_number_parsers_are_exact(number):
    assert feature_of([repr(number), "0.5"])[1][0] == parse_number(repr(number), ".") == number


@pytest.mark.parametrize("word", ["?", "-", "n/a", "#N/A", "NULL", "NaN", "NA", "None", ".", " ", "#DIV/0!", "nUlL"])
def test_missing_words_among_numbers(word):
    feature, values = feature_of(["1.5", word, "3"])
    assert (feature.type, feature.n_missing, values) == ("number", 1, [1.5, None, 3])


def test_na_is_a_region_and_a_missing_price_and_none_is_a_level():
    dataset, warnings = build("region,price,children,y\nNA,1.5,None,a\nEU,NA,One,b\n,3,None,a\n")
    region, _, children = dataset.spec.features
    assert (region.levels, children.levels) == (("EU", "NA"), ("None", "One"))
    assert listed(dataset.examples.x) == [[1, 1.5, 0], [0, None, 1], [None, 3, 0]]
    assert "missing_values" in warnings[0]


def test_na_is_a_gap_among_words_only_where_the_file_shows_it():
    def levels(text, **options):
        return build(text, **options)[0].spec.features[0].levels

    assert levels("x,n,y\nmale,1,a\nNA,NA,b\n") == ("male",)
    assert levels("x,n,y\nmale,1,a\nNA,2,b\n") == ("NA", "male")
    assert levels("x,n,y\nEU,1,a\nNA,NA,b\n") == ("EU", "NA")
    assert levels('"x","y"\n"NA","a"\nNA,"b"\n"EU","a"\n') == ("EU", "NA")
    assert levels("x,y\nmale,a\nNULL,b\n", missing_values=[]) == ("NULL", "male")


def test_missing_values_apply_to_every_type():
    rows = [{"n": -999.0, "c": "unknown", "d": "unknown", "y": "a"}, {"n": 1, "c": "u", "d": "1970-01-02", "y": "b"}]
    dataset, _ = build(rows, missing_values=["unknown", -999])
    assert listed(dataset.examples.x) == [[None, None, None], [1, 0, 86_400]]


@pytest.mark.parametrize("n_rows", [3, 40, 3000])
def test_a_stray_word_is_named(n_rows):
    cells = [*(row + 0.5 for row in range(n_rows)), "oops", 1]
    detail = refusal("invalid_number", feature_of, cells)
    for part in ("'x'", "'oops'", f"row {n_rows} (line {n_rows + 2})", "missing_values", "column_types"):
        assert part in detail
    assert feature_of(cells, missing_values=["oops"])[0].n_missing == 1
    assert "oops" in feature_of(cells, column_types={"x": "category"})[0].levels


def test_a_scale_that_ends_in_a_word_is_a_category_with_a_warning():
    dataset, warnings = build(one_column(["0", "1", "2", "3+"] * 5))
    assert dataset.spec.features[0].levels == ("0", "1", "2", "3+")
    assert "'3+'" in warnings[0]


def test_mixed_units_are_refused():
    assert "€" in refusal("invalid_number", feature_of, ["$5", "€6"])
    assert "'3 lb'" in refusal("invalid_number", feature_of, [*(f"{n} kg" for n in range(999)), "3 lb"])


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinity_names_its_place(cell):
    assert "'x' has" in (detail := refusal("infinite_value", feature_of, [1, cell]))
    assert "row 1 (line 3)" in detail


@pytest.mark.parametrize(
    "codes",
    [["007", "07", "7"], ["12345678901234567890", "12345678901234567891"], ["9007199254740992", "9007199254740993"]],
)
def test_codes_stay_distinct(codes):
    assert feature_of(codes * 2)[0].levels == tuple(codes)
    assert feature_of([f" {code} " for code in codes])[0].levels == tuple(codes)
    if codes[0] != "007":
        assert build([{"x": int(code), "y": code[-1] + "!"} for code in codes])[0].spec.features[0].levels == (*codes,)


def test_nanoseconds_are_numbers():
    assert feature_of([1_700_000_000_000_000_000 + 10**9 * row for row in range(30)])[0].type == "number"


def test_forced_categories_keep_the_type_of_their_levels():
    forced = {"column_types": {"x": "category"}}
    assert feature_of(["10", "9", "9.0", "NA"], **forced)[0].levels == (9, 10)
    assert feature_of(["1.1", "1.10"], **forced)[0].levels == ("1.1", "1.10")


@pytest.mark.parametrize("cells", [["1,200", "3,400"], ["1.200", "950"]])
def test_an_ambiguous_mark_needs_the_option(cells):
    assert "decimal" in refusal("ambiguous_number", feature_of, cells, ";")
    mark = cells[0][1]
    assert feature_of(cells, ";", decimal=mark)[1][0] == 1.2
    assert feature_of(cells, ";", decimal=",."[mark == ","])[1][0] == 1200


def test_marks_may_not_be_mixed():
    refusal("invalid_number", feature_of, ["1.5", "2.5", "3.5", "4,5"])


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-03-15T14:30:00Z", "2024-03-15 16:30+02:00", "2024-03-15 09:30:00.000 -0500", "15/03/2024 14:30"],
        *["3/15/24 2:30 PM", "15.03.2024 14:30:00", "15th March 2024, 2:30pm", "15. März 2024 14:30"],
        *["Fri, 15 Mar 2024 14:30:00 GMT", "15 de marzo de 2024 14:30"],
    ],
)
def test_one_instant_in_each_spelling(cell):
    feature, values = feature_of([cell, "2024-01-02"])
    assert (feature.type, values) == ("datetime", [instant(2024, 3, 15, 14, 30), instant(2024, 1, 2)])


@SEEDED
@given(st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)))
def test_all_date_parsers_agree(moment):
    typed = to_floats(pa.chunked_array([[moment]]))[0]
    assert feature_of([moment.isoformat()] * 2)[1][0] == parse_date(moment.isoformat(), "dmy") == typed


@pytest.mark.parametrize(
    ("date_format", "day"),
    [("dmy", (2, 1)), ("mdy", (1, 2)), ("%d/%m/%Y", (2, 1)), ("MM/DD/YYYY", (1, 2))],
)
def test_day_or_month_first_needs_the_option(date_format, day):
    cells = ["01/02/2024", "03/04/2024"]
    assert "date_format" in refusal("ambiguous_date", feature_of, cells)
    assert feature_of(cells, date_format=date_format)[1][0] == instant(2024, *day)


@pytest.mark.parametrize(
    "cells",
    [["2024-01-01", "2024-01-02", "2024-02-30"], ["13/01/2024", "01/13/2024"], ["2024-01-01", "2024-01-02", "soon"]],
)
def test_a_bad_date_is_named(cells):
    refusal("invalid_date", feature_of, cells)


@pytest.mark.parametrize(
    ("cell", "date_format"), [(20240315, None), (1710460800, None), (1710460800000, None), (45366, "excel")]
)
def test_numbers_as_dates_on_request(cell, date_format):
    options = {"column_types": {"x": "datetime"}, "date_format": date_format}
    assert feature_of([cell, cell], **options)[1][0] == instant(2024, 3, 15)


@pytest.mark.parametrize(
    "cells", [["1.2.10", "1.3.11"], ["May", "June"], ["1-2", "3-4"], ["A1", "B2"], ["T", "F"], ["2011-12", "2012-13"]]
)
def test_words_that_only_resemble_dates_or_numbers(cells):
    assert set(feature_of(cells)[0].levels) == set(cells)


def test_two_digit_years_stay_in_order_where_they_wrap():
    dataset, warnings = build(one_column(["25/11/49", "25/11/51"]))
    assert dataset.examples.x[:, 0].tolist() == [instant(1949, 11, 25), instant(1951, 11, 25)]
    assert "four digits" in warnings[0]


def test_a_quarter_is_its_first_day():
    assert feature_of(["2024-Q1", "1978 Q4"])[1] == [instant(2024, 1, 1), instant(1978, 10, 1)]


def test_times_are_seconds_in_every_format():
    columns = {"t": [time(1, 30), time(2)], "d": [timedelta(minutes=90), timedelta(hours=2)], "y": ["a", "b"]}
    sheet = workbook(A=[list(columns), *zip(*columns.values(), strict=True)])
    for source in ("t,d,y\n01:30:00,1:30,a\n02:00:00,2:00,b", parquet(columns), sheet):
        assert build(source)[0].examples.x.tolist() == [[5400, 5400], [7200, 7200]]


def test_float32_keeps_its_identity_and_order():
    singles = np.random.default_rng(0).integers(0, 1 << 32, 50_000).astype(np.uint32).view(np.float32)
    singles = singles[np.isfinite(singles)]
    np.testing.assert_array_equal(to_floats(pa.chunked_array([singles])).astype(np.float32), singles)
    typed = [5.1, 0.001234, 123456.0, -99.9999, 1e-7]
    assert to_floats(pa.chunked_array([typed], pa.float32())).tolist() == typed


def test_a_long_column_is_judged_whole():
    gaps = [""] * 700
    assert feature_of([*gaps, 1.5, 2.5, *gaps * 4])[0].type == "number"
    assert feature_of([*gaps, "true", "false", *gaps * 4])[0].levels == (False, True)
    assert feature_of([*gaps, "u", "v", *gaps * 4])[0].levels == ("u", "v")
    assert feature_of([*[7] * 700, "07", *[7] * 2800])[0].levels == ("07", "7")
    assert feature_of([*["01/02/2024"] * 700, "13/02/2024", *["01/02/2024"] * 2800])[0].date_format == "dmy"
