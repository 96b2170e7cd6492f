"""What routes ask for by annotation."""

from typing import Annotated

from fastapi import Depends, Path, Request

from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.jobs.services import Services


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


AppServices = Annotated[Services, Depends(_services)]
ModelReference = Annotated[str, Path(description="A model's id, or an alias.")]


async def _ready_model(id: ModelReference, services: AppServices) -> LoadedModel:
    return await services.load(id)


ReadyModel = Annotated[LoadedModel, Depends(_ready_model)]
