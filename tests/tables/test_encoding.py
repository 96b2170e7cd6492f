"""New rows are read by the stored spec, and written back out."""

import csv
import io
from datetime import date, datetime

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
    listed,
    one_column,
    parquet,
    read,
    refusal,
    to_bytes,
)
from woodlot.errors import WoodlotError
from woodlot.tables.encode.decoding import decode_dataset, decode_values, fill_gaps
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.formats.writing import write_csv, write_parquet
from woodlot.tables.options import ReadOptions

TRAINING = """key;size;word;grade;flag;day;y
1;1,5;red;1;true;25/01/2024;a
2;2,5;1;2;false;26/01/2024;b
3;-999;007;2;true;;a
"""
OPTIONS = {"id_column": "key", "column_types": {"grade": "category", "word": "category"}}
DATASET, _ = build(TRAINING, missing_values=["-999"], **OPTIONS)
ROW = {"size": 2, "word": "red", "grade": 2, "flag": True, "day": "1970-01-02"}
ENCODED = [2, 2, 1, 1, 86_400]


def values(dataset, cells, delimiter=",", **options):
    return listed(encode(dataset, one_column(cells, delimiter), **options).x[:, 0])


def test_columns_match_by_name():
    assert encode(DATASET, [{"extra": [1], **dict(reversed(ROW.items()))}]).x.tolist() == [ENCODED]
    assert encode(DATASET, [{name.upper(): cell for name, cell in ROW.items()}]).x.tolist() == [ENCODED]
    misspelt = {name.replace("size", "sise"): cell for name, cell in ROW.items()}
    assert "'size'" in (detail := refusal("missing_column", encode, DATASET, [misspelt]))
    assert "'sise'" in detail
    assert "row 1" in refusal("missing_column", encode, DATASET, [ROW, misspelt])


@pytest.mark.parametrize(
    ("name", "cells", "encoded"),
    [
        ("word", ["1", 1, 1.0, " 1 ", "1.0"], 1),
        ("grade", [2, 2.0, "2", "2.0", "2,0"], 1),
        ("flag", [True, "TRUE", "true", 1], 1),
        ("size", [1.25, "1,25", "1.25", "1,250", "1.250"], 1.25),
        ("size", [None, "", "NA", -999, "-999"], None),
        ("word", [None, "", "NA", "NULL"], None),
        ("day", ["02/01/1970", "1970-01-02T00:00:00Z", "2 Jan 1970", 19700102], 86_400),
    ],
)
def test_a_value_means_the_same_alone_and_in_any_batch(name, cells, encoded):
    position = list(ROW).index(name)
    for batch in (*([cell] for cell in cells), cells):
        result = encode(DATASET, [ROW | {name: cell} for cell in batch])
        assert (listed(result.x[:, position]), result.warnings) == ([encoded] * len(batch), [])


def test_a_dictionary_in_another_order():
    words = pa.DictionaryArray.from_arrays([2, 0], ["007", "unused", "red"])
    result = encode(DATASET, parquet({name: [cell] * 2 for name, cell in ROW.items()} | {"word": words}))
    assert (result.x[:, 1].tolist(), result.warnings) == ([2, 0], [])


def test_an_unseen_level_is_missing_and_warns():
    result = encode(DATASET, [ROW | {"word": "07"}, ROW])
    assert listed(result.x[:, 1]) == [None, 2]
    assert "'word'" in result.warnings[0]
    assert "'07'" in result.warnings[0]


def test_a_batch_never_changes_how_a_cell_is_read():
    english, _ = build(one_column(["1,200.5", "3"]))
    assert values(english, ["1,200"]) == [1200]
    assert values(english, ["0,5"]) == [0.5]
    refusal("ambiguous_number", values, english, ["1,200", "0,5"])
    refusal("ambiguous_number", values, english, ["1,200"], ";")
    assert values(english, ["1,200"], ";", decimal=",") == [1.2]

    german, _ = build(one_column(["1.200,5", "3"], ";"))
    assert values(german, ["1.200"], ";") == [1200]
    refusal("ambiguous_number", values, german, ["1.200"])

    american, _ = build(one_column(["01/25/1970", "01/26/1970"]))
    assert values(american, ["01/02/1970"]) == [86_400]
    refusal("ambiguous_date", values, american, ["01/02/1970", "25/01/1970"])


