"""How far rows lie from the others of their class."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from woodlot.diagnostics.proximity.outliers import Scores, new_row_scores, training_scores, worst_first
from woodlot.forest.arrays import Ints
from woodlot.model.operations.paging import Paged, PageOptions
from woodlot.model.operations.replies import (
    NewRowsReply,
    Reply,
    RowLabels,
    check_reply_cells,
    new_row_fields,
    row_labels,
)
from woodlot.results import Labels, Result
from woodlot.tables.formats.reading import Source
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label, TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

_CELLS_PER_ROW = 4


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


def of_training_rows(model: "Model", options: PageOptions) -> Result:
    trained, page = model.trained, options.page(model.info.n_rows)
    check_reply_cells(page.size * _CELLS_PER_ROW, model.limits, "Lower `limit`.")
    rows = worst_first(trained)[page.slice]
    scores = _fields(model.spec, training_scores(trained), rows, trained.examples.y)
    return Result({**row_labels(trained.dataset, rows), **scores, **page.fields()})


def of_new_rows(model: "Model", table: Source, options: ReadOptions) -> Result:
    encoded = model.encoder.read(table, options, model.limits)
    check_reply_cells(len(encoded.x) * _CELLS_PER_ROW, model.limits)
    scores, classes = new_row_scores(model.trained, encoded.x)
    return Result(new_row_fields(encoded) | _fields(model.spec, scores, slice(None), classes))


def _fields(spec: TableSpec, scores: Scores, rows: Ints | slice, classes: np.typing.NDArray[Any]) -> dict[str, Any]:
    return {
        "scores": scores.scores[rows],
        "labels": Labels(spec.classes, classes[rows].astype(np.int64)) if spec.classes else None,
        "n_reference_rows": scores.n_compared[rows],
        "sampled": scores.sampled,
    }
