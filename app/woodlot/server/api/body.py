"""Receiving a request's body: within its limit, in memory while it is small and in a temporary file beyond."""

import mmap
from collections.abc import AsyncGenerator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NamedTuple

import pyarrow as pa
from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from woodlot.errors import InvalidInputError, TooLargeError
from woodlot.limits import MIB, Limits, setting_name
from woodlot.server.api.connection import BODY_SINK
from woodlot.server.api.dependencies import services_of
from woodlot.server.jobs.pool import current_work
from woodlot.server.jobs.services import Services
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import map_file, reporting_damage

Chunks = AsyncGenerator[bytes]

FILE_FIELD = "file"

_USUAL_BYTES_IN_MEMORY = 8 * MIB
_MOST_DECLARED_BYTES_IN_MEMORY = 64 * MIB  # on a server with memory to spare
_BYTES_IN_SCARCE_MEMORY = 64 * 1024
# Arrow's gzip also reads HTTP's `deflate`. Under any other name, the bytes are taken as they come.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "br": "brotli", "zstd": "zstd"}
_MOST_OPTION_BYTES = 4 * MIB  # room to list the most columns that a table may have
_MOST_FORM_FIELDS = 200


class Body(NamedTuple):
    content: Data  # the form's file, or else the whole body
    fields: list[tuple[str, str]] | None = None  # a form's other fields
    file_name: str | None = None


async def receive_body(request: Request, limit: str = "max_upload_bytes") -> Body:
    """`limit` names the setting that bounds the body."""
    limits = services_of(request).settings
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() == b"application/json" and limits.max_json_bytes < getattr(limits, limit):
        limit = "max_json_bytes"
    check_size(declared_size(request), limits, limit)
    codec = _CODECS.get(request.headers.get("content-encoding", "").lower())
    is_form = media_type.lower() == b"multipart/form-data" and b"boundary" in parameters
    n_declared = declared_size(request)
    in_memory, chunks = _claim_buffer(n_declared), _limited(_received(request), limits, limit)
    if codec:
        decoded = _decoded(await _spooled(chunks, in_memory), codec, services_of(request))
        chunks = _limited(decoded, limits, limit if limit == "max_json_bytes" else "max_unpacked_bytes")
    if is_form:
        return await _receive_form(request, _gathered(chunks, in_memory), in_memory)
    is_mapped = not codec and MIB < n_declared <= in_memory
    return Body(await (_mapped(request, chunks, n_declared) if is_mapped else _spooled(chunks, in_memory)))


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


def check_options_size(n_bytes: int) -> None:
    if n_bytes > _MOST_OPTION_BYTES:
        raise TooLargeError(
            "body_too_large",
            f"The options take more than {_MOST_OPTION_BYTES:,} bytes. A table goes in the field `{FILE_FIELD}`.",
        )


