"""GET and POST /proximity/neighbors."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics.proximity.neighbors import Neighbors, new_row_neighbors, quick_page_size, training_neighbors
from woodlot.model.leaf_lookup import LeafLookup
from woodlot.options import Options
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.server.api.paging import Paged, PageOptions
from woodlot.server.api.proximity.shared import Lookup, NewRowsReply, new_row_fields
from woodlot.server.api.replies import Reply, RowLabels, check_reply_cells, json_reply, row_labels, row_positions
from woodlot.tables.dataset import Dataset
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label

router = APIRouter()

_ROWS_IN_A_DEFAULT_PAGE = 1_000


class _Count(Options):
    k: int = Field(10, ge=1, le=10_000, description="Neighbours for each row.")


class NeighborOptions(_Count, PageOptions):
    rows: list[int] | None = Field(None, min_length=1, description="Only these row numbers, in this order.")


class NewNeighborOptions(_Count, ReadOptions):
    pass


class _Neighbors(Reply):
    neighbors: list[list[int]] = Field(description="Training row numbers, nearest first.")
    neighbor_ids: list[list[Label | None]] | None = None
    proximities: list[list[float]] = Field(description="The share of trees in which the two reach one leaf.")


class NeighborsReply(RowLabels, _Neighbors, Paged):
    pass


class NewNeighborsReply(NewRowsReply, _Neighbors):
    pass


@router.get("/proximity/neighbors", response_model=NeighborsReply)
async def get_neighbors(
    lookup: Lookup, services: AppServices, options: Annotated[NeighborOptions, from_query(NeighborOptions)]
) -> Response:
    """The training rows nearest to each training row. The default page is shorter where leaves are huge."""

    def reply() -> Response:
        dataset = lookup.model.dataset
        rows = np.arange(dataset.examples.n_rows) if options.rows is None else row_positions(dataset, options.rows)
        page = options.page(len(rows), _ROWS_IN_A_DEFAULT_PAGE)
        if options.limit is None:
            page = options.page(len(rows), quick_page_size(lookup, rows[page.slice], options.k))
        _check_size(lookup, page.size, options.k)
        found = training_neighbors(lookup, rows[page.slice], options.k)
        return json_reply({**row_labels(dataset, rows[page.slice]), **_fields(dataset, found), **page.fields()})

    return await services.offload(reply)


@router.post("/proximity/neighbors", response_model=NewNeighborsReply)
async def find_neighbors(
    loaded: ReadyModel,
    lookup: Lookup,
    services: AppServices,
    upload: Annotated[Upload[NewNeighborOptions], with_table(NewNeighborOptions)],
) -> Response:
    """The training rows nearest to each row of a table."""

    def reply() -> Response:
        encoded = upload.encode(loaded.encoder)
        _check_size(lookup, len(encoded.x), upload.options.k)
        found = new_row_neighbors(lookup, encoded.x, upload.options.k)
        return json_reply({**new_row_fields(encoded), **_fields(lookup.model.dataset, found)})

    return await services.offload(reply)


def _check_size(lookup: LeafLookup, n_rows: int, k: int) -> None:
    n_cells = 2 * n_rows * min(k, lookup.model.dataset.examples.n_rows)
    check_reply_cells(n_cells, lookup.limits, "Lower `k`, or ask for fewer rows at a time.")


def _fields(dataset: Dataset, found: Neighbors) -> dict[str, Any]:
    labels, shape = row_labels(dataset, found.positions.ravel()), found.positions.shape
    ids = {"neighbor_ids": np.array(labels["ids"], object).reshape(shape).tolist()} if "ids" in labels else {}
    return {"neighbors": labels["rows"].reshape(shape), **ids, "proximities": found.proximities}
