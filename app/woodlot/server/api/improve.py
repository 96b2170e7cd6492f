"""Routes that make a better model from a finished one."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.model.model import Model
from woodlot.search.options import GrowthOptions, SelectionOptions, TuningOptions
from woodlot.search.plans import Plan, Planner
from woodlot.server.api.dependencies import ReadyModel
from woodlot.server.api.intake import from_body
from woodlot.server.api.training import TRAINING_ROUTE, ModelRequest, WaitOptions

router = APIRouter(prefix="/models/{id}", tags=["Improve"])


class _ImproveOptions(WaitOptions):
    name: str | None = Field(None, max_length=500, description="Free text. By default, the parent's name.")


class SelectionRequest(_ImproveOptions, SelectionOptions):
    pass


class TuningRequest(_ImproveOptions, TuningOptions):
    pass


class GrowthRequest(_ImproveOptions, GrowthOptions):
    pass


@router.post("/select-features", **TRAINING_ROUTE)
async def select_features(
    parent: ReadyModel, options: Annotated[SelectionRequest, from_body(SelectionRequest)], request: ModelRequest
) -> Response:
    """Drop the least important features step by step, and keep the forest with the lowest out-of-bag error."""
    return await _improve(request, parent, options, lambda planner: planner.selection(options))


@router.post("/tune", **TRAINING_ROUTE)
async def tune(
    parent: ReadyModel, options: Annotated[TuningRequest, from_body(TuningRequest)], request: ModelRequest
) -> Response:
    """Score every combination in a grid of training options, and train with the best."""
    return await _improve(request, parent, options, lambda planner: planner.tuning(options))


@router.post("/grow", **TRAINING_ROUTE)
async def grow(
    parent: ReadyModel, options: Annotated[GrowthRequest, from_body(GrowthRequest)], request: ModelRequest
) -> Response:
    """Add trees. The result equals a forest trained with that many from the start."""
    return await _improve(request, parent, options, lambda planner: planner.growth(options))


async def _improve(
    request: ModelRequest, parent: Model, options: _ImproveOptions, make_plan: Callable[[Planner], Plan]
) -> Response:
    services = request.services
    plan = await services.offload(lambda: make_plan(services.planner(parent)))
    return await request.reply(await services.derive(parent, plan, options.name, request.key(options)), options.wait)
