"""Routes that call one method of a model, off the event loop, and send its result."""

import functools
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response

from woodlot.results import Result
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.formats import TABLE_RESPONSES, ReplyFormat, result_reply
from woodlot.server.api.intake import from_query, with_table


def _add_route(
    verb: str,
    router: APIRouter,
    path: str,
    name: str,
    method: Callable[..., Result],
    options: type[Any],
    reply: Any,
    *,
    is_cached: bool = False,
) -> None:
    """A POST takes a table. `reply` documents the result, which can also be had as a file."""
    taking = with_table(options) if verb == "POST" else from_query(options)

    async def route(model: ReadyModel, services: AppServices, accepted: ReplyFormat, taken: Any = taking) -> Response:
        given, tables = (taken.options, [taken.source]) if verb == "POST" else (taken, [])
        call = functools.partial(method, model, *tables, **given.model_dump(exclude_unset=True))
        if not is_cached:
            return await services.offload(lambda: result_reply(call(), accepted))
        result = await services.compute(model, (name, given.model_dump_json()), call)
        return await services.pool.run(lambda: result_reply(result, accepted))

    router.add_api_route(
        path,
        route,
        methods=[verb],
        name=name,
        description=method.__doc__,
        response_model=reply,
        responses=TABLE_RESPONSES,
    )


get_route, post_route = functools.partial(_add_route, "GET"), functools.partial(_add_route, "POST")
