"""The outermost layer of the server. Every one-row prediction passes through it, so it does the least it can at once.

Counting and logging wait until a few milliseconds' worth of requests can be handled together.
"""

import asyncio
import functools
import itertools
import re
import secrets
from collections import defaultdict
from collections.abc import Awaitable
from datetime import UTC, datetime
from time import perf_counter

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from woodlot.server.access import accepted_keys
from woodlot.server.api.connection import stopping
from woodlot.server.api.operations.guard import PROBES, Guard
from woodlot.server.api.operations.logs import configure_logging, current_request, timestamp, write_entries
from woodlot.server.api.operations.metrics import Metrics
from woodlot.server.api.problems import error_reply
from woodlot.server.api.quick_connection import WHOLE_BODY
from woodlot.server.api.root_path import route_path
from woodlot.server.api.usage import Usage
from woodlot.server.jobs.memory import drop_traceback
from woodlot.server.jobs.services import Services

SCOPE_KEY = "woodlot.operations"

_is_usable_id = re.compile(rb"[\w.:=/+-]{1,128}").fullmatch
_BATCH_SECONDS = 0.01
_CLIENT_LEFT = 499  # the status recorded when no reply was sent, as in nginx
_POLLED_ROUTES = {*PROBES, "/metrics"}
_LOGGED_PATH_LENGTH = 160
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")


class Operations:
    """Access control, request ids, metrics and logging around an app. There is one in each server process."""

    def __init__(self, app: ASGIApp, services: Services, usage: Usage) -> None:
        settings = services.settings
        configure_logging(settings.log_level)
        self.guard = Guard(settings, accepted_keys(settings, settings.data_dir))
        self.metrics = Metrics(services, usage)
        self._app = app
        self._logs_requests = settings.access_log and settings.log_level in ("debug", "info")
        self._logs_polling = settings.log_level == "debug"
        self._new_ids = map((secrets.token_hex(6).encode() + b"-%x").__mod__, itertools.count(1))
        self._finished: list[tuple[Scope, bytes, int, float]] = []  # request, its id, status, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return self.record_finished()
        started = perf_counter()
        scope[SCOPE_KEY] = self
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not request_id or not _is_usable_id(request_id):
            request_id = next(self._new_ids)
        current_request.set(request_id)
        status = _CLIENT_LEFT

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id), _NO_SNIFFING]
            return send(message)

        try:
            await (self.guard.refusal(scope, headers) or self._app)(scope, receive, send_with_id)
        except asyncio.CancelledError:  # by a server that has waited long enough for the request
            if status == _CLIENT_LEFT:
                await error_reply(scope, stopping())(scope, receive, send_with_id)
        except Exception as error:
            if status == _CLIENT_LEFT:  # or else FastAPI has answered, and raises again only to tell the server
                await error_reply(scope, error)(scope, receive, send_with_id)
            drop_traceback(error)
        finally:
            if status != _CLIENT_LEFT or WHOLE_BODY not in scope:  # or else it will come again
                if not self._finished:
                    asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.record_finished)
                self._finished.append((scope, request_id, status, perf_counter() - started))

    def record_finished(self) -> None:
        """Count and log the requests that ended since the last call. Query strings hold users' values: never logged."""
        finished, self._finished = self._finished, []
        now, entries = timestamp(datetime.now(UTC)), []
        durations: defaultdict[tuple[str, str, int], list[float]] = defaultdict(list)
        for scope, request_id, status, seconds in finished:
            route = _template(scope)
            durations[scope["method"], route, status].append(seconds)
            if self._logs_requests and (status >= 400 or route not in _POLLED_ROUTES or self._logs_polling):
                entries.append(
                    {
                        "time": now,
                        "level": "info",
                        "logger": "access",
                        "message": "request",
                        "request_id": request_id.decode(),
                        "client": scope["client"] and scope["client"][0],
                        "method": scope["method"],
                        "path": route_path(scope)[:_LOGGED_PATH_LENGTH],
                        "status": status,
                        "duration_ms": int(seconds * 1e6) / 1e3,
                        "shortcut": WHOLE_BODY in scope,
                    }
                )
        write_entries(entries)
        for labels, values in durations.items():
            self.metrics.observe(*labels, values)


def _template(scope: Scope) -> str:
    route = scope.get("route")
    full_path = _full_paths(scope["app"]).get(id(route)) if "app" in scope else None
    return full_path or str(getattr(route, "path", "unmatched"))


@functools.cache
def _full_paths(app: FastAPI) -> dict[int, str | None]:
    """By the route's identity. A route's own path lacks the prefixes that it was included under."""
    return {id(context.original_route): context.path for context in iter_route_contexts(app.routes)}
