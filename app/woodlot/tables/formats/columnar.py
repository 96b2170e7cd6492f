"""Parquet and Arrow files. Their sizes are checked from their metadata, before anything is unpacked."""

import itertools
from collections.abc import Container, Sequence
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.ipc
import pyarrow.parquet

from woodlot.limits import Limits, claim_memory
from woodlot.tables.blocks import InBlock, arrow_cells, block_cells, field_cells, plan_blocks
from woodlot.tables.cells import clean_text
from woodlot.tables.column import table_workers
from woodlot.tables.formats.arrow_sizes import measure
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import check_unpacked_size, reporting_damage
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table, check_size, column_names, table_from_columns
from woodlot.tables.values import as_arrow, is_text

ARROW_FILE = b"ARROW1\0\0"

_THREADED_ROWS, _THREADED_CELLS = 2500, 50_000  # Arrow's own threads take a column each, so only long ones gain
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
        names, types = schema.names, schema.types
        leaves: Sequence[int] = range(len(names))
        if metadata.num_columns != len(names):
            column_names(names)  # refuses a name that two have
            by_name = {path[0]: leaf for leaf, path in enumerate(reader.column_paths)}
            leaves = [by_name[name] for name in names]

        def read_block(fields: Sequence[int]) -> list[Any]:
            return block_cells(reader.read_all([leaves[field] for field in fields], False))

        def read_others(fields: Sequence[int]) -> pa.Table:
            texts = [leaves[field] for field in fields if is_text(types[field])]
            is_threaded = n_rows >= _THREADED_ROWS and n_rows * len(fields) > _THREADED_CELLS
            arguments = [leaves[field] for field in fields], is_threaded
            try:
                # A long string can be repeated too, so each is kept once.
                return (opened(metadata=metadata, read_dictionary=texts) if texts else reader).read_all(*arguments)
            except OSError:
                # Arrow can't do that for delta encodings. Asking it for a column's encoding first is no option:
                # `RowGroupMetaData.column` aborts the process on damaged metadata.
                batches = reader.iter_batches(256, range(len(groups)), texts, use_threads=False)
                for n_bytes in itertools.accumulate(batch.nbytes for batch in batches):
                    _check_bytes(n_bytes, limits)  # such strings have no size on record
                return reader.read_all(*arguments)

        wanted = [at for at, name in enumerate(names) if needed is None or name in needed or _may_be_in(name, needed)]
        blocks = plan_blocks(types, wanted, n_rows)
        parts = table_workers().map(read_block, blocks)
        cells = field_cells(types, wanted, zip(blocks, parts, strict=True), read_others)
        index = _pandas_index(schema) if needed is None else ()  # needed columns are found by name, in any order
        return _to_table(names, cells, index, options, limits)


def _may_be_in(name: str, needed: Container[str]) -> bool:
    return not name or clean_text(name).casefold() in needed


def read_arrow(data: Data, options: ReadOptions, limits: Limits) -> Table:
    with reporting_damage("Arrow"):
        buffer = pa.py_buffer(data)
        is_file = data[: len(ARROW_FILE)] == ARROW_FILE
        reader = pyarrow.ipc.open_file(buffer) if is_file else pyarrow.ipc.open_stream(buffer)
        n_rows, n_bytes = measure(buffer, is_file=is_file)
        check_size(n_rows, len(reader.schema), limits)
        _check_bytes(n_bytes, limits)
        table = reader.read_all()
        return _to_table(table.schema.names, arrow_cells(table), _pandas_index(table.schema), options, limits)


def _check_bytes(n_bytes: int, limits: Limits) -> None:
    check_unpacked_size(n_bytes, limits)
    claim_memory("text", 2 * n_bytes)


def _to_table(names: list[str], cells: list[Any], index: Container[str], options: ReadOptions, limits: Limits) -> Table:
    pairs = list(zip(names, cells, strict=True))
    if index:  # pandas puts its index last here, but first in a CSV file
        pairs.sort(key=lambda pair: pair[0] not in index)
    table = table_from_columns(pairs, options, limits)
    # A dictionary's strings count once for each row.
    loose = (as_arrow(values) for values in table.cells.values() if not isinstance(values, InBlock))
    encoded = [values for values in loose if type(values.type) is pa.DictionaryType]
    sizes = (pc.binary_length(chunk.dictionary).take(chunk.indices) for values in encoded for chunk in values.chunks)
    _check_bytes(sum(pc.sum(each).as_py() or 0 for each in sizes), limits)
    return table


def _pandas_index(schema: pa.Schema) -> set[str]:
    try:
        return {name for name in orjson.loads(schema.metadata[b"pandas"])["index_columns"] if isinstance(name, str)}
    except TypeError, KeyError, ValueError:
        return set()
