"""Probes for an orchestrator."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from woodlot.server.api.problems import RETRY_SOON, problem
from woodlot.server.api.replies import Reply, json_reply

router = APIRouter(tags=["Operations"])

_REASONS = {"kernels": "the kernels are still being compiled", "aliases": "the aliases' models are still being loaded"}


class Health(Reply):
    status: Literal["ok"]


class Readiness(Reply):
    status: Literal["ready"]
    checks: dict[str, bool] = Field(description="Loaded models predict even without `database`, `storage` and `disk`.")


@router.get("/health", response_model=Health)
async def get_health() -> Response:
    """Whether the process is alive. It answers during start-up too."""
    return json_reply({"status": "ok"})


@router.get("/ready", response_model=Readiness)
async def get_readiness(request: Request) -> Response:
    """Whether this replica can predict. If not, a 503 says why. The body tells what else works."""
    checks = await readiness_checks(request)
    if failed := [_REASONS[name] for name, passed in checks.items() if not passed]:
        return problem(503, "not_ready", f"Not ready: {'; '.join(failed)}.", RETRY_SOON)
    return json_reply({"status": "ready", "checks": request.app.state.services.checks() | checks})


async def readiness_checks(request: Request) -> dict[str, bool]:
    """Only what prediction needs. An outage that all replicas share must not take them all out of service."""
    services, checks = request.app.state.services, {"kernels": request.app.state.warm_up.has_succeeded}
    return checks | ({"aliases": services.checks()["aliases"]} if services.settings.role == "serve" else {})
