"""The training rows laid out by their proximities, and grouped."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import Field

from woodlot.diagnostics.proximity import clusters as clustering
from woodlot.diagnostics.proximity import embedding as scaling
from woodlot.diagnostics.proximity.landmarks import MapKind
from woodlot.model.operations.paging import Page, Paged, PageOptions
from woodlot.model.operations.replies import (
    RowLabels,
    check_reply_cells,
    row_labels,
)
from woodlot.results import Result

if TYPE_CHECKING:
    from woodlot.model.model import Model


class _MapOptions(PageOptions):
    kind: MapKind = Field(
        "gap",
        description="`gap` places each row by the trees that did not draw it. "
        "`all` is the classical picture, which shows classes apart even when the labels are random.",
    )


class EmbeddingOptions(_MapOptions):
    dimensions: int = Field(2, ge=1, le=scaling.MAX_DIMENSIONS, description="Coordinates for each row.")


class ClusterOptions(_MapOptions):
    n_clusters: int | None = Field(
        None, ge=1, le=clustering.MAX_CLUSTERS, description="By default the number of classes, or 3 for regression."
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


def embedding(model: "Model", options: EmbeddingOptions) -> Result:
    page = options.page(model.info.n_rows, model.info.n_rows)
    check_reply_cells(page.size * options.dimensions, model.limits, "Set `limit`, or lower `dimensions`.")
    found = scaling.embedding(model.trained, options.kind, options.dimensions)
    fields = {"coordinates": found.coordinates[page.slice], "eigenvalues": found.eigenvalues}
    return _result(model, options.kind, page, found.n_reference_rows, fields)


def clusters(model: "Model", options: ClusterOptions) -> Result:
    trained, page = model.trained, options.page(model.info.n_rows, model.info.n_rows)
    check_reply_cells(page.size, model.limits, "Set `limit`.")
    found = clustering.clusters(
        trained, options.kind, options.n_clusters or clustering.default_n_clusters(trained.examples)
    )
    fields = {"clusters": found.clusters[page.slice], "sizes": found.sizes, "dimensions": found.n_dimensions}
    return _result(model, options.kind, page, found.n_reference_rows, fields)


def _result(model: "Model", kind: MapKind, page: Page, n_reference_rows: int, fields: Mapping[str, object]) -> Result:
    sampling = {"n_reference_rows": n_reference_rows, "sampled": n_reference_rows < page.total}
    return Result({"kind": kind, **row_labels(model.dataset, page.slice), **fields, **sampling, **page.fields()})
