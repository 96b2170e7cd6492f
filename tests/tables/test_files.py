"""Files that are odd, broken or too large."""

import gzip
import random

import pyarrow as pa
import pytest
from pydantic import ValidationError

from tests.tables.forms import FORMS, zipped
from tests.tables.support import arrow, build, cells_by_column, listed, parquet, read, refusal, to_bytes, workbook
from woodlot.errors import WoodlotError
from woodlot.limits import MIB, Limits
from woodlot.tables.options import ReadOptions


def cells(source, **options):
    return cells_by_column(read(source, **options))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gb18030", ["年龄", "收入", "城市", "类别"]),
        ("big5", ["年齡", "收入", "城市", "類別"]),
        ("shift_jis", ["年齢", "収入", "都市", "クラス"]),
        ("cp949", ["나이", "소득", "도시", "종류"]),
        ("cp1251", ["возраст", "доход", "город", "класс"]),
        ("cp1252", ["Größe", "prix (€)", "año", "qualité"]),
        ("cp1252", ["temp °C", "a", "b", "c"]),
        ("cp1252", ["café", "a", "b", "c"]),
    ],
)
def test_headers_in_legacy_encodings(encoding, names):
    table = read((",".join(names) + "\n1,2,3,4" * 500).encode(encoding))
    assert table.names == names
    assert "encoding" in table.warnings[0]


def test_an_accent_late_in_a_long_file():
    assert cells(("x,y\n" + "1,a\n" * 50_000 + "2,café\n").encode("cp1252"))["y"][-1] == "café"


def test_a_wrong_encoding_names_the_line():
    assert "Line 3" in refusal("invalid_encoding", read, "x\na\né".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("bad", ["1,2", "1,2,3,4", "1", "a,b,c,d,e,f,g"])
@pytest.mark.parametrize("before", [0, 2, 5000])
def test_a_ragged_row_names_its_line(bad, before):
    text = "a,b,y\n" + "1,2,3\n" * before + "\n" + bad + "\n" + "1,2,3\n" * 3
    assert f"Line {before + 3} " in refusal("ragged_row", read, text)


@pytest.mark.parametrize(
    "text",
    [
        "a,y,\n1,2,\n3,4,5\n6,7,\n",  # spills past a trailing delimiter
        "name,y\nSmith, John,1\nJones, Ann,2\nLee, Bo,3\n",  # every row is too long, but not by R's row names
        "id,y\n1,5,6\n2,7,8\n3,9,9\n",
    ],
)
def test_a_field_too_many_is_never_absorbed(text):
    refusal("ragged_row", read, text)


@pytest.mark.parametrize("text", ['x,y\n1,a\n2,"b\n3,c\n4,d\n', 'x,y\n1,a\n"2,b\n3,c\n"4,d\n'])
def test_a_stray_quote_does_not_swallow_rows(text):
    assert "Line 3" in refusal("unclosed_quote", read, text)


@pytest.mark.parametrize(
    ("written", "meant"),
    [('12" pipe', '12" pipe'), ('"12"" pipe"', '12" pipe'), ('"12\\" pipe"', '12" pipe'), ('"a\nb, c"', "a\nb, c")],
)
def test_quotes(written, meant):
    assert cells(f"x,y\n{written},1\n{written},2\nC:\\\\,3\n".replace("C:\\\\", "z"))["x"] == [meant, meant, "z"]


@pytest.mark.parametrize("source", ["a,b, a\n1,2,3", {"columns": ["a", "a"], "rows": [[1, 2]]}])
def test_two_columns_with_one_name(source):
    assert "'a'" in refusal("duplicate_column", read, source)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Weight, kg;Height, cm\n1,5;2,5\n", ["Weight, kg", "Height, cm"]),
        ("a,tags\n1,x;y;z\n2,u;v;w\n", ["a", "tags"]),
        ("first name\nAnn Lee\nBo Ray\n", ["first name"]),
        ("a   b\n1.5   2\n10    3\n", ["a", "b"]),
        ("[mm],{id}\n1,2\n", ["[mm]", "{id}"]),
        ("PAR1,PAR2\n1,2\n", ["PAR1", "PAR2"]),
        ("#,name\n1,a\n", ["#", "name"]),
        ("Spectra\nid,400,410\na,1,2\n", ["id", "400", "410"]),
        (",b,c\nu,v,w\nx,y,z\n", ["Unnamed: 0", "b", "c"]),
    ],
)
def test_delimiter_and_header(text, names):
    assert read(text).names == names


def test_options_overrule_the_guesses():
    assert cells("k:v\nby:me\nx:y\n1:2\n", delimiter=":", header_row=3) == {"x": ["1"], "y": ["2"]}
    assert cells(workbook(A=[["k", "v"], ["x", "y"], [1, 2]]), header_row=2) == {"x": [1], "y": [2]}
    refusal("empty_table", read, "x\n1\n", header_row=9)


@pytest.mark.parametrize(
    "option",
    [{"delimiter": "ab"}, {"encoding": "rot13"}, {"encoding": "punycode"}, {"date_format": "%Q"}, {"decimal": ";"}],
)
def test_bad_reading_options(option):
    with pytest.raises(ValidationError):
        ReadOptions(**option)


def test_skipped_text_is_reported():
    assert "'Sales'" in read("Sales\n\nx,y\n1,2\n").warnings[0]
    assert "line 5" in read("k,x\na,1\nb,2\nc,3\nTotal,6\n").warnings[0]
    assert read("k,x\na,1\nb,2\nc,3\nTotal,7\n").n_rows == 4