def test_rows_of_missing_values_get_answers():
    dataset, _ = build("a,b,y\n1,2,u\n3,4,v\n")
    assert listed(encode(dataset, "a,b\n,\n1,2\n,\n").x) == [[None, None], [1, 2], [None, None]]
    assert listed(encode(dataset, "a,b\n1,2\n,\n,\n,\n").x) == [[1, 2]]
    assert listed(encode(build(one_column([1, 2]))[0], "x\n1\n\n2\n").x) == [[1], [None], [2]]


def test_ids_come_back_when_sent():
    assert encode(DATASET, [ROW]).ids is None
    assert encode(DATASET, [ROW | {"key": "k"}]).ids.to_pylist() == ["k"]
    assert encode(DATASET, TRAINING).ids.to_pylist() == [1, 2, 3]


def test_labelled_rows():
    encoder = Encoder(DATASET.spec)
    dataset, warnings = encoder.encode_labelled(read([ROW | {"y": label} for label in ("b", None, "a")]))
    assert (dataset.examples.y.tolist(), dataset.row_numbers.tolist()) == ([1, 0], [0, 2])
    assert "1 row " in warnings[0]
    assert "'c'" in refusal("unknown_class", encoder.encode_labelled, read([ROW | {"y": "c"}]))
    assert "'y'" in refusal("missing_column", encoder.encode_labelled, read([ROW]))


