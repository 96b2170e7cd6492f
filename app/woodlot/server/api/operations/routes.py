"""Metrics and browser sessions."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.concurrency import run_in_threadpool

from woodlot.server.api.operations import export
from woodlot.server.api.operations.middleware import SCOPE_KEY, Operations
from woodlot.server.api.operations.sessions import COOKIE

router = APIRouter(tags=["Operate"])
router.include_router(export.router)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Requests, jobs, memory and disk, in Prometheus's text format."""
    operations: Operations = request.scope[SCOPE_KEY]
    operations.record_finished()
    text = await run_in_threadpool(operations.metrics.exposition)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


@router.post("/session", status_code=204)
async def sign_in(request: Request, response: Response) -> None:
    """Trade the API key for a cookie that lets a browser open pages and reports for 12 hours."""
    # A cookie can't renew itself, or a stolen one would last for ever.
    if (sessions := request.state.caller.sessions) and "authorization" in request.headers:
        secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
        path = request.scope["root_path"] or "/"
        response.set_cookie(COOKIE, sessions.issue(), path=path, httponly=True, samesite="lax", secure=secure)


@router.delete("/session", status_code=204)
async def sign_out(request: Request, response: Response) -> None:
    """Remove the cookie from the browser."""
    response.delete_cookie(COOKIE, request.scope["root_path"] or "/")
