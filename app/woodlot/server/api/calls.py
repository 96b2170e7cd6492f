"""Routes that call one method of a model, off the event loop, and send its result."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel

from woodlot.results import Result
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.formats import TABLE_RESPONSES, ReplyFormat, result_reply
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.tables.options import ReadOptions

Method = Callable[..., Result]


def get_route(
    router: APIRouter,
    path: str,
    name: str,
    method: Method,
    options: type[BaseModel],
    reply: Any,
    *,
    is_cached: bool = False,
    has_rows: bool = False,
) -> None:
    """`reply` documents the result. One that `has_rows` can also be had as a file."""
    query = from_query(options)

    async def route(model: ReadyModel, services: AppServices, accepted: ReplyFormat, given: Any = query) -> Response:
        def call() -> Result:
            return method(model, **given.model_dump(exclude_unset=True))

        if not is_cached:
            return await services.offload(lambda: result_reply(call(), accepted if has_rows else "json"))
        content = await services.compute(model, (name, given.model_dump_json()), lambda: call().to_json())
        return Response(content, media_type="application/json")

    router.get(path, **_described(name, method, reply, has_rows))(route)


def post_route(
    router: APIRouter,
    path: str,
    name: str,
    method: Method,
    options: type[ReadOptions],
    reply: Any,
    *,
    has_rows: bool = False,
) -> None:
    """The same, for a method that takes a table."""
    table = with_table(options)

    async def route(
        model: ReadyModel, services: AppServices, accepted: ReplyFormat, upload: Upload[Any] = table
    ) -> Response:
        given = upload.options.model_dump(exclude_unset=True)
        return await services.offload(
            lambda: result_reply(method(model, upload.source, **given), accepted if has_rows else "json")
        )

    router.post(path, **_described(name, method, reply, has_rows))(route)


def _described(name: str, method: Method, reply: Any, has_rows: bool) -> dict[str, Any]:
    return {
        "name": name,
        "description": method.__doc__,
        "response_model": reply,
        "responses": TABLE_RESPONSES if has_rows else None,
    }
