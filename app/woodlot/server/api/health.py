"""Probes for an orchestrator."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from woodlot.server.api.problems import RETRY_SOON, problem
from woodlot.server.api.replies import Reply, json_reply

router = APIRouter(tags=["Operations"])

_REASONS = {
    "database": "the database does not answer",
    "disk": "the data folder is full or can't be written to",
    "kernels": "the kernels are still being compiled",
}


class Health(Reply):
    status: Literal["ok"]


class Readiness(Reply):
    status: Literal["ready"]
    checks: dict[str, bool]


@router.get("/health", response_model=Health)
async def get_health() -> Response:
    """Whether the process is alive. It answers during start-up too."""
    return json_reply({"status": "ok"})


@router.get("/ready", response_model=Readiness)
async def get_readiness(request: Request) -> Response:
    """Whether the database, the disk and the kernels are ready. If not, a 503 says which isn't."""
    checks = await readiness_checks(request)
    if failed := [_REASONS[name] for name, passed in checks.items() if not passed]:
        return problem(503, "not_ready", f"Not ready: {'; '.join(failed)}.", RETRY_SOON)
    return json_reply({"status": "ready", "checks": checks})


async def readiness_checks(request: Request) -> dict[str, bool]:
    state = request.app.state
    return {**await state.services.readiness(), "kernels": state.warm_up.has_succeeded}
