"""How a route takes its input: options in the query, options in a body, or options with a table."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, TypeVar, cast
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from woodlot.errors import InvalidInputError
from woodlot.limits import Limits
from woodlot.options import OptionsT, check_names
from woodlot.server.api.body import FILE_FIELD, Body, receive_body
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.options import Given, conflicting_option, parse_json, parse_options
from woodlot.tables.formats.json_body import JsonBody, looks_like_json
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table

InputKind = Literal["query", "body", "table", "document"]
_ReadOptionsT = TypeVar("_ReadOptionsT", bound=ReadOptions)
_Result = TypeVar("_Result")

SMALL_BODY_BYTES = 32 * 1024  # parsed in less time than a hand-over to a thread takes
_HEAD_BYTES = 4096
_INPUTS: dict[object, tuple[InputKind, type[BaseModel]]] = {}  # by dependency


@dataclass
class Upload(Generic[_ReadOptionsT]):
    """A table that has been received but not read. Reading blocks, and works only while the route runs."""

    options: _ReadOptionsT
    file_name: str | None
    source: Source
    limits: Limits
    resources: AsyncExitStack

    def read(self) -> Table:
        return read_table(self.source, self.options, self.limits)

    async def close(self) -> None:
        """For a route that goes on long after it has read the table."""
        self.source = b""
        await self.resources.aclose()


def from_query(model: type[OptionsT]) -> Any:
    async def take(request: Request) -> OptionsT:
        return parse_options(model, request.query_params.multi_items())

    return _depends(take, "query", model)


def from_body(model: type[OptionsT]) -> Any:
    async def take(request: Request, services: AppServices) -> OptionsT:
        query = request.query_params.multi_items()
        async with receive_body(request, services.settings, "max_json_bytes") as body:
            return await _parse(body, lambda: parse_options(model, [*query, *_options_in(body)]))

    return _depends(take, "body", model)


def with_table(model: type[_ReadOptionsT]) -> Any:
    async def take(request: Request, services: AppServices) -> AsyncIterator[Upload[_ReadOptionsT]]:
        check_names(request.query_params, model.model_fields)  # before a long upload, not after it
        async with AsyncExitStack() as resources:
            body = await resources.enter_async_context(receive_body(request, services.settings))
            source = await _parse(body, partial(_table_in, body, services.settings))
            given = source.options.items() if isinstance(source, JsonBody) else body.fields or ()
            options = await _parse(body, partial(parse_options, model, [*request.query_params.multi_items(), *given]))
            upload = Upload(options, body.file_name or None, source, services.settings, resources)
            del body, source, given  # so that closing the upload frees them
            yield upload

    return _depends(take, "table", model)


def as_document(model: type[OptionsT]) -> Any:
    """For a body that another protocol defines. The model describes it, and the route parses it."""

    async def take(request: Request, services: AppServices) -> AsyncIterator[bytes]:
        async with receive_body(request, services.settings, "max_json_bytes") as body:
            yield await _parse(body, lambda: body.content[:])

    return _depends(take, "document", model)


def _depends(take: Callable[..., Any], kind: InputKind, model: type[BaseModel]) -> Any:
    _INPUTS[take] = kind, model
    return Depends(take, scope="function")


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


async def _parse(body: Body, parse: Callable[[], _Result]) -> _Result:
    n_bytes = len(body.content) + sum(len(text) for _, text in body.fields or ())
    return parse() if n_bytes <= SMALL_BODY_BYTES else await run_in_threadpool(parse)


def _table_in(body: Body, limits: Limits) -> Source:
    """JSON that may hold options is parsed at once."""
    content, is_form = body.content, body.fields is not None
    if not content:
        place = f"in a form field named `{FILE_FIELD}`" if is_form else "as the body, or as a form's `file`"
        raise InvalidInputError("missing_table", f"The request holds no table, or an empty one. Send it {place}.")
    if not is_form and len(content) <= limits.max_json_bytes and looks_like_json(content[:_HEAD_BYTES]):
        return JsonBody(content[:])
    return cast(Source, content)


def _options_in(body: Body) -> list[Given]:
    if body.file_name is not None:
        raise InvalidInputError("unknown_option", "This route takes no `file`: it uses the model's own table.")
    if body.fields is not None:
        return body.fields
    text = str(body.content, "utf-8-sig", "replace").strip()
    if text[:1].isalpha() and "=" in text:  # as `curl -d name=value` sends it
        return list(parse_qsl(text, keep_blank_values=True))
    options = parse_json(text or "null", "The body")
    if not isinstance(options, dict | None):
        raise InvalidInputError("invalid_option", 'The body must be a JSON object of options: {"name": value}.')
    return list((options or {}).items())
