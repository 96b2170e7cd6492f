"""How a route takes its input: options in the query, options in a body, or options with a table."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.dependencies.models import Dependant
from fastapi.dependencies.utils import get_flat_params
from starlette.concurrency import run_in_threadpool

from woodlot.errors import InvalidInputError
from woodlot.limits import Limits
from woodlot.options import OptionsT, check_names
from woodlot.server.api.body import FILE_FIELD, Body, receive_body
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.json_pieces import JsonPieces
from woodlot.server.api.options import Given, conflicting_option, parse_json, parse_options
from woodlot.tables.encode.encoding import Encoded, Encoder
from woodlot.tables.formats.json_body import JsonBody, looks_like_json
from woodlot.tables.formats.reading import read_table
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table

_ReadOptionsT = TypeVar("_ReadOptionsT", bound=ReadOptions)
_Result = TypeVar("_Result")
_Source = bytes | Path | JsonBody | JsonPieces

SMALL_BODY_BYTES = 32 * 1024  # parsed in less time than a hand-over to a thread takes
_HEAD_BYTES = 4096


@dataclass
class Upload(Generic[_ReadOptionsT]):
    """A table that has been received but not read. Reading blocks, and works only while the route runs."""

    options: _ReadOptionsT
    file_name: str | None
    source: _Source
    limits: Limits
    resources: AsyncExitStack

    def read(self) -> Table:
        if isinstance(self.source, JsonBody | JsonPieces):
            return self.source.table(self.options, self.limits)
        return read_table(self.source, self.options, self.limits)

    def encode(self, encoder: Encoder) -> Encoded:
        if isinstance(self.source, JsonBody):
            return encoder.encode_json(self.source, self.options, self.limits)
        if isinstance(self.source, JsonPieces):
            return self.source.encode(encoder, self.options, self.limits)
        return encoder.encode(self.read())

    async def close(self) -> None:
        """For a route that goes on long after it has read the table."""
        self.source = b""
        await self.resources.aclose()


@dataclass(frozen=True)
class Intake(Generic[OptionsT]):
    model: type[OptionsT]


class QueryIntake(Intake[OptionsT]):
    async def __call__(self, request: Request) -> OptionsT:
        return parse_options(self.model, request.query_params.multi_items())


class BodyIntake(Intake[OptionsT]):
    async def __call__(self, request: Request, services: AppServices) -> OptionsT:
        query = request.query_params.multi_items()
        async with receive_body(request, services, "max_json_bytes") as body:
            return await _parse(body, lambda: parse_options(self.model, [*query, *_options_in(body)]))


class TableIntake(Intake[_ReadOptionsT]):
    async def __call__(self, request: Request, services: AppServices) -> AsyncIterator[Upload[_ReadOptionsT]]:
        check_names(request.query_params, self.model.model_fields)  # before a long upload, not after it
        async with AsyncExitStack() as resources:
            body = await resources.enter_async_context(receive_body(request, services))

            def parse() -> Upload[_ReadOptionsT]:
                source = _table_in(body, services.settings)
                given = source.options.items() if isinstance(source, JsonBody) else body.fields
                options = parse_options(self.model, [*request.query_params.multi_items(), *given])
                return Upload(options, body.file_name or None, source, services.settings, resources)

            yield await _parse(body, parse)


class DocumentIntake(Intake[OptionsT]):
    """For a body that another protocol defines. The model describes it, and the route parses it."""

    async def __call__(self, request: Request, services: AppServices) -> AsyncIterator[bytes]:
        async with receive_body(request, services, "max_json_bytes") as body:
            yield await _parse(body, body.read)


def from_query(model: type[OptionsT]) -> Any:
    return Depends(QueryIntake(model))


def from_body(model: type[OptionsT]) -> Any:
    return Depends(BodyIntake(model))


def with_table(model: type[_ReadOptionsT]) -> Any:
    return Depends(TableIntake(model), scope="function")


def as_document(model: type[OptionsT]) -> Any:
    return Depends(DocumentIntake(model), scope="function")


def intakes(dependant: Dependant) -> Iterator[Intake[Any]]:
    if isinstance(dependant.call, Intake):
        yield dependant.call
    for dependency in dependant.dependencies:
        yield from intakes(dependency)


async def refuse_stray_options(request: Request) -> None:
    """For a route without an intake, where FastAPI would ignore unknown names and all but the last of a repeat."""
    dependant = request.scope["route"].dependant
    if not request.scope["query_string"] or any(intakes(dependant)):
        return
    known = {field.alias for field in get_flat_params(dependant)} - request.path_params.keys()
    check_names(request.query_params, known)
    for name, value in request.query_params.multi_items():
        if value != request.query_params[name]:
            raise conflicting_option(name, value, request.query_params[name])


async def _parse(body: Body, parse: Callable[[], _Result]) -> _Result:
    is_small = body.size + body.n_field_bytes <= SMALL_BODY_BYTES
    return parse() if is_small else await run_in_threadpool(parse)


def _table_in(body: Body, limits: Limits) -> _Source:
    """JSON that may hold options is parsed at once."""
    if body.content is None:
        place = f"in a form field named `{FILE_FIELD}`" if body.is_form else "as the body, or as a form's `file`"
        raise InvalidInputError("missing_table", f"The request holds no table, or an empty one. Send it {place}.")
    if not body.is_form and body.size <= limits.max_json_bytes and looks_like_json(body.read(_HEAD_BYTES)):
        data = body.read()
        return JsonPieces.find(data) or JsonBody(data)
    return body.content


def _options_in(body: Body) -> list[Given]:
    if body.is_form:
        if body.file_name is not None:
            raise InvalidInputError("unknown_option", "This route takes no `file`: it uses the model's own table.")
        return body.fields
    text = body.read().decode("utf-8-sig", errors="replace").strip()
    if text[:1].isalpha() and "=" in text:  # as `curl -d name=value` sends it
        return list(parse_qsl(text, keep_blank_values=True))
    options = parse_json(text or "null", "The body")
    if not isinstance(options, dict | None):
        raise InvalidInputError("invalid_option", 'The body must be a JSON object of options: {"name": value}.')
    return list((options or {}).items())
