"""Tables with their gaps filled."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from woodlot.diagnostics.proximity import imputation
from woodlot.model.operations.replies import Paged, PageOptions, Reply, check_reply_cells
from woodlot.options import quote
from woodlot.results import Result
from woodlot.tables.encode.decoding import decode_dataset, fill_gaps
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.options import ReadOptions

if TYPE_CHECKING:
    from woodlot.model.model import Model


class ImputeReply(Reply):
    columns: list[str]
    rows: list[list[Any]] = Field(description="The cells of each row, in the order of `columns`.")
    warnings: list[str]


class ImputedReply(ImputeReply, Paged):
    row_numbers: list[int] = Field(description="Each row's 0-based position among the training upload's data rows.")


def impute(model: Model, source: Source, options: ReadOptions) -> Result:
    table = read_table(source, options, model.limits)
    check_reply_cells(table.n_rows * len(table.names), model.limits, "Send the table in smaller parts.")
    encoded = model.encoder.encode(table)
    filled = fill_gaps(table, model.spec, encoded.x, imputation.impute(model.trained, encoded.x))
    emptied = [
        f"Column {quote(name)} holds {contents}, which can't be read, so it comes back empty."
        for name, contents in table.unusable.items()
    ]
    return Result({"columns": filled.column_names, "rows": filled, "warnings": [*encoded.warnings, *emptied]})


def imputed(model: Model, options: PageOptions) -> Result:
    dataset, page = model.dataset, options.page(model.info.n_rows, model.info.n_rows)
    check_reply_cells(page.size * (dataset.examples.n_features + 1), model.limits, "Set `limit`.")
    part = replace(
        dataset,
        examples=dataset.examples.take_rows(np.arange(page.start, page.stop)),
        row_numbers=dataset.row_numbers[page.slice],
        ids=None if dataset.ids is None else dataset.ids[page.slice],
    )
    filled = decode_dataset(part, imputation.imputed_training_rows(model.trained)[page.slice])
    fields = {"columns": filled.column_names, "rows": filled, "warnings": [], "row_numbers": part.row_numbers}
    return Result(fields | page.fields())