def test_late_values_are_kept():
    dataset, _ = build("x,y\n" + "".join(f"{row % 7},{row % 2}\n" for row in range(25_000)) + "0.4,1\n")
    assert dataset.examples.x[-1, 0] == 0.4
    records = [{"x": row % 7, "y": row % 2} for row in range(1500)] + [{"x": 0.4, "y": 1, "late": 5}]
    sheet = [["x", "y", "late"], *(list(record.values()) for record in records)]
    for source in (records, "\n".join(to_bytes(record).decode() for record in records), workbook(A=sheet)):
        assert listed(build(source)[0].examples.x[-2:]) == [[1, None], [0.4, 5]]


def test_sheets():
    book = workbook(First=[["x"], [1]], Second=[["z"], [2]], Third=[])
    table = read(book)
    assert table.names == ["x"]
    assert "'Second', 'Third'" in table.warnings[0]
    assert read(book, sheet="second").names == read(book, sheet=2).names == ["z"]
    assert "'First'" in refusal("unknown_sheet", read, book, sheet="Fourth")


def test_a_far_off_cell_is_refused():
    book = workbook(lambda book: book["A"].cell(1_048_576, 16_384, "x"), A=[["x", "y"], [1, 2]])
    assert "stray cell" in refusal("sheet_too_large", read, book)


ONES = pa.table({"x": [1] * 1000, "y": [1] * 1000})
LONG = ["x" * 10_000] * 1000


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_rows": 999}, "too_many_rows"),
        ({"max_columns": 1}, "too_many_columns"),
        ({"max_cells": 1999}, "too_many_cells"),
    ],
)
def test_size_limits_hold_in_every_format(limit, code):
    text = "x,y\n" + "1,1\n\n" * 1000
    sources = [text, text.replace(",1", ', "1"'), parquet(ONES), arrow(ONES), ONES.to_pylist(), ONES.to_pydict()]
    for source in [*sources, workbook(A=[["x", "y"], *[[1, 1]] * 1000])]:
        assert f"WOODLOT_{next(iter(limit)).upper()}" in refusal(code, read, source, Limits(**limit))
    for source in sources:
        assert read(source, Limits(max_rows=1000, max_columns=2, max_cells=2000)).n_rows == 1000


@pytest.mark.parametrize(
    "bomb",
    [
        lambda: gzip.compress("\n".join(LONG).encode(), 1),
        lambda: zipped("\n".join(LONG)),
        lambda: workbook(A=[[f"{row}{text}"] for row, text in enumerate(LONG[:200])]),
        lambda: parquet({"x": LONG}),
        lambda: parquet({"x": LONG}, use_dictionary=False, compression="zstd"),
        lambda: parquet({"x": LONG}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
        lambda: arrow(pa.table({"x": LONG}), compression="zstd"),
        lambda: arrow(pa.table({"x": LONG}), pa.ipc.new_stream, "lz4"),
        lambda: arrow(pa.table({"x": pa.array(LONG).dictionary_encode()})),
    ],
)
def test_a_small_file_that_unpacks_past_the_limit(bomb):
    data = bomb()
    assert len(data) < MIB / 4
    assert "WOODLOT_MAX_UNPACKED_BYTES" in refusal("unpacked_too_large", read, data, Limits(max_unpacked_bytes=MIB))


def test_unpacking_stops_at_other_limits_too():
    refusal("too_many_rows", read, gzip.compress(b"1\n" * 4 * MIB, 1)[:-9], Limits(max_rows=1000))
    refusal("unpacked_too_large", read, gzip.compress(b"1" * 8 * MIB, 1)[:-9], Limits(max_json_bytes=MIB))


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (b"", "empty_table"),
        (" \n\n", "empty_table"),
        ("x,y\n", "empty_table"),
        ({"rows": []}, "empty_table"),
        (b"%PDF-1.7", "unsupported_format"),
        ("```csv\nx,y\n1,2\n```", "unsupported_format"),
        ("<!DOCTYPE html>", "unsupported_format"),
        (bytes(range(256)) * 9, "unsupported_format"),
        ('{"rows": [{"x": 1,}]}', "invalid_json"),
        ('[{"x": "\\ud800"}]', "invalid_json"),
        ("[" * 100_000, "invalid_json"),
        ({"rows": 3}, "invalid_table"),
        ({"rows": [[1, 2]]}, "invalid_table"),
        ({"rows": [{"x": 1}, 2]}, "invalid_table"),
        ({"columns": ["x", "y"], "rows": [[1, 2], [3]]}, "ragged_row"),
        ({"x": [1, 2], "y": [3]}, "ragged_row"),
        ([{"x": 1, "y": 1}, {"x": [2], "y": 2}], "invalid_value"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_table(source, code):
    refusal(code, build, source)


@pytest.mark.parametrize("form", ["gzip", "xz", "bzip2", "zip", "parquet", "arrow file", "arrow stream", "xlsx"])
def test_a_file_cut_short(form):
    refusal("damaged_file", read, FORMS[form]()[:-40])


@pytest.mark.parametrize("form", ["write.table", "german", "utf-16", "zip", "parquet", "feather", "json orient split"])
def test_damage_never_raises_anything_else(form):
    draw, original, n_refused = random.Random(form), to_bytes(FORMS[form]()), 0
    for _ in range(40):
        data = bytearray(original)
        for _ in range(draw.randint(1, 6)):
            data[draw.randrange(len(data))] = draw.choice(b'\0\xff\x80"\n,;-9e ')
        try:
            build(bytes(data))
        except WoodlotError:
            n_refused += 1
    assert n_refused


def test_no_byte_of_a_parquet_footer_can_stop_the_process():
    original, n_refused = parquet({"x": ["a", None]}, store_schema=False), 0
    for position in range(len(original) - 200, len(original)):
        for byte in (0, 0x16):
            try:
                read(original[:position] + bytes([byte]) + original[position + 1 :])
            except WoodlotError:
                n_refused += 1
    assert n_refused
