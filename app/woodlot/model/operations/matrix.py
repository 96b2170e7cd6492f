"""The proximity matrix."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from woodlot.diagnostics.proximity.matrix import Kind, proximities
from woodlot.model.operations.paging import Paged, PageOptions
from woodlot.model.operations.replies import (
    RowLabels,
    check_reply_cells,
    row_labels,
    row_positions,
)
from woodlot.results import Result
from woodlot.tables.spec import Label

if TYPE_CHECKING:
    from woodlot.model.model import Model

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


def proximity(model: "Model", options: MatrixOptions) -> Result:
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
    return Result(fields | page.fields())
