"""Tables that are already in memory."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.tables.forms import FRAME, RECORDS, TABLE
from tests.tables.support import LIMITS, build, listed, parquet, refusal
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.reading import read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions, ReadOptions

EXPECTED, _ = build(parquet(TABLE))
SOURCES = {
    "pandas": FRAME,
    "pandas with an index": FRAME.set_axis([f"row {row}" for row in FRAME.index]),
    "pandas categoricals": FRAME.astype({"city": "category", "y": "category", "area": "category"}),
    "pandas nullable": FRAME.convert_dtypes(),
    "pandas on arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "pandas objects": FRAME.convert_dtypes().astype(object),
    "polars": pl.from_arrow(TABLE),
    "polars categoricals": pl.from_arrow(TABLE).cast({"city": pl.Categorical, "y": pl.Enum(["house", "flat"])}),
    "arrow": TABLE,
    "arrow batch": TABLE.to_batches()[0],
    "rows": RECORDS,
    "rows of timestamps and NaN": FRAME.to_dict("records"),
    "lists": TABLE.to_pydict(),
    "arrays": {name: FRAME[name].to_numpy() for name in FRAME},
}


def train_on(source):
    return build_dataset(read_table(source, ReadOptions(), LIMITS), ColumnOptions(target="y"), LIMITS)[0]


@pytest.mark.parametrize("name", SOURCES)
def test_each_gives_what_parquet_gives(name):
    dataset = train_on(SOURCES[name])
    assert dataset.spec == EXPECTED.spec
    np.testing.assert_array_equal(dataset.examples.x, EXPECTED.examples.x)
    encoded = Encoder(EXPECTED.spec).read(SOURCES[name], ReadOptions(), LIMITS)
    np.testing.assert_array_equal(encoded.x, EXPECTED.examples.x)


def test_a_path_may_be_text(tmp_path):
    (tmp_path / "table").write_bytes(parquet(TABLE))
    assert train_on(str(tmp_path / "table")).spec == EXPECTED.spec


def test_mixed_objects_and_names_that_are_no_text():
    frame = pd.DataFrame({0: [1, "2.5", Decimal("3"), np.int8(4), pd.NA], "at": [[1]] * 5, "y": list("aabbb")})
    dataset = train_on(frame)
    assert listed(dataset.examples.x[:, 0]) == [1, 2.5, 3, 4, None]
    assert (dataset.spec.features[0].name, dataset.spec.ignored[0].name) == ("0", "at")


@pytest.mark.parametrize("source", [np.ones((2, 2)), {"x": 1, "y": "a"}, FRAME.y, None])
def test_what_is_no_table(source):
    refusal("invalid_table", train_on, source)


def test_a_table_that_was_read_takes_the_new_options():
    options = ReadOptions(missing_values=["-1"])
    assert read_table(read_table(TABLE, ReadOptions(), LIMITS), options, LIMITS).options == options
