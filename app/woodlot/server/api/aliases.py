"""Names that can be moved from one model to another."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.model.operations.replies import Paged, PageOptions
from woodlot.options import Options
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.intake import from_body, from_query
from woodlot.server.api.replies import json_reply
from woodlot.server.store.records import Alias

router = APIRouter(prefix="/aliases", tags=["Aliases"])


class AliasOptions(Options):
    model_id: str = Field(description="The ready model that the alias is to name.")


class AliasPage(Paged):
    items: list[Alias]


@router.put("/{alias}", response_model=Alias)
async def set_alias(
    alias: str, options: Annotated[AliasOptions, from_body(AliasOptions)], services: AppServices
) -> Response:
    """Create an alias, or move it to another model. No request fails during the move."""
    return json_reply(await services.set_alias(alias, options.model_id))


@router.get("", response_model=AliasPage)
async def list_aliases(options: Annotated[PageOptions, from_query(PageOptions)], services: AppServices) -> Response:
    """The aliases, by name."""
    aliases = await services.aliases()
    page = options.page(len(aliases))
    return json_reply({"items": aliases[page.slice], **page.fields()})


@router.delete("/{alias}", status_code=204)
async def delete_alias(alias: str, services: AppServices) -> None:
    """Remove an alias. Its model stays."""
    await services.delete_alias(alias)
