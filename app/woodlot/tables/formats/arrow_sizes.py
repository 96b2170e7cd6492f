"""How large an Arrow file is once unpacked.

Arrow allocates whatever a compressed buffer declares, and has no call that reads those sizes first. They are in the
FlatBuffers tables of its format: Footer in File.fbs, and Message, DictionaryBatch and RecordBatch in Message.fbs.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.ipc


class _FlatTable(NamedTuple):
    data: memoryview
    start: int

    def _read(self, layout: str, offset: int) -> int:
        return int(struct.unpack_from(layout, self.data, offset)[0])

    def _field(self, number: int) -> int:
        """Where the field is, or 0 if it is absent."""
        slots = self.start - self._read("<i", self.start)
        offset = self._read("<H", slots + 4 + 2 * number) if 4 + 2 * number < self._read("<H", slots) else 0
        return offset and self.start + offset

    def integer(self, number: int) -> int:
        field = self._field(number)
        return field and self._read("<q", field)

    def child(self, number: int) -> _FlatTable:
        """Its `start` is 0 if it is absent."""
        field = self._field(number)
        return _FlatTable(self.data, field and field + self._read("<I", field))

    def structs(self, number: int, layout: str) -> Iterator[tuple[Any, ...]]:
        start = self.child(number).start
        size = start and self._read("<I", start) * struct.calcsize(layout)
        return struct.iter_unpack(layout, self.data[start + 4 : start + 4 + size])


def _root(buffer: pa.Buffer) -> _FlatTable:
    return _FlatTable(memoryview(buffer), struct.unpack_from("<I", buffer)[0])


def measure(buffer: pa.Buffer, *, is_file: bool) -> tuple[int, int]:
    """The number of rows, and of bytes."""
    n_rows = n_bytes = 0
    for message in _file_messages(buffer) if is_file else pyarrow.ipc.MessageReader.open_stream(buffer):
        if message.type not in ("record batch", "dictionary"):
            continue
        batch = _root(message.metadata).child(2)  # header
        if message.type == "dictionary":
            batch = batch.child(1)  # data
        else:
            n_rows += max(batch.integer(0), 0)  # length
        is_compressed = batch.child(3).start  # compression
        for offset, length in batch.structs(2, "<qq"):  # buffers
            declared = struct.unpack_from("<q", message.body, offset)[0] if is_compressed and length else 0
            n_bytes += max(declared, length, 0)
    return n_rows, n_bytes


def _file_messages(buffer: pa.Buffer) -> Iterator[pa.Message]:
    end = buffer.size - 10  # the footer's length and the closing mark follow it
    footer = _root(buffer[end - struct.unpack_from("<i", buffer, end)[0] : end])
    for blocks in (2, 3):  # dictionaries, recordBatches
        for offset, _, _ in footer.structs(blocks, "<qi4xq"):
            yield pyarrow.ipc.read_message(buffer[offset:])