ODD = st.one_of(
    st.sampled_from([None, True, False, 1, 2.0, 7, "1", "007", " red", "NA", "", -999, 2**53 + 1, 10**25, 10**400]),
    st.sampled_from(["1,5", "01/02/2024", "01/25/2024", "2024-01-02 03:04:05.678", [1], {}]),
    st.floats(),
    st.text(max_size=3),
)
ROWS = st.lists(
    st.builds(
        lambda number, key, odd: ROW | {"size": number} | key | odd,
        st.floats(allow_nan=False, allow_infinity=False) | st.integers(),
        st.sampled_from([{}, {"key": 5}, {"key": " k"}]),
        st.dictionaries(st.sampled_from([*ROW, "key"]), ODD, max_size=1),
    ),
    min_size=1,
    max_size=3,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(ROWS, st.booleans())
def test_the_row_path_agrees_with_the_table_path(rows, as_arrays):
    names = sorted(rows[0])
    arrays = {"columns": names, "rows": [[row.get(name) for name in names] for row in rows]}
    body, encoder, options = (
        JsonBody(to_bytes(arrays if as_arrays else {"rows": rows})),
        Encoder(DATASET.spec),
        ReadOptions(),
    )

    def outcome(run):
        try:
            x, ids, *remarks = run()
        except WoodlotError as error:
            return error.detail
        return listed(x), ids and ids.to_pylist(), remarks

    by_table = outcome(lambda: encoder.encode(body.table(options, LIMITS)))
    assert outcome(lambda: encoder.encode_json(body, options, LIMITS)) == by_table


def test_plain_rows_build_no_table(monkeypatch):
    monkeypatch.delattr(JsonBody, "table")
    body = JsonBody(to_bytes({"rows": [ROW, ROW | {"size": None}], "threshold": 0.5}))
    assert body.options == {"threshold": 0.5}
    assert listed(Encoder(DATASET.spec).encode_json(body, ReadOptions(), LIMITS).x) == [ENCODED, [None, *ENCODED[1:]]]


def test_decoding_gives_the_users_terms():
    assert decode_values(DATASET.spec.features[4], np.array([90_000.5, np.nan])) == ["1970-01-02T01:00:00.500000", None]
    assert decode_values(DATASET.spec.features[1], np.array([2, np.nan])) == ["red", None]
    assert decode_dataset(DATASET, DATASET.examples.x).to_pylist()[::2] == [
        {"key": 1, "size": 1.5, "word": "red", "grade": 1, "flag": True, "day": "2024-01-25", "y": "a"},
        {"key": 3, "size": None, "word": "007", "grade": 2, "flag": True, "day": None, "y": "a"},
    ]


def test_only_gaps_are_filled():
    table = read("n,size,word,grade,flag,day\n5,,blue,9,,2024-01-02\n")
    x = Encoder(DATASET.spec).encode(table).x
    (row,) = fill_gaps(table, DATASET.spec, x, np.ones_like(x)).to_pylist()
    assert row == {"n": 5, "size": 1, "word": "blue", "grade": "9", "flag": True, "day": "2024-01-02"}


def test_filling_keeps_the_types_of_a_typed_file():
    sent = {name: [cell] * 2 for name, cell in ROW.items()} | {"size": [2**53 + 1, 1], "day": [date(2024, 1, 2), None]}
    table = read(parquet(sent | {"at": pa.array([1000, None], pa.timestamp("ns"))}))
    x = Encoder(DATASET.spec).encode(table).x
    filled = fill_gaps(table, DATASET.spec, x, np.ones_like(x)).to_pydict()
    assert filled == sent | {
        "day": [date(2024, 1, 2), date(1970, 1, 1)],
        "at": [datetime(1970, 1, 1, 0, 0, 0, 1), None],
    }


def test_csv_replies_run_no_formulas_and_change_nothing_else():
    formulas, ordinary = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1"], ["-5", "+1.5e3", "-", "a=b", '"a", b', "<b>"]
    table = pa.table({"=name": formulas, "a,b": ordinary, "n": [-1.5] * 6})
    header, *rows = csv.reader(io.StringIO(write_csv(table).decode()))
    assert header == ["'=name", "a,b", "n"]
    assert rows == [["'" + formula, text, "-1.5"] for formula, text in zip(formulas, ordinary, strict=True)]
    assert cells_by_column(read(write_parquet(table))) == table.to_pydict()


@pytest.mark.parametrize("n_rows", [2, 2000])
@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
def test_a_lone_formula_is_found_in_any_kind_of_text(n_rows, text_type):
    table = pa.table({"a": ["plain"] * n_rows, "b": pa.array(["plain"] * (n_rows - 1) + ["=1+1"], text_type)})
    assert write_csv(table).splitlines()[-1] == b'"plain","\'=1+1"'


@pytest.mark.parametrize("n_copies", [1, 1000])
@pytest.mark.parametrize("counts_type", [pa.int32(), pa.int64(), pa.float32()])
def test_typed_numbers_are_the_same_in_short_and_long_tables(n_copies, counts_type):
    dataset, _ = build("a,b,y\n1.5,2,x\n2.5,3,y\n")

    def file(*a):
        return parquet(pa.table({"b": pa.array([7, None, -3] * n_copies, counts_type), "a": list(a) * n_copies}))

    expected = [[0.1, 7], [None, None], [1e300, -3]] * n_copies
    assert [listed(row) for row in encode(dataset, file(0.1, None, 1e300)).x] == expected
    assert "'a'" in refusal("infinite_value", encode, dataset, file(0.1, np.inf, 1.0))


def test_the_largest_numbers_are_read_without_overflow():
    huge = [-1.7e308, -1.7e308, 1.0, 2.0, 1.7e308]
    dataset, _ = build(one_column(huge))
    assert listed(encode(dataset, [{"x": 1.7e308}, {"x": "1,000.5"}]).x) == [[1.7e308], [1000.5]]


def test_parquet_columns_that_the_model_does_not_need_are_not_read():
    dataset, _ = build("a,y\n1,u\n2,v\n")
    data = parquet({"A": [1.5], "note": ["intact"]}, write_page_checksum=True, compression=None)
    damaged = data.replace(b"intact", b"broken", 1)
    refusal("damaged_file", read, damaged)
    assert Encoder(dataset.spec).read(damaged, ReadOptions(), LIMITS).x.tolist() == [[1.5]]
