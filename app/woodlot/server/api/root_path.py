"""Serving under the path prefix that a proxy adds. The proxy may pass the prefix on, or strip it."""

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Receive, Scope, Send


def without_root_path(app: ASGIApp, root_path: str, routes: FastAPI) -> ASGIApp:
    """Access rules and shortcuts see a route's own path."""
    first_segments = {f"{route.path}/".split("/")[1] for route in iter_route_contexts(routes.routes)}
    if not root_path or root_path.split("/")[1] in first_segments:  # /models could be a prefix or a route
        return app

    async def strip(scope: Scope, receive: Receive, send: Send) -> None:
        if f"{scope.get('path')}/".startswith(f"{root_path}/"):
            scope["path"] = scope["path"].removeprefix(root_path) or "/"
        await app(scope, receive, send)

    return strip


def under_root_path(app: ASGIApp, root_path: str) -> ASGIApp:
    """FastAPI wants the whole path, for its redirects and for the address in its OpenAPI document."""

    async def prefix(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"], scope["path"] = root_path, root_path + scope["path"]
        await app(scope, receive, send)

    return prefix if root_path else app


def route_path(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))
