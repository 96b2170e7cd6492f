"""Bytes in any text encoding to UTF-8."""

import codecs
import itertools
import mmap
import re

import numpy as np
import pyarrow as pa

from woodlot.errors import InvalidInputError

Data = bytes | mmap.mmap

_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "big5", "cp932", "cp949"),
]
_SAMPLE_BYTES = 1 << 16
_FIELD_WITH_ACCENTS = re.compile(rb"[\x80-\xff][^\r\n]{0,200}")


def to_utf8(data: Data, encoding: str | None) -> tuple[Data, list[str]]:
    """The text, and a warning if its encoding had to be guessed."""
    head = data[:_SAMPLE_BYTES]
    has_wide_characters = head.count(0) > len(head) / 16 or head.startswith((codecs.BOM_LE, codecs.BOM_BE))
    if encoding in (None, "utf-8") and not has_wide_characters and _is_utf8(data):
        return data, []
    name = encoding or _detect(head if has_wide_characters else _accented_parts(data))
    try:
        text = str(data, name) if name else "\0"
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].count(b"\n") + 1
        raise InvalidInputError(
            "invalid_encoding", f"Line {line:,} is not valid {name}. Save the file as UTF-8, or set encoding."
        ) from None
    if "\0" in text[:_SAMPLE_BYTES]:
        raise InvalidInputError(
            "unsupported_format",
            "The file is not CSV, TSV, Parquet, Arrow, xlsx, JSON or JSON Lines. If it is text, set encoding.",
        )
    guessed = name and not encoding and not name.lower().startswith("utf")
    warning = f"The file is not UTF-8, and was read as {name}. If names or labels look wrong, set encoding."
    return text.encode(errors="replace"), [warning] if guessed else []


def _is_utf8(data: Data) -> bool:
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _accented_parts(data: Data) -> bytes:
    """What tells encodings apart may come late in a long file, or drown among its digits."""
    parts = itertools.islice(_FIELD_WITH_ACCENTS.finditer(data), 300)
    return b"\n".join(data[max(part.start() - 20, 0) : part.end()].splitlines()[-1] for part in parts)


def _detect(sample: bytes) -> str | None:
    import chardet  # slow to import, and most files are UTF-8

    return chardet.detect(sample, include_encodings=_ENCODINGS, prefer_superset=True)["encoding"]
