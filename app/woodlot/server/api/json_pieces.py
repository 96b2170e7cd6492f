"""A large `{"rows": [{...}, ...]}` body, encoded a piece at a time.

Parsed whole, it takes ten times its size in fresh memory, and holds the GIL, and so the event loop, throughout.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from woodlot.errors import InvalidInputError, WoodlotError
from woodlot.limits import MIB, Limits
from woodlot.options import quote
from woodlot.tables.encode.encoding import Encoded, Encoder
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table, check_size

_PIECE_BYTES = MIB // 2
_OPENING = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[(?=\s*\{)')
_CLOSING = re.compile(rb"\}(\s*\]\s*\}\s*)\Z")
_BETWEEN_ROWS = re.compile(rb"\}\s*(,)\s*\{")


@dataclass(frozen=True)
class JsonPieces:
    data: bytes
    start: int  # the rows lie between these, without the list's brackets
    stop: int

    @staticmethod
    def find(data: bytes) -> "JsonPieces | None":
        """None for a small body, or one with anything but rows in it."""
        opening = len(data) > 2 * _PIECE_BYTES and _OPENING.match(data)
        closing = opening and _CLOSING.search(data, len(data) - 100)
        return JsonPieces(data, opening.end(), closing.start(1)) if opening and closing else None

    def table(self, options: ReadOptions, limits: Limits) -> Table:
        return self._whole().table(options, limits)

    def encode(self, encoder: Encoder, options: ReadOptions, limits: Limits) -> Encoded:
        """Warnings and errors count and number rows over the whole table, so any of them sends us to the whole."""
        try:
            encoded = self._encode_pieces(encoder, options, limits)
        except WoodlotError:
            encoded = None
        return encoded or encoder.encode_json(self._whole(), options, limits)

    def _encode_pieces(self, encoder: Encoder, options: ReadOptions, limits: Limits) -> Encoded | None:
        parts: list[Encoded] = []
        n_rows = 0
        for piece in self._pieces():
            # A cut that fell inside a string or a nested value leaves a piece that isn't JSON.
            body = JsonBody(b'{"rows":[%b]}' % piece)
            if body.options:
                return None
            parts.append(encoder.encode_json(body, options, limits))
            n_rows += len(body.rows)
            check_size(n_rows, body.width(), limits)
            if parts[-1].warnings or _id_type(parts[-1]) != _id_type(parts[0]):
                return None
        ids = None if parts[0].ids is None else pa.concat_arrays([part.ids for part in parts])
        return Encoded(np.concatenate([part.x for part in parts]), ids, [])

    def _pieces(self) -> Iterator[bytes]:
        start = self.start
        while cut := _BETWEEN_ROWS.search(self.data, start + _PIECE_BYTES, self.stop):
            yield self.data[start : cut.start(1)]
            start = cut.end(1)
        yield self.data[start : self.stop]

    def _whole(self) -> JsonBody:
        body = JsonBody(self.data)
        if body.options:  # the list that ends the body was not the rows
            name = quote(list(body.options)[-1])
            raise InvalidInputError("invalid_option", f"{name} is a list of objects, and no option takes one.")
        return body


def _id_type(encoded: Encoded) -> pa.DataType | None:
    return None if encoded.ids is None else encoded.ids.type
