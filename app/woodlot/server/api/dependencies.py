"""What routes ask for by annotation."""

from typing import Annotated

from fastapi import Depends, Path, Request

from woodlot.model.model import Model
from woodlot.server.jobs.pool import current_work
from woodlot.server.jobs.services import Services


def services_of(request: Request) -> Services:
    """Dependencies call this, since each one that FastAPI has to solve adds to every request's time."""
    services: Services = request.app.state.services
    return services


async def _services(request: Request) -> Services:
    return services_of(request)


AppServices = Annotated[Services, Depends(_services)]
ModelReference = Annotated[str, Path(description="A model's id, or an alias.")]


def stoppable(model: Model) -> Model:
    """A view whose work ends when this request's client leaves."""
    return model.using(model.workers.checking(current_work().stop.check))


async def _ready_model(id: ModelReference, request: Request) -> Model:
    return stoppable(await services_of(request).load(id))


ReadyModel = Annotated[Model, Depends(_ready_model)]
