"""Columns that are read in blocks, against the same columns read one by one."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest

from tests.tables.support import LIMITS, listed
from woodlot.errors import InvalidInputError
from woodlot.forest.workers import Workers
from woodlot.tables import blocks, column
from woodlot.tables.cells import clean_text, clean_texts
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats import columnar
from woodlot.tables.formats.reading import read_table
from woodlot.tables.infer.inference import build_dataset, preview_columns
from woodlot.tables.infer.quantities import read_blocks
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.table import table_from_columns

GAPS = ReadOptions(missing_values=["-3"])


def feather(frame):
    sink = pa.BufferOutputStream()
    pyarrow.feather.write_feather(frame, sink, chunksize=15)
    return bytes(sink.getvalue())


WRITERS = {
    "parquet": lambda frame: frame.to_parquet(row_group_size=15),
    "arrow file": feather,
    "arrow": pa.table,
    "polars": pl.from_pandas,
    "pandas": lambda frame: frame,
    "csv": lambda frame: frame.drop(columns="nested").to_csv(index=False, na_rep="NA").encode(),
}


@pytest.fixture
def frame():
    """Several blocks' worth of every type of number, with other columns among them."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(40, 400)).round(3)).add_prefix("x")
    frame.iloc[5:9, ::7] = np.nan
    types = ["float32", "int8", "uint16", "int64", "uint64", "Int32"]
    for at in range(1, 400, 3):
        name, own = f"x{at}", types[at // 3 % len(types)]
        frame[name] = (frame[name] if own == "float32" else frame[name].abs().mul(9).fillna(1).round()).astype(own)
    frame.loc[3, "x16"], frame.loc[4, "x10"] = pd.NA, -3
    frame = frame.copy()
    frame.insert(2, "nested", [{"a": 1, "b": 2}] * 40)
    frame.insert(200, "y", ["a", "b"] * 20)
    return frame.assign(id=range(40), big=2**60 + frame.index % 2)


def train(source):
    return build_dataset(read_table(source, GAPS, LIMITS), ColumnOptions(target="y", ignore=["x9", "x300"]), LIMITS)


@pytest.mark.parametrize("writer", WRITERS)
def test_blocks_give_what_single_columns_give(frame, writer, monkeypatch):
    source, reordered = WRITERS[writer](frame), WRITERS[writer](frame.iloc[:, ::-1])
    table = read_table(source, GAPS, LIMITS)
    assert sum(len(names) for names, _ in read_blocks(table, table.names, ())) == 402
    assert writer == "csv" or isinstance(table.cells["x0"], blocks.InBlock)
    (in_blocks, warnings), preview = train(source), preview_columns(table)
    encoded = Encoder(in_blocks.spec).read(reordered, ReadOptions(), LIMITS)
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 0)
    singly, expected = train(source)
    assert (in_blocks.spec, warnings, preview) == (singly.spec, expected, preview_columns(table))
    assert listed(in_blocks.examples.x) == listed(encoded.x) == listed(singly.examples.x)


@pytest.mark.parametrize("writer", WRITERS)
def test_an_infinite_number_in_a_block_is_named(frame, writer):
    frame.loc[17, "x201"] = np.inf
    with pytest.raises(InvalidInputError, match=r"'x201' has 'inf' in row 17"):
        train(WRITERS[writer](frame))


def test_threads_read_the_blocks_that_one_does(frame, monkeypatch):
    monkeypatch.setattr(columnar, "_THREADED_ROWS", 0)
    monkeypatch.setattr(column, "_PARALLEL_CELLS", 0)
    source, found = WRITERS["parquet"](frame), []
    for n_threads in (1, 8):
        monkeypatch.setattr(column, "_workers", {pa.cpu_count(): Workers(n_threads)}.get)
        found.append(listed(train(source)[0].examples.x))
    assert found[0] == found[1]


def test_a_date_format_leaves_typed_numbers_in_blocks_and_lets_digits_be_dates(frame):
    frame["day"], options = (20240100 + frame.index % 28 + 1).astype(str), ReadOptions(date_format="%Y%m%d")
    for writer, n_in_blocks in (("parquet", 402), ("csv", 0)):
        table = read_table(WRITERS[writer](frame), options, LIMITS)
        assert sum(len(names) for names, _ in read_blocks(table, table.names, ())) == n_in_blocks
        assert build_dataset(table, ColumnOptions(target="y"), LIMITS)[0].spec.features[-1].type == "datetime"


def test_one_column_of_a_wide_table_can_prove_its_decimal_mark(frame):
    frame = frame.filter(like="x").round().assign(proof="1,5", doubtful=["1,250", "2,500"] * 20, y=["a", "b"] * 20)
    dataset, _ = train(frame.to_csv(sep="\t", index=False, float_format="%.0f").encode())
    assert dataset.examples.x[:2, -1].tolist() == [1.25, 2.5]


def test_the_extremes_of_any_two_types_survive_sharing_a_block():
    ranges = {code: np.finfo(code) if code == "d" else np.iinfo(code) for code in "bBhHiIqQd"}
    columns = {code: np.array([each.min, each.max, 1], code) for code, each in ranges.items()}
    for pair in itertools.product(columns.values(), repeat=2):
        table = read_table(pa.table(list(pair), ["a", "b"]), ReadOptions(), LIMITS)
        numbers = np.vstack([numbers for _, numbers in read_blocks(table, table.names, ())])
        assert numbers.tolist() == [each.astype(float).tolist() for each in pair]
        assert [table.columns[name] for name in "ab"] == [pa.chunked_array([each]) for each in pair]


@pytest.mark.parametrize("writer", ["parquet", "arrow"])
def test_columns_leave_a_block_as_they_came(writer):
    columns = {"small": [1, None, -3], "large": [2**53 + 1, 0, None], "single": pa.array([5.1, None, 1e-30], "float32")}
    for names, is_in_block in ((["small", "single"], True), (["small", "large"], False)):
        sent = pa.table({name: columns[name] for name in names})
        table = read_table(WRITERS[writer](sent.to_pandas(types_mapper=pd.ArrowDtype)), ReadOptions(), LIMITS)
        assert isinstance(table.cells["small"], blocks.InBlock) == is_in_block
        assert [table.columns[name] for name in names] == sent.columns


@pytest.mark.parametrize("writer", ["parquet", "arrow file", "arrow", "pandas"])
def test_blocks_outlast_leaving_rows_out_and_matching_names(frame, writer):
    table = read_table(WRITERS[writer](frame), ReadOptions(), LIMITS).without([0, 7]).matching(["X0"])
    assert isinstance(table.cells["X0"], blocks.InBlock)
    np.testing.assert_array_equal(table.columns["X0"], frame["x0"].drop([0, 7]))
    with pytest.raises(InvalidInputError, match="has no rows"):
        train(WRITERS[writer](frame[:0]))


def test_blocks_of_different_lengths_are_refused():
    cells = [*blocks.block_cells(pa.table({"a": [1, 2, 3]})), *blocks.block_cells(pa.table({"b": [1, 2]}))]
    with pytest.raises(InvalidInputError, match="'b' has 2 values"):
        table_from_columns(zip("ab", cells, strict=True), ReadOptions(), LIMITS)


def test_names_are_cleaned_together_as_they_are_one_by_one():
    random, pieces = np.random.default_rng(0), ["a", "=", '"', " ", "\0", "\r", "\n", "\xa0", "e\u0301", "x.1", "~"]
    for _ in range(2000):
        names = ["".join(pieces[at] for at in random.integers(len(pieces), size=random.integers(4))) for _ in "ab"]
        assert clean_texts(names) == list(map(clean_text, names))
