"""Receiving a request's body: within its limit, in memory while it is small and on disk beyond."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool

from woodlot.errors import InvalidInputError, TooLargeError
from woodlot.limits import MIB, Limits, setting_name
from woodlot.server.api.options import Given
from woodlot.server.jobs.services import Services

FILE_FIELD = "file"
# Reading a table takes every core and several times its size in memory, so further large ones wait on disk.
LARGE_BODIES_AT_ONCE = 2

_LARGE_BYTES = 32 * MIB
_MOST_BYTES_IN_MEMORY = 8 * MIB
_BYTES_PER_WRITE = MIB
_MOST_FORM_FIELDS = 200


@dataclass
class Body:
    content: bytes | Path | None = None  # the form's file, or else the whole body
    size: int = 0
    is_form: bool = False
    fields: list[Given] = field(default_factory=list)
    n_field_bytes: int = 0
    file_name: str | None = None

    def read(self, n_bytes: int | None = None) -> bytes:
        if isinstance(self.content, Path):
            with self.content.open("rb") as file:
                return file.read(n_bytes)
        return (self.content or b"")[:n_bytes]


@asynccontextmanager
async def receive_body(request: Request, services: Services, limit: str = "max_upload_bytes") -> AsyncIterator[Body]:
    """The body, for as long as the context lasts. `limit` names the setting that bounds it."""
    limits = services.settings
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() == b"application/json" and limits.max_json_bytes < getattr(limits, limit):
        limit = "max_json_bytes"
    check_size(declared_size(request), limits, limit)

    spool = _Spool(services.scratch_dir)
    try:
        body = Body(is_form=media_type.lower() == b"multipart/form-data" and b"boundary" in parameters)
        if body.is_form:
            await _receive_form(request, _Form(parameters[b"boundary"], spool, body, limits), limits, limit)
        else:
            await _pump(request, spool.write, limits, limit)
        body.content, body.size = spool.finish(), spool.size
        async with request.app.state.large_bodies if body.size > _LARGE_BYTES else nullcontext():
            yield body
    finally:
        await spool.discard()


def declared_size(request: Request) -> int:
    """0 for a body that is sent in chunks. The HTTP server has checked that the header is a number."""
    return int(request.headers.get("content-length", 0))


def check_size(n_bytes: int, limits: Limits, limit: str) -> None:
    if n_bytes > (allowed := getattr(limits, limit)):
        advice = "Send the table as Parquet or CSV" if limit == "max_json_bytes" else "Send it as Parquet or gzipped"
        raise TooLargeError(
            "body_too_large",
            f"The body has more than the {allowed:,} bytes that {setting_name(limit)} allows. "
            f"{advice}, or raise that setting.",
        )


class _Spool:
    def __init__(self, folder: Path) -> None:
        self.size = 0
        self._folder = folder
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._chunks.append(chunk)
        if self.size > _MOST_BYTES_IN_MEMORY:
            if self._file is None:
                self._file = tempfile.NamedTemporaryFile(dir=self._folder, prefix="upload-")  # noqa: SIM115
            self._file.writelines(self._chunks)
            self._chunks.clear()

    def finish(self) -> bytes | Path | None:
        if self._file is None:
            content = b"".join(self._chunks)
            self._chunks.clear()
            return content or None
        self._file.flush()
        return Path(self._file.name)

    async def discard(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # on a full disk, closing fails as the write did, and still removes the file
                await run_in_threadpool(self._file.close)


class _Form:
    """Sends a multipart body's file to the spool, and its other fields to `body.fields`."""

    def __init__(self, boundary: bytes, spool: _Spool, body: Body, limits: Limits) -> None:
        self.is_complete = False
        self._boundary, self._spool, self._body, self._limits = boundary, spool, body, limits
        self._header_name, self._header_value, self._text = bytearray(), bytearray(), bytearray()
        self._disposition: dict[bytes, bytes] = {}
        self._name = ""

    def parser(self) -> MultipartParser:
        return MultipartParser(
            self._boundary,
            {
                "on_header_field": lambda data, start, end: self._header_name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._header_value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_content,
                "on_part_data": self._add_content,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = parse_options_header(bytes(self._header_value))[1]
        self._header_name.clear()
        self._header_value.clear()

    def _begin_content(self) -> None:
        self._name = self._disposition.get(b"name", b"").decode(errors="replace")
        if self._name == FILE_FIELD:
            if self._body.file_name is not None:
                raise _invalid_form("it has two `file` fields. Send one table at a time")
            self._body.file_name = self._disposition.get(b"filename", b"").decode(errors="replace")
        elif len(self._body.fields) == _MOST_FORM_FIELDS:
            raise _invalid_form(f"it has more than {_MOST_FORM_FIELDS} fields")

    def _add_content(self, data: bytes, start: int, end: int) -> None:
        if self._name == FILE_FIELD:
            self._spool.write(bytes(data[start:end]))
        else:
            self._body.n_field_bytes += end - start
            check_size(self._body.n_field_bytes, self._limits, "max_json_bytes")
            self._text += data[start:end]

    def _end_part(self) -> None:
        if self._name != FILE_FIELD:
            self._body.fields.append((self._name, self._text.decode(errors="replace")))
        self._text.clear()
        self._disposition = {}

    def _end(self) -> None:
        self.is_complete = True


async def _receive_form(request: Request, form: _Form, limits: Limits, limit: str) -> None:
    try:
        await _pump(request, form.parser().write, limits, limit)
    except FormParserError:
        raise _invalid_form("it does not follow its boundary, or a part's headers are broken") from None
    if not form.is_complete:
        raise _invalid_form("it ends before its closing boundary")


async def _pump(request: Request, write: Callable[[bytes], object], limits: Limits, limit: str) -> None:
    """Pass the body to `write`, which may touch the disk, and so runs in a thread for all but a small body."""
    pending: list[bytes] = []
    n_received = n_written = 0

    def flush() -> None:
        for chunk in pending:
            write(chunk)
        pending.clear()

    async for chunk in request.stream():
        n_received += len(chunk)
        check_size(n_received, limits, limit)
        pending.append(chunk)
        if n_received - n_written >= _BYTES_PER_WRITE:
            await run_in_threadpool(flush)
            n_written = n_received
    if n_written:
        await run_in_threadpool(flush)
    else:
        flush()


def _invalid_form(reason: str) -> InvalidInputError:
    return InvalidInputError("invalid_form", f"The multipart body can't be used: {reason}.")
