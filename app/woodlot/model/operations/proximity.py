"""How near rows are to each other: the matrix, each row's neighbours, and the rows that are far from all."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from woodlot.diagnostics.proximity.matrix import Kind, proximities
from woodlot.diagnostics.proximity.neighbors import Neighbors, new_row_neighbors, quick_page_size, training_neighbors
from woodlot.diagnostics.proximity.outliers import Scores, new_row_scores, training_scores, worst_first
from woodlot.forest.arrays import Ints
from woodlot.model.operations.replies import (
    NewRowsReply,
    Paged,
    PageOptions,
    Reply,
    RowLabels,
    check_reply_cells,
    new_row_fields,
    row_labels,
    row_positions,
)
from woodlot.options import Options
from woodlot.results import Labels, Result
from woodlot.tables.dataset import Dataset
from woodlot.tables.formats.reading import Source
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label, TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

_CELLS_IN_A_DEFAULT_PAGE = 1_000_000
_ROWS_IN_A_DEFAULT_PAGE = 1_000
_CELLS_PER_ROW = 4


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


def matrix(model: Model, options: MatrixOptions) -> Result:
    dataset, limits = model.dataset, model.limits
    chosen = None if options.rows is None else row_positions(dataset, options.rows)
    columns = np.arange(dataset.examples.n_rows) if chosen is None else chosen
    page = options.page(len(columns), max(1, min(_CELLS_IN_A_DEFAULT_PAGE, limits.max_reply_cells) // len(columns)))
    check_reply_cells(page.size * len(columns), limits, "Lower `limit`, or choose a square with `rows`.")
    labels = row_labels(dataset, columns)
    fields = {"kind": options.kind, **row_labels(dataset, columns[page.slice]), "columns": labels["rows"]}
    if "ids" in labels:
        fields["column_ids"] = labels["ids"]
    fields["matrix"] = proximities(model.trained, options.kind, columns[page.slice], chosen)
    return Result(fields | page.fields(), model.spec.id_column)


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


def neighbors(model: Model, options: NeighborOptions) -> Result:
    """The default page is shorter where leaves are huge."""
    trained, dataset = model.trained, model.dataset
    rows = np.arange(dataset.examples.n_rows) if options.rows is None else row_positions(dataset, options.rows)
    page = options.page(len(rows), _ROWS_IN_A_DEFAULT_PAGE)
    if options.limit is None:
        page = options.page(len(rows), quick_page_size(trained, rows[page.slice], options.k))
    _check_size(model, page.size, options.k)
    found = training_neighbors(trained, rows[page.slice], options.k)
    return Result(
        {**row_labels(dataset, rows[page.slice]), **_neighbor_fields(dataset, found), **page.fields()},
        model.spec.id_column,
    )


def new_neighbors(model: Model, table: Source, options: NewNeighborOptions) -> Result:
    encoded = model.encoder.read(table, options, model.limits)
    _check_size(model, len(encoded.x), options.k)
    found = new_row_neighbors(model.trained, encoded.x, options.k)
    return Result(new_row_fields(encoded) | _neighbor_fields(model.dataset, found), model.spec.id_column)


def _check_size(model: Model, n_rows: int, k: int) -> None:
    check_reply_cells(
        2 * n_rows * min(k, model.info.n_rows), model.limits, "Lower `k`, or ask for fewer rows at a time."
    )


def _neighbor_fields(dataset: Dataset, found: Neighbors) -> dict[str, Any]:
    labels, shape = row_labels(dataset, found.positions.ravel()), found.positions.shape
    ids = {"neighbor_ids": np.array(labels["ids"], object).reshape(shape).tolist()} if "ids" in labels else {}
    return {"neighbors": labels["rows"].reshape(shape), **ids, "proximities": found.proximities}


class _Scores(Reply):
    scores: list[float] = Field(description="Distance above the class's median, in its median absolute deviations.")
    labels: list[Label] | None = Field(
        None, description="The class that each row was scored in: its own, or for a new row the predicted one."
    )
    n_reference_rows: list[int] = Field(description="How many rows of that class each row was compared with.")
    sampled: bool = Field(description="Whether any row, on any page, was compared with a seeded sample of its class.")


class OutliersReply(RowLabels, _Scores, Paged):
    pass


class NewOutliersReply(NewRowsReply, _Scores):
    pass


def outliers(model: Model, options: PageOptions) -> Result:
    trained, page = model.trained, options.page(model.info.n_rows)
    check_reply_cells(page.size * _CELLS_PER_ROW, model.limits, "Lower `limit`.")
    rows = worst_first(trained)[page.slice]
    scores = _score_fields(model.spec, training_scores(trained), rows, trained.examples.y)
    return Result({**row_labels(trained.dataset, rows), **scores, **page.fields()}, model.spec.id_column)


def new_outliers(model: Model, table: Source, options: ReadOptions) -> Result:
    encoded = model.encoder.read(table, options, model.limits)
    check_reply_cells(len(encoded.x) * _CELLS_PER_ROW, model.limits)
    scores, classes = new_row_scores(model.trained, encoded.x)
    return Result(
        new_row_fields(encoded) | _score_fields(model.spec, scores, slice(None), classes), model.spec.id_column
    )


def _score_fields(
    spec: TableSpec, scores: Scores, rows: Ints | slice, classes: np.typing.NDArray[Any]
) -> dict[str, Any]:
    return {
        "scores": scores.scores[rows],
        "labels": Labels(spec.classes, classes[rows].astype(np.int64)) if spec.classes else None,
        "n_reference_rows": scores.n_compared[rows],
        "sampled": scores.sampled,
    }
