"""GET and POST /proximity/outliers."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics.proximity.outliers import Scores, new_row_scores, training_scores, worst_first
from woodlot.forest.arrays import Ints
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.server.api.paging import Paged, PageOptions
from woodlot.server.api.proximity.shared import Lookup, NewRowsReply, new_row_fields
from woodlot.server.api.replies import Reply, RowLabels, check_reply_cells, json_reply, labels, row_labels
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label, TableSpec

router = APIRouter()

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


@router.get("/proximity/outliers", response_model=OutliersReply)
async def get_outliers(
    lookup: Lookup, services: AppServices, options: Annotated[PageOptions, from_query(PageOptions)]
) -> Response:
    """The training rows that lie farthest from their own class, worst first."""

    def reply() -> Response:
        dataset = lookup.model.dataset
        page = options.page(dataset.examples.n_rows)
        check_reply_cells(page.size * _CELLS_PER_ROW, lookup.limits, "Lower `limit`.")
        rows = worst_first(lookup)[page.slice]
        scores = _fields(dataset.spec, training_scores(lookup), rows, dataset.examples.y)
        return json_reply({**row_labels(dataset, rows), **scores, **page.fields()})

    return await services.offload(reply)


@router.post("/proximity/outliers", response_model=NewOutliersReply)
async def score_outliers(
    loaded: ReadyModel,
    lookup: Lookup,
    services: AppServices,
    upload: Annotated[Upload[ReadOptions], with_table(ReadOptions)],
) -> Response:
    """How far each row of a table lies from the training rows of its predicted class, in the table's order."""

    def reply() -> Response:
        encoded = upload.encode(loaded.encoder)
        check_reply_cells(len(encoded.x) * _CELLS_PER_ROW, lookup.limits)
        scores, classes = new_row_scores(lookup, encoded.x)
        return json_reply({**new_row_fields(encoded), **_fields(loaded.spec, scores, slice(None), classes)})

    return await services.offload(reply)


def _fields(spec: TableSpec, scores: Scores, rows: Ints | slice, classes: np.typing.NDArray[Any]) -> dict[str, Any]:
    return {
        "scores": scores.scores[rows],
        "labels": labels(spec, classes[rows].astype(np.int64)) if spec.classes else None,
        "n_reference_rows": scores.n_compared[rows],
        "sampled": scores.sampled,
    }
