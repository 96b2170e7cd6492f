"""Parquet and Arrow files. Their sizes are checked from their metadata, before anything is unpacked."""

import itertools
from collections.abc import Container
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.ipc
import pyarrow.parquet

from woodlot.limits import Limits, claim_memory
from woodlot.tables.cells import clean_text
from woodlot.tables.formats.arrow_sizes import measure
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import check_unpacked_size, reporting_damage
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table, check_size, table_from_columns
from woodlot.tables.values import as_arrow, is_text, is_usable

ARROW_FILE = b"ARROW1\0\0"

_THREADED_CELLS = 50_000
# Spark's INT96 times reach the year 9999, which nanoseconds can't. Buffering ahead gains nothing in memory.
_PARQUET_OPTIONS = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True, "pre_buffer": False}


def read_parquet(data: Data, options: ReadOptions, limits: Limits, needed: Container[str] | None) -> Table:
    def opened(**more: Any) -> pyarrow.parquet.ParquetReader:
        reader = pyarrow.parquet.ParquetReader()
        reader.open(pa.BufferReader(pa.py_buffer(data)), arrow_extensions_enabled=True, **_PARQUET_OPTIONS, **more)
        return reader

    with reporting_damage("Parquet"):
        reader = opened()
        metadata, schema = reader.metadata, reader.schema_arrow
        groups = [metadata.row_group(position) for position in range(metadata.num_row_groups)]
        n_rows = sum(group.num_rows for group in groups)
        check_size(n_rows, len(schema), limits)
        _check_bytes(sum(group.total_byte_size for group in groups), limits)

        # Nested columns, which have several leaves, are never read: a short list can be repeated into gigabytes.
        owners = schema.names if metadata.num_columns == len(schema) else [path[0] for path in reader.column_paths]
        types = dict(zip(schema.names, schema.types, strict=True))
        wanted = types if needed is None else {own for own in types if clean_text(own).casefold() in needed or not own}
        leaves = [leaf for leaf, own in enumerate(owners) if own in wanted and is_usable(types[own])]
        texts = [leaf for leaf in leaves if is_text(types[owners[leaf]])]
        threaded = n_rows * len(leaves) > _THREADED_CELLS
        try:
            # A long string can be repeated too, so each is kept once.
            read = (opened(metadata=metadata, read_dictionary=texts) if texts else reader).read_all(leaves, threaded)
        except OSError:
            # Arrow can't do that for delta encodings. Asking it for a column's encoding first is no option:
            # `RowGroupMetaData.column` aborts the process on damaged metadata.
            batches = reader.iter_batches(256, range(len(groups)), texts, use_threads=False)
            for n_bytes in itertools.accumulate(batch.nbytes for batch in batches):
                _check_bytes(n_bytes, limits)  # such strings have no size on record
            read = reader.read_all(leaves, threaded)
        return _to_table(schema, read, options, limits)


def read_arrow(data: Data, options: ReadOptions, limits: Limits) -> Table:
    with reporting_damage("Arrow"):
        buffer = pa.py_buffer(data)
        is_file = data[: len(ARROW_FILE)] == ARROW_FILE
        reader = pyarrow.ipc.open_file(buffer) if is_file else pyarrow.ipc.open_stream(buffer)
        n_rows, n_bytes = measure(buffer, is_file=is_file)
        check_size(n_rows, len(reader.schema), limits)
        _check_bytes(n_bytes, limits)
        return _to_table(reader.schema, reader.read_all(), options, limits)


def _check_bytes(n_bytes: int, limits: Limits) -> None:
    check_unpacked_size(n_bytes, limits)
    claim_memory("text", 2 * n_bytes)


def _to_table(schema: pa.Schema, read: pa.Table, options: ReadOptions, limits: Limits) -> Table:
    """`read` may lack the columns that are unusable or not needed."""
    columns = dict(zip(read.schema.names, read.columns, strict=True))
    # pandas puts its index last here, but first in a CSV file.
    names = sorted(schema.names, key=set(_pandas_index(schema)).__contains__, reverse=True)
    unread = pa.chunked_array([pa.nulls(len(read), pa.struct([]))])
    table = table_from_columns([(name, columns.get(name, unread)) for name in names], options, limits)
    # A dictionary's strings count once for each row.
    encoded = [values for values in map(as_arrow, table.columns.values()) if type(values.type) is pa.DictionaryType]
    sizes = (pc.binary_length(chunk.dictionary).take(chunk.indices) for values in encoded for chunk in values.chunks)
    _check_bytes(sum(pc.sum(each).as_py() or 0 for each in sizes), limits)
    return table


def _pandas_index(schema: pa.Schema) -> list[str]:
    try:
        return [name for name in orjson.loads(schema.metadata[b"pandas"])["index_columns"] if isinstance(name, str)]
    except (TypeError, KeyError, ValueError):
        return []
