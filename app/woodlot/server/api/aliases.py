"""Names that can be moved from one model to another."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response
from pydantic import Field

from woodlot.model.operations.prediction import DecisionOptions
from woodlot.model.operations.replies import Paged, PageOptions
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.intake import from_body, from_query
from woodlot.server.api.replies import json_reply
from woodlot.server.store.records import Alias, AliasWithHistory

router = APIRouter(prefix="/aliases", tags=["Aliases"])


class AliasOptions(DecisionOptions):
    model_id: str = Field(description="The ready model that the alias is to name.")


class AliasPage(Paged):
    items: list[Alias]


async def _expected_versions(
    if_match: Annotated[str | None, Header(description="Act only if the alias still has this ETag.")] = None,
) -> list[str] | None:
    """A proxy that compresses replies marks their tags as weak, so the mark is ignored."""
    return None if if_match is None else [tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")]


_Expected = Annotated[list[str] | None, Depends(_expected_versions)]


@router.put("/{alias}", response_model=Alias)
async def set_alias(
    alias: str,
    options: Annotated[AliasOptions, from_body(AliasOptions)],
    expected: _Expected,
    request: Request,
    services: AppServices,
) -> Response:
    """Create an alias, or move it to another model. No request fails during the move."""
    return _tagged(await services.set_alias(alias, options.model_id, options, str(request.state.caller), expected))


@router.get("", response_model=AliasPage)
async def list_aliases(options: Annotated[PageOptions, from_query(PageOptions)], services: AppServices) -> Response:
    """The aliases, by name."""
    aliases = await services.aliases()
    page = options.page(len(aliases))
    return json_reply({"items": aliases[page.slice], **page.fields()})


@router.get("/{alias}", response_model=AliasWithHistory)
async def get_alias(alias: str, services: AppServices) -> Response:
    """An alias, with its ETag and the models that it has named."""
    return _tagged(await services.alias_with_history(alias))


@router.delete("/{alias}", status_code=204)
async def delete_alias(alias: str, expected: _Expected, request: Request, services: AppServices) -> None:
    """Remove an alias. Its model stays."""
    await services.delete_alias(alias, str(request.state.caller), expected)


def _tagged(alias: Alias) -> Response:
    return json_reply(alias, 200, {"ETag": f'"{alias.version}"'})