def _claim_buffer(n_declared: int) -> int:
    """The bytes to keep in memory. Uploads can stall, so they go to disk once a quarter of the budget is taken."""
    memory = current_work().memory
    has_room = memory.budget.n_taken < memory.budget.n_bytes // 4
    is_modest = n_declared <= min(_MOST_DECLARED_BYTES_IN_MEMORY, memory.budget.n_bytes // 64)
    most = max(_USUAL_BYTES_IN_MEMORY, n_declared * is_modest)
    if has_room and memory.try_hold({"body": 2 * min(n_declared or most, most)}):  # it may be copied once
        return most
    return _BYTES_IN_SCARCE_MEMORY


async def _received(request: Request) -> Chunks:
    stop, stream = current_work().stop, request.stream()
    while True:
        async with stop.watching():
            chunk = await anext(stream)
        if not chunk:
            return
        yield chunk


async def _gathered(chunks: Chunks, in_memory: int) -> Chunks:
    """Longer chunks, because each write to disk is handed to a thread."""
    pending = bytearray()
    async for chunk in chunks:
        pending += chunk
        if len(pending) >= min(in_memory // 8, MIB):
            yield bytes(pending)
            pending.clear()
    yield bytes(pending)


async def _limited(chunks: Chunks, limits: Limits, limit: str) -> Chunks:
    n_bytes = 0
    async for chunk in chunks:
        n_bytes += len(chunk)
        check_size(n_bytes, limits, limit)
        yield chunk


async def _decoded(content: Data, codec: str, services: Services) -> Chunks:
    def read() -> bytes:
        with reporting_damage(f"{codec} (Content-Encoding)"):
            return bytes(stream.read(MIB))

    stream = pa.CompressedInputStream(pa.BufferReader(pa.py_buffer(content)), codec)
    while content and (chunk := await services.pool.run(read)):
        yield chunk


async def _mapped(request: Request, chunks: Chunks, n_bytes: int) -> Data:
    """Memory that takes each byte once, in pages that the system provides as they arrive."""
    content = mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Linux only
        content.madvise(mmap.MADV_HUGEPAGE)
    try:
        async for chunk in chunks:
            content.write(chunk)
            request.scope[BODY_SINK] = content.write  # only now, when no earlier bytes are waiting
    finally:
        request.scope.pop(BODY_SINK, None)
    content.seek(0)  # where `find` starts
    return content


async def _spooled(chunks: Chunks, in_memory: int) -> Data:
    head = bytearray()
    async for chunk in chunks:
        head += chunk
        if len(head) > in_memory:
            break
    else:
        return bytes(head)
    file = UploadFile(TemporaryFile(), size=0)  # noqa: SIM115
    try:
        await file.write(bytes(head))
        head.clear()
        async for chunk in _gathered(chunks, in_memory):
            await file.write(chunk)
        return await _content(file, in_memory)
    finally:
        await _close(file)


class _FormParser(MultiPartParser):
    is_complete = False

    def on_headers_finished(self) -> None:
        """Every part is taken as a file. Starlette decodes one without a file name, which would garble Parquet."""
        part = self._current_part
        if b"filename" not in parse_options_header(part.content_disposition)[1]:
            part.content_disposition = (part.content_disposition or b"") + b'; filename=""'
        super().on_headers_finished()

    def on_part_end(self) -> None:
        """Each part has a buffer of its own, so their sum is checked as they come."""
        super().on_part_end()
        if sum(name == FILE_FIELD for name, _ in self.items) > 1:
            raise _invalid_form("It has two `file` fields. Send one table at a time.")
        check_options_size(sum(getattr(part, "size", 0) for name, part in self.items if name != FILE_FIELD))

    def on_end(self) -> None:
        self.is_complete = True


async def _receive_form(request: Request, chunks: Chunks, in_memory: int) -> Body:
    parser = _FormParser(request.headers, chunks, max_files=_MOST_FORM_FIELDS)
    parser.spool_max_size = in_memory
    try:
        parts = [(name, part) for name, part in (await parser.parse()).multi_items() if isinstance(part, UploadFile)]
    except MultiPartException as error:
        raise _invalid_form(error.message) from None
    tables = [part for name, part in parts if name == FILE_FIELD]
    try:
        if not parser.is_complete:
            raise _invalid_form("It ends before its closing boundary.")
        check_options_size(sum(part.size or 0 for name, part in parts if name != FILE_FIELD))
        fields = [(name, (await part.read()).decode(errors="replace")) for name, part in parts if name != FILE_FIELD]
        return Body(await _content(tables[0], in_memory), fields, tables[0].filename) if tables else Body(b"", fields)
    finally:
        for _, part in parts:
            await _close(part)


async def _content(file: UploadFile, in_memory: int) -> Data:
    """A map keeps the file's space on disk until the map itself is dropped."""
    await file.seek(0)
    return map_file(file.file) if (file.size or 0) > in_memory else await file.read()


async def _close(file: UploadFile) -> None:
    with suppress(OSError):  # on a full disk, closing fails as the write did, and still removes the file
        await file.close()


def _invalid_form(reason: str) -> InvalidInputError:
    return InvalidInputError("invalid_form", f"The multipart body can't be used. {reason}")
