"""Parquet and Arrow files. Their sizes are checked from their metadata, before anything is unpacked."""

import functools

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.ipc
import pyarrow.parquet

from woodlot.limits import Limits, claim_memory
from woodlot.tables.formats.arrow_sizes import measure
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import check_unpacked_size, reporting_damage
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table, check_size, column_names, table_from_columns
from woodlot.tables.values import is_text, is_usable

ARROW_FILE = b"ARROW1\0\0"

_THREADED_CELLS = 50_000


def read_parquet(data: Data, options: ReadOptions, limits: Limits) -> Table:
    with reporting_damage("Parquet"):
        # Spark's INT96 times reach the year 9999, which nanoseconds can't.
        open_file = functools.partial(
            pyarrow.parquet.ParquetFile,
            pa.BufferReader(pa.py_buffer(data)),
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        file = open_file()
        metadata, schema = file.metadata, file.schema_arrow
        groups = [metadata.row_group(position) for position in range(metadata.num_row_groups)]
        n_rows = sum(group.num_rows for group in groups)
        check_size(n_rows, len(schema), limits)
        _check_bytes(sum(group.total_byte_size for group in groups), limits)
        column_names(schema.names)  # before a name is taken to mean one column

        # Nested columns are never read: a short list can be repeated into gigabytes.
        leaves = {path[0]: leaf for leaf, path in enumerate(file.reader.column_paths)}
        usable = [leaves[field.name] for field in schema if is_usable(field.type)]
        texts = [leaves[field.name] for field in schema if is_text(field.type)]
        wanted = usable, n_rows * len(usable) > _THREADED_CELLS
        try:
            # A long string can be repeated too, so each is kept once.
            encoded = open_file(metadata=metadata, read_dictionary=texts) if texts else file
            read = encoded.reader.read_all(*wanted)
        except OSError:
            # Arrow can't do that for delta encodings. Asking it for a column's encoding first is no option:
            # `RowGroupMetaData.column` aborts the process on damaged metadata.
            n_bytes = 0  # such strings have no size on record, so they are measured first, without being kept
            for batch in file.reader.iter_batches(256, range(file.num_row_groups), texts, use_threads=False):
                n_bytes += batch.nbytes
                _check_bytes(n_bytes, limits)
            read = file.reader.read_all(*wanted)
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


def _spelled_out_size(values: pa.ChunkedArray) -> int:
    """The bytes of a dictionary's strings, counted once for each row."""
    if not pa.types.is_dictionary(values.type):
        return 0
    return sum(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0 for chunk in values.chunks)


def _to_table(schema: pa.Schema, read: pa.Table, options: ReadOptions, limits: Limits) -> Table:
    """`read` may lack the schema's unusable columns."""
    columns = dict(zip(read.column_names, read.columns, strict=True))
    # pandas puts its index last here, but first in a CSV file.
    names = sorted(schema.names, key=set(_pandas_index(schema)).__contains__, reverse=True)
    unread = pa.chunked_array([pa.nulls(len(read), pa.struct([]))])
    table = table_from_columns([(name, columns.get(name, unread)) for name in names], options, limits)
    _check_bytes(sum(map(_spelled_out_size, table.columns.values())), limits)
    return table


def _pandas_index(schema: pa.Schema) -> list[str]:
    try:
        return [name for name in orjson.loads(schema.metadata[b"pandas"])["index_columns"] if isinstance(name, str)]
    except (TypeError, KeyError, ValueError):
        return []
