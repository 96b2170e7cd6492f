"""Every failure as a reply: an RFC 9457 problem or, under /v2, the Open Inference Protocol's error object."""

import errno
import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path
from starlette.types import Scope

from woodlot.errors import (
    BusyError,
    ConflictError,
    DiskFullError,
    InvalidInputError,
    JobFailedError,
    NotFoundError,
    PreconditionFailedError,
    TooLargeError,
    UnavailableError,
    WoodlotError,
)
from woodlot.options import invalid_options
from woodlot.server.api.connection import StalledError
from woodlot.server.api.replies import Reply, json_reply, to_json
from woodlot.server.api.root_path import route_path

PROBLEM_JSON = "application/problem+json"
RETRY_SOON = {"Retry-After": "2"}

_log = logging.getLogger(__name__)
_STATUSES = {
    NotFoundError: 404,
    StalledError: 408,
    PreconditionFailedError: 412,  # before its base class
    ConflictError: 409,
    TooLargeError: 413,
    InvalidInputError: 422,
    BusyError: 429,
    UnavailableError: 503,
    JobFailedError: 500,
    DiskFullError: 507,
}
# The core's advice names a model's methods.
_ROUTES_OF_METHODS = {
    "`evaluate()`": "POST /models/{id}/evaluate",
    "`grow()`": "POST /models/{id}/grow",
    "`clusters()`": "GET /models/{id}/proximity/clusters",
}


class Problem(Reply):
    type: str = Field(description="Always `about:blank`: `code` tells problems apart.")
    title: str = Field(description="The HTTP status, in words.")
    status: int
    code: str = Field(description="A stable name for this kind of failure.")
    detail: str = Field(description="The cause, and the way out.")


class InferenceError(Reply):
    error: str = Field(description="The cause, and the way out.")


def speaks_inference_protocol(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    title = HTTPStatus(status).phrase
    content = {"type": "about:blank", "title": title, "status": status, "code": code, "detail": detail}
    return Response(to_json(content), status, headers, PROBLEM_JSON)


def problem_reply(
    scope: Scope, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    """The failure, in the shape that this request's protocol uses."""
    for method, route in _ROUTES_OF_METHODS.items():
        detail = detail.replace(method, route)
    detail = detail.encode(errors="backslashreplace").decode()  # it may quote half of a surrogate pair
    if speaks_inference_protocol(route_path(scope)):
        return json_reply({"error": detail}, 400 if status == 422 else status, headers)
    return problem(status, code, detail, headers)


def error_reply(scope: Scope, error: Exception) -> Response:
    if isinstance(error, WoodlotError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
        return problem_reply(scope, status, error.code, error.detail, RETRY_SOON if status in (429, 503) else None)
    if isinstance(error, ClientDisconnect):
        return problem_reply(scope, 400, "incomplete_body", "The connection closed before the request was answered.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return problem_reply(scope, 507, "disk_full", "The server's disk is full. Delete some models, or free space.")
    _log.error("request failed", exc_info=error)
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        detail = "The server ran out of memory. Try again later, or send or ask for fewer rows."
        return problem_reply(scope, 503, "out_of_memory", detail, RETRY_SOON)
    detail = "The server failed on this request. Its log has the cause, under this reply's X-Request-ID."
    return problem_reply(scope, 500, "internal_error", detail)


def answer_with_problems(app: FastAPI) -> None:
    app.add_exception_handler(HTTPException, _routing_problem)  # type: ignore[arg-type]
    app.add_exception_handler(RequestValidationError, _any_problem)
    app.add_exception_handler(Exception, _any_problem)


async def _routing_problem(request: Request, error: HTTPException) -> Response:
    scope = request.scope
    if error.status_code == 404:
        return problem_reply(scope, 404, "route_not_found", "There is no such route. GET /openapi.json lists them.")
    if error.status_code == 405:
        allowed = ", ".join(_allowed_methods(request))
        detail = f"This route takes {allowed}, not {request.method}."
        return problem_reply(scope, 405, "method_not_allowed", detail, {"Allow": allowed})
    return problem_reply(scope, error.status_code, "bad_request", error.detail, error.headers)


def _allowed_methods(request: Request) -> list[str]:
    """The router names only the first route that has this path."""
    methods = {
        method
        for route in iter_route_contexts(request.app.routes)
        if route.path and compile_path(route.path)[0].match(route_path(request.scope))
        for method in route.methods or ()
    }
    return sorted(methods | {"HEAD"} if "GET" in methods else methods)


async def _any_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # each place starts with "query" or "path"
        error = invalid_options([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()])
    return error_reply(request.scope, error)
