"""What the proximity routes have in common."""

from typing import Annotated, Any

from fastapi import Depends
from pydantic import Field

from woodlot.model.leaf_lookup import LeafLookup
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.paging import Page, PageOptions
from woodlot.server.api.replies import Reply
from woodlot.tables.encode.encoding import Encoded
from woodlot.tables.spec import Label


async def _lookup(loaded: ReadyModel, services: AppServices) -> LeafLookup:
    return LeafLookup(loaded, services.workers, services.settings)


Lookup = Annotated[LeafLookup, Depends(_lookup)]


class NewRowsReply(Reply):
    rows: list[int] = Field(description="Each row's 0-based position in the table sent.")
    ids: list[Label | None] | None = Field(None, description="Its `id_column` value, if the table has that column.")
    warnings: list[str]


def whole_table_page(lookup: LeafLookup, options: PageOptions) -> Page:
    """A page of the training rows that by default has them all."""
    n_rows = lookup.model.dataset.examples.n_rows
    return options.page(n_rows, n_rows)


def new_row_fields(encoded: Encoded) -> dict[str, Any]:
    ids = {} if encoded.ids is None else {"ids": encoded.ids.to_pylist()}
    return {"rows": list(range(len(encoded.x))), **ids, "warnings": encoded.warnings}
