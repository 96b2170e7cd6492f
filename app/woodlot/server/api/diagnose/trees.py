"""A single tree, to read or to look at."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response
from pydantic import Field

from woodlot.diagnostics.tree_listing import TreeListing, TreeNode, count_listed, list_tree
from woodlot.diagnostics.tree_text import write_tree
from woodlot.errors import InvalidInputError
from woodlot.options import Options
from woodlot.report.tree_svg import draw_tree
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import from_query
from woodlot.server.api.replies import check_reply_cells, json_reply

router = APIRouter()

_DEFAULT_DRAWN_DEPTH = 4
_MOST_DRAWN_DEPTH = 6


class TreeOptions(Options):
    format: Literal["json", "text", "svg"] = "json"
    max_depth: int | None = Field(
        None, ge=0, description=f"Leave out deeper nodes. By default none, or for a drawing {_DEFAULT_DRAWN_DEPTH}."
    )


@router.get(
    "/trees/{n}", response_model=TreeListing, responses={200: {"content": {"text/plain": {}, "image/svg+xml": {}}}}
)
async def get_tree(
    loaded: ReadyModel,
    services: AppServices,
    n: Annotated[int, Path(description="The tree's number, from 0.")],
    options: Annotated[TreeOptions, from_query(TreeOptions)],
) -> Response:
    """One tree, with its cut points in the columns' own units."""
    max_depth = options.max_depth
    if options.format == "svg":
        max_depth = _DEFAULT_DRAWN_DEPTH if max_depth is None else max_depth
        if max_depth > _MOST_DRAWN_DEPTH:
            raise InvalidInputError(
                "invalid_option", f"A drawing's `max_depth` is {_MOST_DRAWN_DEPTH} at most. Use format=text for more."
            )

    def build() -> Response:
        n_cells = count_listed(loaded.forest, n, max_depth) * len(TreeNode.__annotations__)
        check_reply_cells(n_cells, services.settings, "Lower `max_depth`.")
        listing = list_tree(loaded.model, n, max_depth)
        if options.format == "svg":
            return Response(draw_tree(listing), media_type="image/svg+xml")
        if options.format == "text":
            return Response(write_tree(listing), media_type="text/plain")
        return json_reply(dict(listing))

    return await services.offload(build)
