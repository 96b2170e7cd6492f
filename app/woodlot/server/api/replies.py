"""JSON replies, written straight from arrays."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from fastapi import Response

from woodlot.model.operations.replies import Reply
from woodlot.results import Labels, to_json

__all__ = ["Reply", "json_bytes", "json_reply", "to_json"]

_CELLS_PER_PIECE = 50_000  # a few milliseconds of writing


def json_reply(content: Any, status_code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json_bytes(content), status_code, headers, "application/json")


def json_bytes(content: Any) -> bytes:
    """As `to_json`, but a long array is written in pieces, between which other requests get the GIL."""
    return b"".join(_pieces(content))


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        value = {name: item.tolist() if isinstance(item, Labels) else item for name, item in value.items()}
    if not _is_or_holds_long(value):
        yield to_json(value)
    elif isinstance(value, dict):
        for at, (name, item) in enumerate(value.items()):
            yield (b"," if at else b"{") + to_json(str(name)) + b":"
            yield from _pieces(item)
        yield b"}"
    elif _n_cells(value) <= _CELLS_PER_PIECE:
        yield b"[" + b",".join(map(json_bytes, value)) + b"]"
    else:
        step = max(_CELLS_PER_PIECE * len(value) // _n_cells(value), 1)
        for start in range(0, len(value), step):
            yield b"," if start else b"["
            yield to_json(value[start : start + step])[1:-1]
        yield b"]"


def _is_or_holds_long(value: Any) -> bool:
    """A list is judged by its first item."""
    inner = value.values() if isinstance(value, dict) else value[:1] if isinstance(value, list) else ()
    return isinstance(value, Labels) or _n_cells(value) > _CELLS_PER_PIECE or any(map(_is_or_holds_long, inner))


def _n_cells(value: Any) -> int:
    """Long text counts as several."""
    if isinstance(value, list) and value:
        return len(value) * (1 + (len(value[0]) // 32 if isinstance(value[0], str) else 0))
    return value.size if isinstance(value, np.ndarray) else 0
