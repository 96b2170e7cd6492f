"""A file of named arrays under a JSON header, in which a checksum covers every byte.

    8 bytes   "WOODLOT\\n"
    8 bytes   the XXH3-64 checksum of the next three parts
    8 bytes   the format version
    8 bytes   the header's length
    header    {"facts": {...}, "arrays": [{"name", "dtype", "shape", "checksum"}]}
    arrays    their bytes, in C order, one after another

Numbers are little-endian. Later versions keep the first four parts, so that damage can be told from novelty.
"""

import itertools
import math
import os
import struct
from collections.abc import Callable, Mapping
from mmap import mmap
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from xxhash import xxh3_64
from xxhash import xxh3_64_intdigest as checksum

from woodlot.forest.workers import SERIAL, Workers

FORMAT_VERSION = 2

_MAGIC = b"WOODLOT\n"
_SEAL = struct.Struct("<8sQ")
_LAYOUT = struct.Struct("<QQ")
_BYTES_PER_PIECE = 1 << 23  # one array is most of a forest, so threads share it
_BYTES_PER_READ = 1 << 18

Arrays = dict[str, NDArray[Any]]
Buffer = bytes | mmap


class DamagedFileError(Exception):
    """The message completes the sentence "The file ..."."""


class NewerFormatError(Exception):
    pass


class _Entry(BaseModel, strict=True):
    name: str
    dtype: Annotated[str, Field(pattern=r"^(\|[bui]1|<[ui][248]|<f[48])$")]
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=1 << 40)]], Field(max_length=2)]
    checksum: int

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class _Header(BaseModel):
    facts: dict[str, Any]
    arrays: list[_Entry]


def serialize(facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> list[bytes | memoryview]:
    """The file, in pieces that share the arrays' memory."""
    contents = [_bytes_of(np.ascontiguousarray(array)) for array in arrays.values()]
    listing = [
        {"name": name, "dtype": array.dtype.str, "shape": array.shape, "checksum": checksum(content)}
        for (name, array), content in zip(arrays.items(), contents, strict=True)
    ]
    header = to_json({"facts": facts, "arrays": listing}, inf_nan_mode="constants")
    sealed = _LAYOUT.pack(FORMAT_VERSION, len(header)) + header
    return [_SEAL.pack(_MAGIC, checksum(sealed)), sealed, *contents]


def write_arrays(path: Path, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write a new file, and return once it is on disk."""
    pieces = serialize(facts, arrays)
    with path.open("xb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def read_arrays(
    source: Path | Buffer, is_wanted: Callable[[str], bool] = bool, workers: Workers = SERIAL
) -> tuple[dict[str, Any], Arrays]:
    """The facts and the wanted arrays. Every byte is verified, wanted or not.

    They are copied rather than mapped: kernels don't check bounds, so a later change to the file must not reach them.
    """
    try:
        with source.open("rb") if isinstance(source, Path) else pa.BufferReader(source) as file:
            header = _read_header(file)
            starts = itertools.accumulate((entry.n_bytes for entry in header.arrays), initial=file.tell())
            rooms = (np.empty(each.shape, each.dtype) if is_wanted(each.name) else None for each in header.arrays)
            placed = list(zip(header.arrays, starts, rooms, strict=False))
            pieces = [piece for _, start, array in placed if array is not None for piece in _pieces(start, array)]
            workers.map(lambda piece: _read_at(file, *piece), pieces)
            workers.map(lambda each: _verify(file, *each), placed)
    except FileNotFoundError:
        raise DamagedFileError("is missing") from None
    return header.facts, {entry.name: array for entry, _, array in placed if array is not None}


def _read_header(file: BinaryIO) -> _Header:
    """It leaves the file at its first array, having checked that the arrays fill the rest."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    seal, layout = file.read(_SEAL.size), file.read(_LAYOUT.size)
    if not _MAGIC.startswith(seal[: len(_MAGIC)]):
        raise DamagedFileError("does not start as Woodlot's files do")
    if len(layout) < _LAYOUT.size or _LAYOUT.unpack(layout)[1] > size:
        raise DamagedFileError("is cut short")
    version, length = _LAYOUT.unpack(layout)
    text = file.read(length)
    if seal != _SEAL.pack(_MAGIC, checksum(layout + text)):
        raise DamagedFileError("fails its checksum")
    if version > FORMAT_VERSION:
        raise NewerFormatError
    try:
        header = _Header.model_validate_json(text)
    except ValidationError:
        raise DamagedFileError("has a header that can't be read") from None
    if (n_spare := size - file.tell() - sum(entry.n_bytes for entry in header.arrays)) != 0:
        raise DamagedFileError("is cut short" if n_spare < 0 else "is longer than it was written")
    return header


def _pieces(offset: int, array: NDArray[Any]) -> list[tuple[int, memoryview]]:
    content = _bytes_of(array)
    return [(offset + at, content[at : at + _BYTES_PER_PIECE]) for at in range(0, len(content), _BYTES_PER_PIECE)]


def _verify(file: Any, entry: _Entry, offset: int, array: NDArray[Any] | None) -> None:
    """An array that has not been read passes through a small buffer."""
    digest = xxh3_64()
    if array is not None:
        digest.update(_bytes_of(array))
    else:
        room = memoryview(bytearray(_BYTES_PER_READ))
        for start in range(0, entry.n_bytes, _BYTES_PER_READ):
            piece = room[: entry.n_bytes - start]
            digest.update(piece[: _read_at(file, offset + start, piece)])
    if digest.intdigest() != entry.checksum:
        raise DamagedFileError("fails its checksum")


def _read_at(file: Any, offset: int, piece: memoryview) -> int:
    """It leaves the file's position alone, so threads can share the file. Returns the number of bytes read."""
    if isinstance(file, pa.BufferReader):
        piece[:] = file.read_at(len(piece), offset)
        return len(piece)
    return os.preadv(file.fileno(), [piece], offset)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Only arrays of plain numbers can be stored, not {array.dtype}.")
    return array.reshape(-1).view(np.uint8).data
