"""A file of named arrays under a JSON header, in which a checksum covers every byte.

    8 bytes   "WOODLOT\\n"
    8 bytes   the XXH3-64 checksum of the next three parts
    8 bytes   the format version
    8 bytes   the header's length
    header    {"facts": {...}, "arrays": [{"name", "dtype", "shape", "checksum"}]}
    arrays    their bytes, in C order, one after another

Numbers are little-endian. Later versions keep the first four parts, so that damage can be told from novelty.
"""

import json
import math
import os
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64
from xxhash import xxh3_64_intdigest as checksum

FORMAT_VERSION = 2

_MAGIC = b"WOODLOT\n"
_SEAL = struct.Struct("<8sQ")
_LAYOUT = struct.Struct("<QQ")
_BYTES_PER_READ = 1 << 20

Arrays = dict[str, NDArray[Any]]


class DamagedFileError(Exception):
    """The message completes the sentence "The file ..."."""


class NewerFormatError(Exception):
    pass


def write_arrays(path: Path, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write a new file, and return once it is on disk."""
    contents = [_bytes_of(np.ascontiguousarray(array)) for array in arrays.values()]
    listing = [
        {"name": name, "dtype": array.dtype.str, "shape": array.shape, "checksum": checksum(content)}
        for (name, array), content in zip(arrays.items(), contents, strict=True)
    ]
    header = json.dumps({"facts": facts, "arrays": listing}, separators=(",", ":")).encode()
    sealed = _LAYOUT.pack(FORMAT_VERSION, len(header)) + header
    with path.open("xb") as file:
        file.writelines([_SEAL.pack(_MAGIC, checksum(sealed)), sealed, *contents])
        file.flush()
        os.fsync(file.fileno())


def read_arrays(path: Path, is_wanted: Callable[[str], bool] = bool) -> tuple[dict[str, Any], Arrays]:
    """The facts and the wanted arrays. Every byte is verified, wanted or not.

    They are copied rather than mapped: kernels don't check bounds, so a later change to the file must not reach them.
    """
    try:
        with path.open("rb") as file:
            header = _read_header(file)
            arrays = {}
            for entry in header["arrays"]:
                if is_wanted(entry["name"]):
                    arrays[entry["name"]] = _read_array(file, entry)
                else:
                    _skip_array(file, entry)
            if file.read(1):
                raise DamagedFileError("is longer than it was written")
    except FileNotFoundError:
        raise DamagedFileError("is missing") from None
    return header["facts"], arrays


def _read_header(file: BinaryIO) -> Any:
    seal, layout = file.read(_SEAL.size), file.read(_LAYOUT.size)
    if len(layout) < _LAYOUT.size:
        raise DamagedFileError("is cut short")
    version, length = _LAYOUT.unpack(layout)
    if length > os.fstat(file.fileno()).st_size:
        raise DamagedFileError("is cut short")
    header = file.read(length)
    if seal != _SEAL.pack(_MAGIC, checksum(layout + header)):
        raise DamagedFileError("fails its checksum")
    if version > FORMAT_VERSION:
        raise NewerFormatError
    return json.loads(header)


def _read_array(file: Any, entry: Mapping[str, Any]) -> NDArray[Any]:
    array = np.empty(entry["shape"], entry["dtype"])
    content = _bytes_of(array)
    if file.readinto(content) < array.nbytes:
        raise DamagedFileError("is cut short")
    if checksum(content) != entry["checksum"]:
        raise DamagedFileError("fails its checksum")
    return array


def _skip_array(file: BinaryIO, entry: Mapping[str, Any]) -> None:
    digest, n_bytes = xxh3_64(), math.prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize
    for start in range(0, n_bytes, _BYTES_PER_READ):
        digest.update(file.read(min(_BYTES_PER_READ, n_bytes - start)))
    if digest.intdigest() != entry["checksum"]:
        raise DamagedFileError("fails its checksum")


def _bytes_of(array: NDArray[Any]) -> memoryview:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Only arrays of plain numbers can be stored, not {array.dtype}.")
    return array.reshape(-1).view(np.uint8).data
