"""Compressed files, unpacked to disk under the limits."""

import bz2
import errno
import gzip
import io
import lzma
import mmap
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from woodlot.errors import InvalidInputError, TooLargeError, WoodlotError
from woodlot.limits import Limits, setting_name
from woodlot.tables.formats.text import Data, unsupported_format
from woodlot.tables.table import check_line_count

ZIP = b"PK\x03\x04"

_CHUNK_BYTES = 4 << 20
_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    ZIP: lambda stream: _open_only_member(stream),
}
_BINARY_TABLE = re.compile(rb"PAR1|ARROW1|\xff\xff\xff\xff|PK\x03\x04")


def map_file(file: IO[bytes]) -> Data:
    """The file's bytes without reading them into the heap. They outlive the file."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.seek(0, io.SEEK_END) else b""


def check_unpacked_size(n_bytes: int, limits: Limits, limit: str = "max_unpacked_bytes") -> None:
    if n_bytes > (most := getattr(limits, limit)):
        advice = f"Send a smaller table, best as CSV or Parquet, or raise {setting_name(limit)}."
        raise TooLargeError("unpacked_too_large", f"The file's content takes more than {most:,} bytes. {advice}")


@contextmanager
def reporting_damage(format_name: str) -> Iterator[None]:
    """The libraries raise many kinds of error for a broken file."""
    try:
        yield
    except WoodlotError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the disk failed, not the file
            raise
        detail = f"The {format_name} file is damaged, encrypted or cut short ({str(error)[:200]}). Save it again."
        raise InvalidInputError("damaged_file", detail) from None


def zip_members(data: Data) -> list[zipfile.ZipInfo]:
    with reporting_damage("compressed"), zipfile.ZipFile(pa.BufferReader(pa.py_buffer(data))) as archive:
        return archive.infolist()


def is_workbook(data: Data) -> bool:
    if data[:4] != ZIP:
        return data[:8] == b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # xls
    return any(member.filename in ("[Content_Types].xml", "content.xml") for member in zip_members(data))


def is_compressed(data: Data) -> bool:
    return any(re.match(signature, data[:16]) for signature in _OPENERS)


def unpack(data: Data, limits: Limits) -> Data:
    """The content of a gzip, bzip2, xz, Zstandard or one-file zip archive. Other bytes are returned as they are."""
    for signature, opener in _OPENERS.items():
        if re.match(signature, data[:16]) and not is_workbook(data):
            with reporting_damage("compressed"), opener(pa.BufferReader(pa.py_buffer(data))) as stream:
                return _spill(stream, limits)
    return data


def _open_only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    members = [each for each in archive.infolist() if not each.is_dir() and not each.filename.startswith("__MACOSX")]
    if len(members) != 1:
        raise unsupported_format(f"a zip archive of {len(members):,} files", " Send the table by itself.")
    return archive.open(members[0])


def _spill(stream: IO[bytes], limits: Limits) -> Data:
    chunk, n_bytes, n_lines, line_bytes = stream.read(_CHUNK_BYTES), 0, 0, 0
    is_text = len(chunk) == _CHUNK_BYTES and not _BINARY_TABLE.match(chunk)
    with tempfile.TemporaryFile() as file:
        while chunk:
            check_unpacked_size(n_bytes := n_bytes + len(chunk), limits)
            if is_text:  # long text that is bound to break a limit need not be unpacked to its end
                n_ends = chunk.count(b"\n") or chunk.count(b"\r")
                n_lines, line_bytes = n_lines + n_ends, 0 if n_ends else line_bytes + len(chunk)
                check_line_count(n_lines, limits)
                check_unpacked_size(line_bytes, limits, "max_json_bytes")
            file.write(chunk)
            chunk = stream.read(_CHUNK_BYTES)
        return map_file(file)
