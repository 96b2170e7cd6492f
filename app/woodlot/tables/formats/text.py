"""Bytes in any text encoding to UTF-8."""

import io
import itertools
import mmap

import numpy as np
import pyarrow as pa

from woodlot.errors import InvalidInputError
from woodlot.limits import claim_memory

Data = bytes | mmap.mmap

_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "big5", "cp932", "cp949"),
]
_HEAD_BYTES = 1 << 16


def to_utf8(data: Data, encoding: str | None) -> tuple[Data, list[str]]:
    """The text, and a warning if its encoding had to be guessed."""
    if encoding in (None, "utf-8") and _is_utf8(data):
        return data, []
    import chardet  # slow to import, and most files are UTF-8

    claim_memory("decoding", 5 * len(data))
    # Lines of ASCII say nothing of the encoding, and would drown those that do.
    lines = (line for line in io.BytesIO(data) if not line.isascii() or b"\0" in line)
    name = encoding or chardet.detect(b"".join(itertools.islice(lines, 1000)), include_encodings=_ENCODINGS)["encoding"]
    try:
        text = str(data, name) if name else "\0"
    except UnicodeError as error:
        line = data[: getattr(error, "start", 0)].count(b"\n") + 1
        detail = f"Line {line:,} is not valid {name}. Save the file as UTF-8, or set encoding."
        raise InvalidInputError("invalid_encoding", detail) from None
    if "\0" in text[:_HEAD_BYTES]:
        raise unsupported_format("neither text nor a known kind of table", " If it is text, set encoding.")
    guessed = not encoding and not str(name).lower().startswith("utf")
    warning = f"The file is not UTF-8, and was read as {name}. If names or labels look wrong, set encoding."
    return text.encode(errors="replace"), [warning] if guessed else []


def unsupported_format(description: str, advice: str = "") -> InvalidInputError:
    detail = f"The file is {description}. Send CSV, TSV, Parquet, Arrow, xlsx, JSON or JSON Lines.{advice}"
    return InvalidInputError("unsupported_format", detail)


def _is_utf8(data: Data) -> bool:
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    head = data[:_HEAD_BYTES]
    return head.count(0) <= len(head) / 16  # digits and Latin letters in UTF-16 are valid UTF-8 too
