"""GET /proximity/embedding and /proximity/clusters."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics.proximity.clusters import MAX_CLUSTERS, clusters, default_n_clusters
from woodlot.diagnostics.proximity.embedding import MAX_DIMENSIONS, embedding
from woodlot.diagnostics.proximity.landmarks import MapKind
from woodlot.model.leaf_lookup import LeafLookup
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.intake import from_query
from woodlot.server.api.paging import Page, Paged, PageOptions
from woodlot.server.api.proximity.shared import Lookup, whole_table_page
from woodlot.server.api.replies import RowLabels, check_reply_cells, json_reply, row_labels

router = APIRouter()


class _MapOptions(PageOptions):
    kind: MapKind = Field(
        "gap",
        description="`gap` places each row by the trees that did not draw it. "
        "`all` is the classical picture, which shows classes apart even when the labels are random.",
    )


class EmbeddingOptions(_MapOptions):
    dimensions: int = Field(2, ge=1, le=MAX_DIMENSIONS, description="Coordinates for each row.")


class ClusterOptions(_MapOptions):
    n_clusters: int | None = Field(
        None, ge=1, le=MAX_CLUSTERS, description="By default the number of classes, or 3 for regression."
    )


class _MapReply(RowLabels, Paged):
    kind: MapKind
    n_reference_rows: int = Field(description="Rows that the axes were found on. The others are placed by them.")
    sampled: bool = Field(description="Whether those are a seeded sample of the training rows.")


class EmbeddingReply(_MapReply):
    coordinates: list[list[float]]
    eigenvalues: list[float] = Field(description="The spread of the reference rows along each axis.")


class ClustersReply(_MapReply):
    clusters: list[int] = Field(description="Each row's cluster. They are numbered from 0, largest first.")
    sizes: list[int] = Field(description="Rows in each cluster. There are fewer than asked for if too few rows differ.")
    dimensions: int = Field(description="Of the embedding that was clustered.")


@router.get("/proximity/embedding", response_model=EmbeddingReply)
async def get_embedding(
    lookup: Lookup, services: AppServices, options: Annotated[EmbeddingOptions, from_query(EmbeddingOptions)]
) -> Response:
    """Coordinates that put rows with high proximity close together. All the rows come at once unless `limit` is set."""

    def reply() -> Response:
        page = whole_table_page(lookup, options)
        check_reply_cells(page.size * options.dimensions, lookup.limits, "Set `limit`, or lower `dimensions`.")
        embedded = embedding(lookup, options.kind, options.dimensions)
        fields = {"coordinates": embedded.coordinates[page.slice], "eigenvalues": embedded.eigenvalues}
        return _map_reply(lookup, options.kind, page, embedded.n_reference_rows, fields)

    return await services.offload(reply)


@router.get("/proximity/clusters", response_model=ClustersReply)
async def get_clusters(
    lookup: Lookup, services: AppServices, options: Annotated[ClusterOptions, from_query(ClusterOptions)]
) -> Response:
    """Groups of training rows, by k-means on their embedding. All the rows come at once unless `limit` is set."""

    def reply() -> Response:
        page = whole_table_page(lookup, options)
        check_reply_cells(page.size, lookup.limits, "Set `limit`.")
        found = clusters(lookup, options.kind, options.n_clusters or default_n_clusters(lookup.model.dataset.examples))
        fields = {"clusters": found.clusters[page.slice], "sizes": found.sizes, "dimensions": found.n_dimensions}
        return _map_reply(lookup, options.kind, page, found.n_reference_rows, fields)

    return await services.offload(reply)


def _map_reply(
    lookup: LeafLookup, kind: MapKind, page: Page, n_reference_rows: int, fields: Mapping[str, object]
) -> Response:
    sampling = {"n_reference_rows": n_reference_rows, "sampled": n_reference_rows < page.total}
    return json_reply(
        {"kind": kind, **row_labels(lookup.model.dataset, page.slice), **fields, **sampling, **page.fields()}
    )
