"""Parquet and Arrow files. Their sizes are checked from their metadata, before anything is unpacked."""

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.ipc
import pyarrow.parquet

from woodlot.limits import Limits
from woodlot.tables.formats.arrow_sizes import measure
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import check_unpacked_size, reporting_damage
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table, check_size, column_names

ARROW_FILE = b"ARROW1\0\0"

_THREADED_CELLS = 50_000
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_parquet(data: Data, options: ReadOptions, limits: Limits) -> Table:
    with reporting_damage("Parquet"):
        source = pa.BufferReader(pa.py_buffer(data))
        file = pyarrow.parquet.ParquetFile(source)
        metadata, schema = file.metadata, file.schema_arrow
        groups = [metadata.row_group(position) for position in range(metadata.num_row_groups)]
        n_rows = sum(group.num_rows for group in groups)
        check_size(n_rows, len(schema), limits)
        check_unpacked_size(sum(group.total_byte_size for group in groups), limits)
        column_names(schema.names)

        # Nested columns are never read: a short list can be repeated into gigabytes.
        leaves = {path[0]: leaf for leaf, path in enumerate(file.reader.column_paths)}
        usable = [leaves[field.name] for field in schema if _is_usable(field.type)]
        texts = [leaves[field.name] for field in schema if _is_text(field.type)]
        wanted = usable, n_rows * len(usable) > _THREADED_CELLS
        try:
            # A long string can be repeated too, so each is kept once.
            encoded = pyarrow.parquet.ParquetFile(source, metadata=metadata, read_dictionary=texts) if texts else file
            read = encoded.reader.read_all(*wanted)
        except OSError:
            # Arrow can't do that for delta encodings. Asking it for a column's encoding first is no option:
            # `RowGroupMetaData.column` aborts the process on damaged metadata.
            n_bytes = 0  # such strings have no size on record, so they are measured first, without being kept
            for batch in file.reader.iter_batches(256, range(file.num_row_groups), texts, use_threads=False):
                n_bytes += batch.nbytes
                check_unpacked_size(n_bytes, limits)
            read = file.reader.read_all(*wanted)
        return _to_table(schema, read, options, limits)


def read_arrow(data: Data, options: ReadOptions, limits: Limits) -> Table:
    with reporting_damage("Arrow"):
        buffer = pa.py_buffer(data)
        is_file = data[: len(ARROW_FILE)] == ARROW_FILE
        reader = pyarrow.ipc.open_file(buffer) if is_file else pyarrow.ipc.open_stream(buffer)
        n_rows, n_bytes = measure(buffer, is_file=is_file)
        check_size(n_rows, len(reader.schema), limits)
        check_unpacked_size(n_bytes, limits)
        return _to_table(reader.schema, reader.read_all(), options, limits)


def _spelled_out_size(values: pa.ChunkedArray) -> int:
    """The bytes of a dictionary's strings, counted once for each row."""
    if not pa.types.is_dictionary(values.type):
        return 0
    return sum(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0 for chunk in values.chunks)


def _is_text(arrow_type: pa.DataType) -> bool:
    return str(arrow_type).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def _is_usable(arrow_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(arrow_type):
        return _is_usable(arrow_type.value_type)
    if pa.types.is_primitive(arrow_type):
        return not pa.types.is_interval(arrow_type)
    is_known = pa.types.is_decimal(arrow_type) or pa.types.is_null(arrow_type) or isinstance(arrow_type, pa.UuidType)
    return is_known or _is_text(arrow_type)


def _to_table(schema: pa.Schema, read: pa.Table, options: ReadOptions, limits: Limits) -> Table:
    """`read` may lack the schema's unusable columns."""
    columns, unusable = {}, {}
    for name, field in zip(column_names(schema.names), schema, strict=True):
        values = _simplify(read[field.name]) if _is_usable(field.type) else None
        if values is None:
            values, unusable[name] = pa.chunked_array([pa.nulls(len(read))]), f"values of type {str(field.type)[:60]}"
        columns[name] = values
    check_unpacked_size(sum(map(_spelled_out_size, columns.values())), limits)
    # pandas puts its index last here, but first in a CSV file.
    first = {name: columns[name] for name in _pandas_index(schema) if name in columns}
    return Table(first | columns, len(read), options, unusable=unusable)


def _pandas_index(schema: pa.Schema) -> list[str]:
    try:
        return [name for name in orjson.loads(schema.metadata[b"pandas"])["index_columns"] if isinstance(name, str)]
    except (TypeError, KeyError, ValueError):
        return []


def _simplify(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """As booleans, numbers, timestamps or text. None for bytes that are not text."""
    arrow_type = values.type
    if pa.types.is_float64(arrow_type) or pa.types.is_integer(arrow_type):
        values.validate()
        return values
    values.validate(full=True)
    if pa.types.is_dictionary(arrow_type) and not _is_text(arrow_type.value_type):
        return _simplify(values.cast(arrow_type.value_type))
    if pa.types.is_dictionary(arrow_type) or _is_text(arrow_type):
        return _to_text(values)
    if pa.types.is_time(arrow_type) or pa.types.is_duration(arrow_type):
        counts = values.cast(pa.int32() if arrow_type.bit_width == 32 else pa.int64())
        return pc.divide(counts.cast(pa.float64(), safe=False), _PER_SECOND[arrow_type.unit])
    if pa.types.is_decimal(arrow_type):
        return _from_decimals(values)
    if isinstance(arrow_type, pa.UuidType):
        return pa.chunked_array([[value and str(value) for value in values.to_pylist()]], pa.string())
    return values.cast(pa.float32()) if pa.types.is_float16(arrow_type) else values


def _to_text(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        if not pa.types.is_dictionary(values.type):
            return values if pa.types.is_string(values.type) else values.cast(pa.large_string())
        encoded = values.cast(pa.dictionary(pa.int32(), pa.large_string()))
    except pa.ArrowInvalid:
        return None
    return pa.chunked_array(map(_null_in_indices, encoded.chunks), encoded.type)


def _null_in_indices(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    """Arrow can't merge dictionaries that hold a null."""
    if not chunk.dictionary.null_count:
        return chunk
    indices = pc.if_else(chunk.dictionary.is_valid().take(chunk.indices), chunk.indices, None)
    return pa.DictionaryArray.from_arrays(indices, chunk.dictionary.fill_null(""))


def _from_decimals(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Through text, which gives the nearest double and keeps long codes whole."""
    text = values.cast(pa.string())
    if values.type.scale:
        return text.cast(pa.float64())
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:
        return text
