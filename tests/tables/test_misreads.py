"""Tables that could be read wrongly without anyone noticing. Each is read rightly, refused, or warned of."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.support import (
    LIMITS,
    build,
    cells_by_column,
    encode,
    feature_of,
    one_column,
    parquet,
    read,
    refusal,
    to_bytes,
    workbook,
)
from woodlot.errors import InvalidInputError
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.options import ReadOptions
from woodlot.tables.values import widen

SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)
BIRTHS = [f"{year}-03-01" for year in range(1950, 2006)]


def trained(cells, **options):
    return build(one_column(cells), **options)[0]


def sent(dataset, *cells, **options):
    """Through the path of a JSON request."""
    body = JsonBody(to_bytes([{"x": cell} for cell in cells]))
    return Encoder(dataset.spec).read(body, ReadOptions(**options), LIMITS)


def seconds(day):
    return datetime.fromisoformat(str(day)).replace(tzinfo=UTC).timestamp()


def with_target(cells):
    return {"x": [row % 7 + 0.5 for row in range(len(cells))], "y": list(cells)}


@pytest.mark.parametrize(
    ("training", "cell"),
    [
        ([5, 24.5], "22.5%"),
        ([0.1, 0.9], "0.5%"),
        (["$5", "$9"], "€7"),
        (["5%", "9%"], "$7"),
        ([f"{n} kg" for n in range(12)], "7%"),
        (["0:02:00", "1:46:49"], "3:14"),
    ],
)
def test_a_sign_that_training_rules_out_is_refused(training, cell):
    assert repr(cell) in refusal("invalid_number", sent, trained(training), cell)


def test_signs_that_mean_the_same_are_read():
    assert sent(trained(["$5", "$9"]), "7 USD", 8).x.tolist() == [[7], [8]]
    assert sent(trained([0.05, 0.9]), "12%").x.tolist() == [[0.12]]


@pytest.mark.parametrize("highest", ["24.5%", "99%"])
def test_a_percentage_without_its_sign_is_noticed(highest):
    assert "12%" in sent(trained(["5%", highest]), 2.5).warnings[0]


def test_a_count_since_1970_must_show_its_unit():
    births, march = trained(BIRTHS), seconds("1970-03-01")
    assert "unix_ms" in refusal("ambiguous_date", sent, births, march * 1000)
    assert sent(births, march * 1000, date_format="unix_ms").x.tolist() == [[march]]
    in_ms = trained([int(seconds(day) * 1000) for day in BIRTHS], column_types={"x": "datetime"})
    np.testing.assert_array_equal(in_ms.examples.x, births.examples.x)
    assert sent(in_ms, march * 1000, 6e11).x.tolist() == [[march], [6e8]]
    refusal("ambiguous_date", sent, in_ms, 6e8)


def test_a_year_of_two_digits_is_in_the_century_nearest_to_training():
    expected = [[seconds("1945-03-15")], [seconds("2012-03-15")], [seconds("2045-03-15")]]
    assert sent(trained(BIRTHS), "15-Mar-45", "15-Mar-12", "15-Mar-2045").x.tolist() == expected


def test_a_gap_is_the_level_that_training_spelled_it_as():
    dataset = trained(["Gd", "TA", "NA"])
    assert sent(dataset, None).x.tolist() == sent(dataset, "NA").x.tolist() == sent(dataset, "").x.tolist() == [[1]]
    assert np.isnan(sent(trained(["Gd", "TA", "NA", ""]), None).x).all()


def test_an_unknown_class_shows_the_near_one():
    encoder = Encoder(build("x,y\n1,low\n2,high\n")[0].spec)
    assert "Did you mean 'low'?" in refusal("unknown_class", encoder.encode_labelled, read("x,y\n1,low.\n"))


def test_doubles_that_came_from_float32_are_read_as_float32_is():
    singles = np.random.default_rng(0).normal(size=50).round(2).astype(np.float32)
    in_parquet = build(parquet(with_target(range(50)) | {"x": singles}))[0].examples.x[:, 0]
    assert widen(np.r_[singles.tolist(), 1 / 3]).tolist() == [*in_parquet, 1 / 3]


def test_durations_and_times_of_day():
    race = [f"{minutes}:30" for minutes in range(20, 60, 3)]
    dataset = trained([*race, "1:00:34", "75:00.5"])
    assert dataset.examples.x[[0, -2, -1], 0].tolist() == [1230, 3634, 4500.5]
    assert sent(dataset, "3:14", "0:03:14", 194).x.tolist() == [[194]] * 3
    assert feature_of(["12:15 AM", "2:30 pm"])[1] == [900, 52_200]
    assert "h:mm:ss" in refusal("invalid_number", trained, ["3:14", "4:28", "1:46:49"])


@pytest.mark.parametrize(
    ("spelling", "code"),
    [
        *[(each, "invalid_number") for each in ("{0}h {1}m", "{0}'{1}\"", "{0}.{1}K", "1{0}/{1}", "approx. {0}.{1}")],
        *[(each, "invalid_number") for each in ("{0} days 0{1}:00:00", "PT{0}M{1}S", "~{0}.{1}", "SEK {0}.{1}0")],
        *[(each, "invalid_number") for each in ("${0}K-${1}00K", "{0} - {1}00", "[{0}.{1}]", "R{0},{1}00")],
        *[(each, "invalid_date") for each in ("{0}/Oct/200{1}:10:55:36", "Jan {1}, 19{0} 3:15 PM PST")],
        *[(each, "invalid_date") for each in ("19{0}-W0{1}", "19{0}-01-0{1} (est.)", "19{0}-01-0{1} 10:00:00 EST")],
    ],
)
@pytest.mark.parametrize("n_copies", [1, 20])
def test_a_quantity_is_never_dropped_or_made_a_category(spelling, code, n_copies):
    cells = [spelling.format(10 + row, 1 + row % 4) for row in range(40)] * n_copies
    table = with_target([0, 1] * (len(cells) // 2)) | {"size": cells}
    detail = refusal(code, build, table)
    assert all(part in detail for part in ("'size'", repr(cells[0]), "column_types"))
    assert len(build(table, column_types={"size": "category"})[0].spec.features[1].levels) == 40


@pytest.mark.parametrize(
    "spelling", ["A{0}", "{0}-{1}", "{0}C", "V{0}.{1}", "555-01{0}-{1}", "{0} Main Street", "1.{0}.{1}", "{0}.jpg"]
)
def test_codes_and_bands_are_no_quantities(spelling):
    assert len(trained([spelling.format(10 + row, 1 + row % 4) for row in range(40)] * 2).spec.features[0].levels) == 40


def test_quantities_with_many_rows_each_are_a_category_with_a_warning():
    dataset, (warning,) = build(one_column([f"{feet} ft {inches} in" for feet in (5, 6) for inches in range(8)] * 25))
    assert (len(dataset.spec.features[0].levels), "looks like a number" in warning) == (16, True)


def test_a_cell_in_another_unit_is_named():
    assert "'26.6 km/kg'" in refusal("invalid_number", trained, [*[f"{n}.5 kmpl" for n in range(30)] * 2, "26.6 km/kg"])
    assert "'7133万'" in refusal("invalid_number", trained, [*(f"{n}.07亿" for n in range(30)), "7133万"])


def test_codes_with_a_point_stay_apart_but_padded_measurements_are_numbers():
    codes = ("008.45", "038.1", "038.10", "250.0", "250.00")
    assert feature_of(codes)[0].levels == codes
    assert feature_of(["008.50", "038.10"])[1] == [8.5, 38.1]


def test_a_few_numbers_among_words_are_levels():
    assert feature_of([*["yes", "no"] * 30, 4, 5.2, 8])[0].type == "category"


def test_a_file_with_no_header():
    rows = [[1.5 + row, 44 - row, "ab"[row % 2]] for row in range(6)]
    for source in ("".join(",".join(map(str, row)) + "\n" for row in rows), workbook(A=rows)):
        for target in ("a", "44", "species"):
            with pytest.raises(InvalidInputError, match="header_row=0"):
                build(source, target=target)
        assert build(source, target="column_3", header_row=0)[0].examples.x.tolist() == [row[:2] for row in rows]
        assert build(source, target="a", header_row=1)[0].examples.n_rows == 5


@pytest.mark.parametrize("names", [["0", "1", "2"], ["2019", "2020", "2021"], ["450", "400", "y"]])
def test_names_may_be_numbers(names):
    assert build(",".join(names) + "\n1.5,2,3.5\n2.5,1,4.5\n", target=names[-1])[0].examples.n_rows == 2


def test_repeated_headers_are_left_out():
    dataset, (warning,) = build("\ufeffc,n,y\nred,1,a\ngreen,2,b\n" * 3)
    assert (dataset.spec.classes, dataset.row_numbers.tolist()) == (("a", "b"), list(range(6)))
    assert "2 rows" in warning
    assert "line 4" in warning


def test_a_cell_merged_downwards_is_in_each_row():
    rows = [[], [None, "site", "y"], [None, "north", 1], [None, None, 2], [None, None, 3]]
    book = workbook(lambda book: book["A"].merge_cells("B3:B4"), A=rows)
    assert cells_by_column(read(book))["site"] == ["north", "north", None]


@pytest.mark.parametrize("n_before", [0, 100])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"the \"big\" one"', 'the "big" one'),
        (r'"12\" long, steel"', '12" long, steel'),
        (r'"12\""', '12"'),
        ('"C:\\"', "C:\\"),
    ],
)
def test_backslashes_are_read_alike_on_every_line(n_before, written, meant):
    assert cells_by_column(read("x,y\n" + "nut,1\n" * n_before + f'{written},"2"\n'))["x"][-1] == meant


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp932", ["とても満足", "不合格"]), ("gb18030", ["非常满意", "不合格"])]
)
def test_wide_files_in_east_asian_encodings(encoding, words):
    lines = [[f"{words[0]}{n}" for n in range(60)], *([word] * 60 for word in words * 5)]
    assert read("\n".join(map(",".join, lines)).encode(encoding)).names == lines[0]


def test_parquet_reaches_the_year_9999_and_verifies_checksums():
    data = parquet({"x": pa.array([datetime(9999, 12, 31)] * 2), "y": ["a", "b"]}, use_deprecated_int96_timestamps=True)
    assert build(data)[0].examples.x[0, 0] == seconds("9999-12-31")
    data = parquet({"x": ["intact"]}, write_page_checksum=True, compression=None)
    refusal("damaged_file", read, data.replace(b"intact", b"broken", 1))


def test_arff_is_named():
    assert "ARFF" in refusal("unsupported_format", read, "% fruit\n@RELATION fruit\n@attribute a numeric\n@data\n1\n")


@pytest.mark.parametrize("code", [-200, -9999.0, 999])
def test_a_code_for_a_gap_is_refused_in_the_target_and_warned_of_in_a_feature(code):
    cells = [code if row % 6 == 3 else 1 + row / 20 for row in range(48)]
    assert "missing_values" in refusal("invalid_target", build, with_target(cells))
    assert "missing_values" in build(one_column(cells))[1][0]
    assert build(with_target(cells), missing_values=[code])[0].examples.n_rows == 40
    assert build(with_target(cells), missing_values=[])[0].examples.n_rows == 48


def test_a_task_in_doubt_is_said_aloud():
    random = np.random.default_rng(0)
    codes, counts = [101 + 2 * n for n in range(24)] * 4, random.poisson(4, 200).tolist()
    assert "set task to classification" in build(with_target(codes))[1][0]
    assert "set task to regression" in build(with_target(counts))[1][0]
    assert build(with_target(counts), task="classification")[1] == []
    assert build({"x": counts[:96], "age": codes}, target="age")[1] == []
    for plain in ([0, 1, 2] * 30, list(range(10)) * 9, random.normal(40, 9, 2000).round().tolist()):
        assert build(with_target(plain))[1] == []


AMOUNTS = {
    "plain": str,
    "grouped": "{:,}".format,
    "decimal comma": lambda amount: f"{amount:,}".translate({44: ".", 46: ","}),
    "dollars": "${:,}".format,
    "unit": "{} kg".format,
    "percent": lambda amount: f"{round(amount * 100)}%",
    "exponent": "{:.10e}".format,
}
DAYS = {
    "iso": str,
    **{each: lambda day, each=each: day.strftime(each) for each in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y")},
    "seconds": lambda day: int(seconds(day)),
    "milliseconds": lambda day: int(seconds(day)) * 1000,
}


def check_same_or_refused(values, expected, in_training, in_request, delimiter, **options):
    try:
        dataset, _ = build(one_column(list(map(in_training, values)), delimiter), **options)
        assert dataset.examples.x[:, 0].tolist() == expected
        assert encode(dataset, one_column(list(map(in_request, values)), delimiter)).x[:, 0].tolist() == expected
        assert sent(dataset, in_request(values[0])).x[0, 0] == expected[0]
    except InvalidInputError as error:
        assert error.code.startswith(("invalid_", "ambiguous_"))
        assert "'x'" in error.detail


@SEEDED
@given(
    st.lists(st.integers(1, 10**7).map(lambda cents: cents / 100), min_size=12, max_size=20, unique=True),
    *[st.sampled_from(list(AMOUNTS))] * 2,
    st.sampled_from(",;\t"),
)
def test_numbers_in_any_notations_give_the_same_or_a_refusal(amounts, first, second, delimiter):
    check_same_or_refused(amounts, amounts, AMOUNTS[first], AMOUNTS[second], delimiter)


@SEEDED
@given(st.integers(0, 2**32), *[st.sampled_from(list(DAYS))] * 2)
def test_dates_in_any_notations_give_the_same_or_a_refusal(seed, first, second):
    random = np.random.default_rng(seed)
    start = date(int(random.integers(1950, 2015)), 1, 1)
    days = [start + timedelta(int(n)) for n in random.integers(0, 12_000, 20)]
    options = {"column_types": {"x": "datetime"}}
    check_same_or_refused(days, list(map(seconds, days)), DAYS[first], DAYS[second], ",", **options)
