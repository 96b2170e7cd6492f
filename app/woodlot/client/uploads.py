"""A table, in any form that a local model takes, as a file to send."""

import io
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, cast

from woodlot.errors import InvalidInputError
from woodlot.progress import ProgressBar

_BYTES_WORTH_COMPRESSING = 64 << 20
_CHUNK_BYTES = 1 << 20


class Upload:
    """What is left of a file. It can be sent again unless it is a pipe, whose `size` is None."""

    def __init__(self, file: BinaryIO, bar: ProgressBar) -> None:
        self._file, self._bar = file, bar
        self._start = file.tell() if file.seekable() else 0
        self.size = file.seek(0, io.SEEK_END) - self._start if file.seekable() else None

    def __iter__(self) -> Iterator[bytes]:
        if self.size is not None:
            self._file.seek(self._start)
        n_sent = 0
        while chunk := self._file.read(_CHUNK_BYTES):
            n_sent += len(chunk)
            self._bar.show("Uploading", n_sent / self.size if self.size else None)
            yield chunk
        self._bar.show("Reading the table")


def as_file(table: Any) -> AbstractContextManager[BinaryIO]:
    if isinstance(table, str | PathLike):
        return Path(table).open("rb")
    if isinstance(table, io.BufferedIOBase):
        return nullcontext(cast(BinaryIO, table))
    if isinstance(table, bytes | bytearray | memoryview):
        return io.BytesIO(table)
    if isinstance(table, list):
        return io.BytesIO(json.dumps(table, default=_cell).encode())
    return _arrow_file(table)


def _cell(value: Any) -> Any:
    """NumPy's scalars as Python's, pandas' gaps as null, and dates and decimals as text."""
    if hasattr(value, "dtype") and value.dtype.kind in "biuf":
        return value.tolist()
    return None if str(value) in ("<NA>", "NaT") else str(value)


def _arrow_file(frame: Any) -> BinaryIO:
    """Arrow's own format is many times quicker to write and to read than Parquet, most of all for wide tables."""
    import pyarrow as pa

    table, file = _arrow_table(frame), io.BytesIO()
    is_large = table.get_total_buffer_size() > _BYTES_WORTH_COMPRESSING
    with pa.ipc.new_stream(
        file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4" if is_large else None)
    ) as stream:
        stream.write_table(table)
    file.seek(0)
    return file


def _arrow_table(frame: Any) -> Any:
    import pyarrow as pa

    from woodlot.tables.values import as_arrow, frame_columns, to_values

    def column(cells: Any) -> Any:
        try:
            return cells if isinstance(cells, pa.ChunkedArray) else as_arrow(to_values(cells))
        except TypeError:  # the server says that it can't use a column of objects
            return pa.nulls(len(cells), pa.struct([]))

    pairs = frame_columns(frame)
    if len({len(cells) for _, cells in pairs}) > 1:
        raise InvalidInputError("ragged_row", "The columns differ in length.")
    return pa.table([column(cells) for _, cells in pairs], [str(name) for name, _ in pairs])
