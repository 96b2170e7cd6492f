"""Short ways to read, train on and encode a table."""

import io
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from woodlot.errors import WoodlotError
from woodlot.limits import Limits
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.reading import read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.values import as_arrow

LIMITS = Limits()


def to_bytes(source):
    """Text is a file as it stands. A list or a dict is JSON."""
    if isinstance(source, list | dict):
        source = json.dumps(source)
    return source.encode() if isinstance(source, str) else source


def read(source, limits=LIMITS, **options):
    return read_table(to_bytes(source), ReadOptions(**options), limits)


def build(source, target="y", limits=LIMITS, **options):
    """The dataset and the warnings."""
    reading = {name: options.pop(name) for name in ReadOptions.model_fields if name in options}
    return build_dataset(read(source, limits, **reading), ColumnOptions(target=target, **options), limits)


def encode(dataset, source, **options):
    return Encoder(dataset.spec).encode(read(source, **options))


def one_column(cells, delimiter=",", name="x"):
    """A file with those cells in a column, beside a target."""
    quoted = [f'"{cell}"' if delimiter in str(cell) else cell for cell in cells]
    return f"{name}{delimiter}y\n" + "".join(f"{cell}{delimiter}{'ab'[row % 2]}\n" for row, cell in enumerate(quoted))


def feature_of(cells, delimiter=",", **options):
    """The spec and the values of such a column, with None for a gap."""
    dataset, _ = build(one_column(cells, delimiter), **options)
    return dataset.spec.features[0], listed(dataset.examples.x[:, 0])


def listed(values):
    return np.where(np.isnan(values), None, values).tolist()


def refusal(code, function, *arguments, **options):
    """The detail of the error that the call raises."""
    with pytest.raises(WoodlotError) as caught:
        function(*arguments, **options)
    assert caught.value.code == code, caught.value.detail
    return caught.value.detail


def parquet(columns, **options):
    sink = io.BytesIO()
    pyarrow.parquet.write_table(columns if isinstance(columns, pa.Table) else pa.table(columns), sink, **options)
    return sink.getvalue()


def arrow(table, writer=pa.ipc.new_file, compression=None):
    sink = io.BytesIO()
    with writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(table, max_chunksize=max(25, table.num_rows // 4))
    return sink.getvalue()


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    sink = io.BytesIO()
    book.save(sink)
    return sink.getvalue()


def cells_by_column(table):
    """A column of mixed types becomes text."""
    return {name: as_arrow(values).to_pylist() for name, values in table.columns.items()}
