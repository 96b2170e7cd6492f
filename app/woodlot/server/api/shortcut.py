"""Small predictions, answered ahead of FastAPI, whose routing and dependencies cost more than the forest does.

What a shortcut can't answer at once (a large body, a model that isn't loaded) goes on to its route, unchanged.
"""

import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from woodlot.model.model import Model
from woodlot.server.api.formats import negotiate
from woodlot.server.api.intake import SMALL_BODY_BYTES
from woodlot.server.api.lifecycle import WarmUp
from woodlot.server.api.options import Given
from woodlot.server.jobs.services import Services
from woodlot.tables.formats.json_body import looks_like_json

_JSON = (b"content-type", b"application/json")


@dataclass(frozen=True)
class Shortcut:
    path: str  # the route's template, whose one parameter is `id`
    # From the model's name as sent, the model, the query and the body: the JSON reply, or None if it takes long.
    answer: Callable[[str, Model, Sequence[Given], bytes], bytes | None]


def with_shortcuts(app: ASGIApp, services: Services, warm_up: WarmUp, shortcuts: Sequence[Shortcut]) -> ASGIApp:
    matchers = [(compile_path(shortcut.path)[0].match, shortcut) for shortcut in shortcuts]
    most_bytes = min(SMALL_BODY_BYTES, services.settings.max_json_bytes, services.settings.max_upload_bytes)

    async def attempt(shortcut: Shortcut, name: str, scope: Scope, receive: Receive, send: Send) -> None:
        if (model := services.peek(name)) is None or not _is_small_json(scope, most_bytes):
            return await app(scope, receive, send)
        message = await receive()
        content = b"" if message.get("more_body") else message.get("body", b"")
        query = parse_qsl(scope["query_string"].decode("latin-1"), True) if scope["query_string"] else ()
        scope["route"] = shortcut  # metrics and logs read its path
        reply = shortcut.answer(name, model, query, content) if looks_like_json(content) else None
        if reply is None:
            return await app(scope, _replaying(message, receive), send)
        headers = [_JSON, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": reply})

    def route(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope.get("method") == "POST" and warm_up.has_succeeded:
            for match, shortcut in matchers:
                if found := match(scope["path"]):
                    return attempt(shortcut, found["id"], scope, receive, send)
        return app(scope, receive, send)

    return route


def _is_small_json(scope: Scope, most_bytes: int) -> bool:
    headers = dict(scope["headers"])
    is_plain = b"content-encoding" not in headers and b"inference-header-content-length" not in headers
    size = int(headers.get(b"content-length", 0)) if is_plain else 0
    return 0 < size <= most_bytes and _is_json_both_ways(headers.get(b"content-type", b""), headers.get(b"accept", b""))


@functools.lru_cache(maxsize=64)
def _is_json_both_ways(content_type: bytes, accept: bytes) -> bool:
    return not content_type.lower().startswith(b"multipart/") and negotiate(accept.decode("latin-1")) == "json"


def _replaying(message: Message, receive: Receive) -> Receive:
    unread = [message]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
