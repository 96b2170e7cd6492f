"""What routes ask for by annotation."""

from typing import Annotated

from fastapi import Depends, Path, Request

from woodlot.model.model import Model
from woodlot.server.jobs.pool import current_work
from woodlot.server.jobs.services import Services


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


AppServices = Annotated[Services, Depends(_services)]
ModelReference = Annotated[str, Path(description="A model's id, or an alias.")]


def stoppable(model: Model) -> Model:
    """A view whose work ends when this request's client leaves."""
    return model.using(model.workers.checking(current_work().stop.check))


async def _ready_model(id: ModelReference, services: AppServices) -> Model:
    return stoppable(await services.load(id))


ReadyModel = Annotated[Model, Depends(_ready_model)]
