"""Receiving a request's body: within its limit, in memory while it is small and in a temporary file beyond."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from woodlot.errors import InvalidInputError, TooLargeError
from woodlot.limits import MIB, Limits, setting_name
from woodlot.server.api.options import Given
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import map_file

FILE_FIELD = "file"
# Reading a table takes every core and several times its size in memory, so further large ones wait on disk.
LARGE_BODIES_AT_ONCE = 2

_LARGE_BYTES = 32 * MIB
_MOST_BYTES_IN_MEMORY = 8 * MIB
_BYTES_PER_WRITE = MIB  # each write to disk is handed to a thread
_MOST_FORM_FIELDS = 200


class Body(NamedTuple):
    content: Data  # the form's file, or else the whole body
    fields: list[Given] | None = None  # a form's other fields
    file_name: str | None = None


@asynccontextmanager
async def receive_body(request: Request, limits: Limits, limit: str = "max_upload_bytes") -> AsyncIterator[Body]:
    """The body, for as long as the context lasts. `limit` names the setting that bounds it."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() == b"application/json" and limits.max_json_bytes < getattr(limits, limit):
        limit = "max_json_bytes"
    check_size(declared_size(request), limits, limit)
    chunks = _chunks(request, limits, limit)
    async with AsyncExitStack() as files:
        if media_type.lower() == b"multipart/form-data" and b"boundary" in parameters:
            body = await _receive_form(request, chunks, limits, files)
        else:
            file = UploadFile(SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY), size=0)  # type: ignore[arg-type]  # noqa: SIM115
            files.push_async_callback(_close, file)
            async for chunk in chunks:
                await file.write(chunk)
            body = Body(await _content(file))
    async with request.app.state.large_bodies if len(body.content) > _LARGE_BYTES else nullcontext():
        yield body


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


async def _chunks(request: Request, limits: Limits, limit: str) -> AsyncGenerator[bytes, None]:
    pending, n_received = bytearray(), 0
    async for chunk in request.stream():
        n_received += len(chunk)
        check_size(n_received, limits, limit)
        pending += chunk
        if len(pending) >= _BYTES_PER_WRITE or not chunk:  # the last chunk is empty
            yield bytes(pending)
            pending.clear()


class _FormParser(MultiPartParser):
    spool_max_size = _MOST_BYTES_IN_MEMORY
    is_complete = False

    def on_headers_finished(self) -> None:
        """Every part is taken as a file. Starlette decodes one without a file name, which would garble Parquet."""
        part = self._current_part
        if b"filename" not in parse_options_header(part.content_disposition)[1]:
            part.content_disposition = (part.content_disposition or b"") + b'; filename=""'
        super().on_headers_finished()

    def on_end(self) -> None:
        self.is_complete = True


async def _receive_form(
    request: Request, chunks: AsyncGenerator[bytes, None], limits: Limits, files: AsyncExitStack
) -> Body:
    parser = _FormParser(request.headers, chunks, max_files=_MOST_FORM_FIELDS)
    try:
        parts = [(name, part) for name, part in (await parser.parse()).multi_items() if isinstance(part, UploadFile)]
    except MultiPartException as error:
        raise _invalid_form(error.message) from None
    for _, part in parts:
        files.push_async_callback(_close, part)
    tables = [part for name, part in parts if name == FILE_FIELD]
    if not parser.is_complete:
        raise _invalid_form("It ends before its closing boundary.")
    if len(tables) > 1:
        raise _invalid_form("It has two `file` fields. Send one table at a time.")
    check_size(sum(part.size or 0 for name, part in parts if name != FILE_FIELD), limits, "max_json_bytes")
    fields = [(name, (await part.read()).decode(errors="replace")) for name, part in parts if name != FILE_FIELD]
    return Body(await _content(tables[0]), fields, tables[0].filename) if tables else Body(b"", fields)


async def _content(file: UploadFile) -> Data:
    """A map keeps the file's space on disk until the map itself is dropped."""
    await file.seek(0)
    return map_file(file.file) if (file.size or 0) > _MOST_BYTES_IN_MEMORY else await file.read()


async def _close(file: UploadFile) -> None:
    with suppress(OSError):  # on a full disk, closing fails as the write did, and still removes the file
        await file.close()


def _invalid_form(reason: str) -> InvalidInputError:
    return InvalidInputError("invalid_form", f"The multipart body can't be used. {reason}")
