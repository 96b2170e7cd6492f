"""How a route takes its input: options in the query, options in a body, or options with a table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from pydantic import BaseModel

from woodlot.errors import InvalidInputError
from woodlot.limits import Limits
from woodlot.options import check_names
from woodlot.server.api.body import FILE_FIELD, Body, check_options_size, receive_body
from woodlot.server.api.dependencies import services_of
from woodlot.server.api.json_tables import read_json
from woodlot.server.api.options import Given, conflicting_option, parse_json, parse_options
from woodlot.server.jobs.pool import current_work
from woodlot.server.jobs.processes import LARGE_JSON_BYTES, parse_json_with
from woodlot.tables.formats.json_body import JsonBody, looks_like_json
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import is_compressed, unpack
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table

InputKind = Literal["query", "body", "file", "table", "document"]

SMALL_BODY_BYTES = 32 * 1024  # parsed in less time than a hand-over to a thread takes
FILES_UNPACKED_AT_ONCE = 2  # more would only compete with small requests for the GIL
_HEAD_BYTES = 4096
_INPUTS: dict[object, tuple[InputKind, type[BaseModel]]] = {}  # by dependency


@dataclass
class Upload[Parsed: BaseModel]:
    """A table that has been received. Read it in the pool, which admits it by its size."""

    options: Parsed
    file_name: str | None
    source: Source
    limits: Limits

    def read[Read: ReadOptions](self: Upload[Read]) -> Table:
        return read_table(self.source, self.options, self.limits)

    async def close(self) -> None:
        """For a route that goes on long after it has read the table."""
        self.source = b""
        current_work().memory.try_hold({})


def from_query[Parsed: BaseModel](model: type[Parsed]) -> Any:
    async def take(request: Request) -> Parsed:
        return parse_options(model, request.query_params.multi_items())

    return _depends(take, "query", model)


def from_body[Parsed: BaseModel](model: type[Parsed]) -> Any:
    async def take(request: Request) -> Parsed:
        body = await receive_body(request, "max_json_bytes")
        query = request.query_params.multi_items()
        return await services_of(request).pool.run(lambda: parse_options(model, [*query, *_options_in(body)]))

    return _depends(take, "body", model)


def with_file[Parsed: BaseModel](model: type[Parsed]) -> Any:
    """The upload's `source` is the file's bytes, as they were sent."""

    async def take(request: Request) -> Upload[Parsed]:
        body = await _receive_file(request, model)
        options = parse_options(model, [*request.query_params.multi_items(), *(body.fields or ())])
        return Upload(options, body.file_name or None, body.content, services_of(request).settings)

    return _depends(take, "file", model)


def with_table[Read: ReadOptions](model: type[Read]) -> Any:
    async def take(request: Request) -> Upload[Read]:
        body, limits = await _receive_file(request, model), services_of(request).settings
        is_json = body.fields is None and len(body.content) <= limits.max_json_bytes and _is_json(body.content)

        def parse() -> Upload[Read]:
            given = [*request.query_params.multi_items(), *(body.fields or ())]
            source, beside = _table_in(body.content, given, limits, is_file=not is_json)
            return Upload(parse_options(model, [*given, *beside]), body.file_name or None, source, limits)

        pool = services_of(request).pool
        if is_compressed(body.content):
            async with request.app.state.unpacking:
                return await pool.run(parse)
        n_to_parse = len(body.content) if _is_json(body.content) else 0
        n_to_parse += sum(len(text) for _, text in body.fields or ())
        return await pool.run(parse) if n_to_parse > SMALL_BODY_BYTES else parse()

    return _depends(take, "table", model)


def as_document(model: type[BaseModel]) -> Any:
    """For a body that another protocol defines. The model describes it, and the route parses it."""

    async def take(request: Request) -> Data:
        return (await receive_body(request, "max_json_bytes")).content

    return _depends(take, "document", model)


def _depends(take: Callable[..., Any], kind: InputKind, model: type[BaseModel]) -> Any:
    _INPUTS[take] = kind, model
    return Depends(take)


def input_of(route: APIRoute) -> tuple[InputKind, type[BaseModel]] | None:
    return next((_INPUTS[each.call] for each in route.dependant.dependencies if each.call in _INPUTS), None)


async def refuse_stray_options(request: Request) -> None:
    """For a route without options of ours, where FastAPI would ignore unknown names and all but a repeat's last."""
    route = request.scope["route"]
    if not request.scope["query_string"] or input_of(route):
        return
    known = {field.alias for field in get_flat_params(route.dependant)} - request.path_params.keys()
    check_names(request.query_params, known)
    for name, value in request.query_params.multi_items():
        if value != request.query_params[name]:
            raise conflicting_option(name, value, request.query_params[name])


async def _receive_file(request: Request, model: type[BaseModel]) -> Body:
    check_names(request.query_params, model.model_fields)  # before a long upload, not after it
    body = await receive_body(request)
    if not body.content:
        place = "as the body, or as a form's `file`" if body.fields is None else f"in a form field named `{FILE_FIELD}`"
        raise InvalidInputError("missing_table", f"The request holds no table, or an empty one. Send it {place}.")
    return body


def _table_in(content: Data, given: list[Given], limits: Limits, *, is_file: bool) -> tuple[Source, list[Given]]:
    """The table, and any options beside it. JSON is parsed here, since it may hold options or need a helper."""
    if is_file:
        content = unpack(content, limits)
    if LARGE_JSON_BYTES < len(content) <= limits.max_json_bytes and _is_json(content):
        return parse_json_with(partial(read_json, is_file=is_file, given=given, limits=limits.limits_only()), content)
    if is_file:
        return content, []
    body = parse_json_with(JsonBody, content)
    return body, list(body.options.items())


def _is_json(content: Data) -> bool:
    return looks_like_json(content[:_HEAD_BYTES])


def _options_in(body: Body) -> list[Given]:
    if body.file_name is not None:
        raise InvalidInputError("unknown_option", "This route takes no `file`: it uses the model's own table.")
    if body.fields is not None:
        return body.fields
    check_options_size(len(body.content))
    text = str(body.content, "utf-8-sig", "replace").strip()
    if text[:1].isalpha() and "=" in text:  # as `curl -d name=value` sends it
        return list(parse_qsl(text, keep_blank_values=True))
    options = parse_json(text or "null", "The body")
    if not isinstance(options, dict | None):
        raise InvalidInputError("invalid_option", 'The body must be a JSON object of options: {"name": value}.')
    return list((options or {}).items())
