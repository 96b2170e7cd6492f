"""Small requests, answered ahead of FastAPI, whose routing and dependencies cost more than the forest does.

A connection that holds a small request whole offers it under `WHOLE_BODY`, without starting a task. If nothing is
sent in answer (the model isn't loaded, or the work is long), the request comes again in the usual way.
"""

import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl

from pydantic import BaseModel
from starlette.datastructures import State
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from woodlot.server.api.formats import negotiate
from woodlot.server.api.options import Given, parse_options
from woodlot.server.api.predictor import Predictor, find_predictor
from woodlot.server.api.quick_connection import WHOLE_BODY
from woodlot.tables.formats.json_body import JsonBody, looks_like_json

_JSON = (b"content-type", b"application/json")


@dataclass(frozen=True)
class Shortcut:
    path: str  # the route's template, whose one parameter is `id`
    answer: Callable[[Predictor, Sequence[Given], bytes], bytes | None]  # to the query and the body. None if it is long


def table_and_options[Parsed: BaseModel](
    query: Sequence[Given], content: bytes, defaults: Parsed
) -> tuple[JsonBody, Parsed]:
    body = JsonBody(content)
    return body, parse_options(type(defaults), [*query, *body.options.items()]) if query or body.options else defaults


def with_shortcuts(app: ASGIApp, state: State, shortcuts: Sequence[Shortcut]) -> ASGIApp:
    services, usage, warm_up = state.services, state.usage, state.warm_up
    most_bytes = min(services.settings.max_json_bytes, services.settings.max_upload_bytes)

    @functools.lru_cache(maxsize=256)
    def find(path: str) -> tuple[Shortcut, str] | None:
        matches = ((shortcut, compile_path(shortcut.path)[0].match(path)) for shortcut in shortcuts)
        return next(((shortcut, match["id"]) for shortcut, match in matches if match), None)

    async def attempt(scope: Scope, send: Send) -> None:
        content, found = scope[WHOLE_BODY], find(scope["path"])
        if not (found and warm_up.has_succeeded and len(content) <= most_bytes and _is_plain_json(scope, content)):
            return
        shortcut, name = found
        if predictor := find_predictor(name, services.peek(name), services, usage):
            scope["route"] = shortcut  # metrics and logs read its path
            query = parse_qsl(scope["query_string"].decode("latin-1"), True) if scope["query_string"] else ()
            if (reply := shortcut.answer(predictor, query, content)) is not None:
                headers = [_JSON, (b"content-length", b"%d" % len(reply))]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send({"type": "http.response.body", "body": reply})

    def route(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return attempt(scope, send) if WHOLE_BODY in scope else app(scope, receive, send)

    return route


def _is_plain_json(scope: Scope, content: bytes) -> bool:
    headers = dict(scope["headers"])
    return (
        b"content-encoding" not in headers
        and b"inference-header-content-length" not in headers
        and _is_json_both_ways(headers.get(b"content-type", b""), headers.get(b"accept", b""))
        and looks_like_json(content)
    )


@functools.lru_cache(maxsize=64)
def _is_json_both_ways(content_type: bytes, accept: bytes) -> bool:
    return not content_type.lower().startswith(b"multipart/") and negotiate(accept.decode("latin-1")) == "json"
