"""The application, put together from its parts."""

import asyncio

from fastapi import APIRouter, Depends, FastAPI
from starlette.types import ASGIApp

from woodlot import __version__
from woodlot.server.api import aliases, diagnose, health, improve, models, predict, proximity
from woodlot.server.api.admission import with_budget
from woodlot.server.api.inference import routes as inference
from woodlot.server.api.intake import FILES_UNPACKED_AT_ONCE, refuse_stray_options
from woodlot.server.api.lifecycle import WarmUp, lifespan, wait_for_kernels
from woodlot.server.api.openapi import complete_openapi
from woodlot.server.api.operations import routes as operations
from woodlot.server.api.operations.middleware import Operations
from woodlot.server.api.problems import answer_with_problems
from woodlot.server.api.root_path import under_root_path, without_root_path
from woodlot.server.api.shortcut import with_shortcuts
from woodlot.server.api.usage import Usage
from woodlot.server.jobs.services import Services


def create_app(services: Services, pages: APIRouter | None = None) -> ASGIApp:
    """The caller starts `services`. The application stops them when it shuts down."""
    app = FastAPI(
        title="Woodlot",
        summary="Random forests as a REST service.",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = services
    app.state.unpacking = asyncio.Semaphore(FILES_UNPACKED_AT_ONCE)
    app.state.usage = Usage()
    app.state.warm_up = WarmUp()

    warm, strict = Depends(wait_for_kernels), Depends(refuse_stray_options)
    for part in (models, predict, diagnose, proximity, improve, aliases):
        app.include_router(part.router, dependencies=[warm, strict])
    app.include_router(inference.router, dependencies=[warm])
    for router in (health.router, inference.probes, operations.router):
        app.include_router(router)
    if pages is not None:
        app.include_router(pages, dependencies=[warm])

    app.add_middleware(with_budget, services.pool)
    answer_with_problems(app)
    complete_openapi(app)
    routes = under_root_path(app, services.settings.root_path)
    shortcuts = with_shortcuts(routes, app.state, [predict.SHORTCUT, diagnose.SHORTCUT, inference.SHORTCUT])
    return without_root_path(Operations(shortcuts, services, app.state.usage), services.settings.root_path, app)
