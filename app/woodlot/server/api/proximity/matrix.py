"""GET /proximity."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics.proximity.matrix import Kind, proximities
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.intake import from_query
from woodlot.server.api.paging import Paged, PageOptions
from woodlot.server.api.proximity.shared import Lookup
from woodlot.server.api.replies import RowLabels, check_reply_cells, json_reply, row_labels, row_positions
from woodlot.tables.spec import Label

router = APIRouter()

_CELLS_IN_A_DEFAULT_PAGE = 1_000_000


class MatrixOptions(PageOptions):
    kind: Kind = Field(
        "all",
        description="`all`: the share of trees in which two rows reach one leaf. `oob`: the same, among the trees "
        "where both are out of bag. `gap`: the weight of each column in the row's out-of-bag prediction.",
    )
    rows: list[int] | None = Field(None, min_length=1, description="Row numbers. The reply is the square of these.")


class MatrixReply(RowLabels, Paged):
    kind: Kind
    columns: list[int] = Field(description="The row number that each column of `matrix` stands for.")
    column_ids: list[Label | None] | None = None
    matrix: list[list[float | None]] = Field(description="Null where no tree has the row, or both, out of bag.")


@router.get("/proximity", response_model=MatrixReply)
async def get_proximity(
    lookup: Lookup, services: AppServices, options: Annotated[MatrixOptions, from_query(MatrixOptions)]
) -> Response:
    """The proximity matrix of the training rows, in pages of whole matrix rows."""

    def reply() -> Response:
        dataset = lookup.model.dataset
        chosen = None if options.rows is None else row_positions(dataset, options.rows)
        columns = np.arange(dataset.examples.n_rows) if chosen is None else chosen
        page = options.page(
            len(columns), max(1, min(_CELLS_IN_A_DEFAULT_PAGE, lookup.limits.max_reply_cells) // len(columns))
        )
        check_reply_cells(page.size * len(columns), lookup.limits, "Lower `limit`, or choose a square with `rows`.")
        labels = row_labels(dataset, columns)
        return json_reply(
            {
                "kind": options.kind,
                **row_labels(dataset, columns[page.slice]),
                "columns": labels["rows"],
                **({"column_ids": labels["ids"]} if "ids" in labels else {}),
                "matrix": proximities(lookup, options.kind, columns[page.slice], chosen),
                **page.fields(),
            }
        )

    return await services.offload(reply)
