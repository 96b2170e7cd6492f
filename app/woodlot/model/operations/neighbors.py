"""The training rows nearest to a row."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from woodlot.diagnostics.proximity.neighbors import Neighbors, new_row_neighbors, quick_page_size, training_neighbors
from woodlot.model.operations.paging import Paged, PageOptions
from woodlot.model.operations.replies import (
    NewRowsReply,
    Reply,
    RowLabels,
    check_reply_cells,
    new_row_fields,
    row_labels,
    row_positions,
)
from woodlot.options import Options
from woodlot.results import Result
from woodlot.tables.dataset import Dataset
from woodlot.tables.formats.reading import Source
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label

if TYPE_CHECKING:
    from woodlot.model.model import Model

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


def of_training_rows(model: "Model", options: NeighborOptions) -> Result:
    """The default page is shorter where leaves are huge."""
    trained, dataset = model.trained, model.dataset
    rows = np.arange(dataset.examples.n_rows) if options.rows is None else row_positions(dataset, options.rows)
    page = options.page(len(rows), _ROWS_IN_A_DEFAULT_PAGE)
    if options.limit is None:
        page = options.page(len(rows), quick_page_size(trained, rows[page.slice], options.k))
    _check_size(model, page.size, options.k)
    found = training_neighbors(trained, rows[page.slice], options.k)
    return Result({**row_labels(dataset, rows[page.slice]), **_fields(dataset, found), **page.fields()})


def of_new_rows(model: "Model", table: Source, options: NewNeighborOptions) -> Result:
    encoded = model.encoder.read(table, options, model.limits)
    _check_size(model, len(encoded.x), options.k)
    found = new_row_neighbors(model.trained, encoded.x, options.k)
    return Result(new_row_fields(encoded) | _fields(model.dataset, found))


def _check_size(model: "Model", n_rows: int, k: int) -> None:
    check_reply_cells(
        2 * n_rows * min(k, model.info.n_rows), model.limits, "Lower `k`, or ask for fewer rows at a time."
    )


def _fields(dataset: Dataset, found: Neighbors) -> dict[str, Any]:
    labels, shape = row_labels(dataset, found.positions.ravel()), found.positions.shape
    ids = {"neighbor_ids": np.array(labels["ids"], object).reshape(shape).tolist()} if "ids" in labels else {}
    return {"neighbors": labels["rows"].reshape(shape), **ids, "proximities": found.proximities}
