"""POST /impute and GET /imputed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics.proximity.imputation import impute, imputed_training_rows
from woodlot.model.leaf_lookup import LeafLookup
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.formats import TABLE_RESPONSES, Format, ReplyFormat, table_reply
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.server.api.paging import Paged, PageOptions
from woodlot.server.api.proximity.shared import Lookup, whole_table_page
from woodlot.server.api.replies import Reply, check_reply_cells, json_reply
from woodlot.tables.cells import quote
from woodlot.tables.encode.decoding import decode_dataset, fill_gaps
from woodlot.tables.options import ReadOptions

router = APIRouter()


class _FilledTable(Reply):
    columns: list[str]
    rows: list[list[Any]] = Field(description="The cells of each row, in the order of `columns`.")
    warnings: list[str]


class ImputeReply(_FilledTable):
    pass


class ImputedReply(_FilledTable, Paged):
    row_numbers: list[int] = Field(description="Each row's 0-based position among the training upload's data rows.")


@router.post("/impute", response_model=ImputeReply, responses=TABLE_RESPONSES)
async def impute_table(
    loaded: ReadyModel,
    lookup: Lookup,
    services: AppServices,
    reply_format: ReplyFormat,
    upload: Annotated[Upload[ReadOptions], with_table(ReadOptions)],
) -> Response:
    """A table with the gaps in its features filled from the nearest training rows. All else comes back as sent."""

    def reply() -> Response:
        table = upload.read()
        check_reply_cells(table.n_rows * len(table.names), lookup.limits, "Send the table in smaller parts.")
        encoded = loaded.encoder.encode(table)
        filled = fill_gaps(table, loaded.spec, encoded.x, impute(lookup, encoded.x))
        emptied = [
            f"Column {quote(name)} holds {contents}, which can't be read, so it comes back empty."
            for name, contents in table.unusable.items()
        ]
        return _reply(filled, reply_format, [*encoded.warnings, *emptied])

    return await services.offload(reply)


@router.get("/imputed", response_model=ImputedReply, responses=TABLE_RESPONSES)
async def get_imputed(
    lookup: Lookup,
    services: AppServices,
    reply_format: ReplyFormat,
    options: Annotated[PageOptions, from_query(PageOptions)],
) -> Response:
    """The training table with its gaps filled. All the rows come at once unless `limit` is set."""

    def reply() -> Response:
        dataset = lookup.model.dataset
        page = whole_table_page(lookup, options)
        check_reply_cells(page.size * (dataset.examples.n_features + 1), lookup.limits, "Set `limit`.")
        filled = _filled_page(lookup, page.slice)
        return _reply(filled, reply_format, [], row_numbers=dataset.row_numbers[page.slice], **page.fields())

    return await services.offload(reply)


def _filled_page(lookup: LeafLookup, rows: slice) -> pa.Table:
    dataset = lookup.model.dataset
    page = replace(
        dataset,
        examples=dataset.examples.take_rows(np.arange(rows.start, rows.stop)),
        row_numbers=dataset.row_numbers[rows],
        ids=None if dataset.ids is None else dataset.ids[rows],
    )
    return decode_dataset(page, imputed_training_rows(lookup)[rows])


def _reply(table: pa.Table, reply_format: Format, warnings: Sequence[str], **fields: object) -> Response:
    if reply_format != "json":
        return table_reply(table, reply_format, warnings)
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    return json_reply({"columns": table.column_names, "rows": rows, "warnings": warnings, **fields})
