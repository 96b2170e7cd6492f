"""Predictions as a model's page shows them: for a typed row with its reasons, and for a file."""

import codecs
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from woodlot.errors import ConflictError, InvalidInputError
from woodlot.model.model import Model
from woodlot.model.operations.replies import check_reply_cells
from woodlot.options import Options
from woodlot.report.charts.axes import linear_axis
from woodlot.report.charts.rows import Bar, bar_chart
from woodlot.report.rendering import Page
from woodlot.report.values import is_time, spell_amount, spell_value
from woodlot.report.verdict import typical_miss
from woodlot.report.wording import brief, number, percent
from woodlot.results import Result
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import Upload, from_body, with_table
from woodlot.server.pages.prediction_form import typed_row
from woodlot.tables.cells import count_of, label_text
from woodlot.tables.column import Column
from woodlot.tables.formats.writing import write_csv
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table
from woodlot.tables.values import as_arrow

router = APIRouter(prefix="/pages/{id}", include_in_schema=False)

_MOST_CLASSES = 8
_MOST_REASONS = 8
_PREVIEW_ROWS, _PREVIEW_COLUMNS = 10, 30
_ANSWER, _REASONS, _PREVIEW = (
    Page(template, folder=Path(__file__).parent) for template in ("answer.html", "reasons.html", "preview.html")
)


class TypedRow(Options):
    values: list[str]


_Typed = Annotated[TypedRow, from_body(TypedRow)]
_File = Annotated[Upload[ReadOptions], with_table(ReadOptions)]


@router.post("/answer")
async def answer(model: ReadyModel, row: _Typed, services: AppServices) -> Response:
    return await services.offload(lambda: _answer(model, typed_row(model, row.values)))


@router.post("/reasons")
async def reasons(model: ReadyModel, row: _Typed, services: AppServices) -> Response:
    return await services.offload(lambda: _reasons(model, typed_row(model, row.values)))


@router.post("/preview")
async def preview(model: ReadyModel, upload: _File, services: AppServices) -> Response:
    return await services.offload(lambda: _preview(model, upload.read()))


@router.post("/predictions.csv")
async def predictions(model: ReadyModel, upload: _File, services: AppServices) -> Response:
    return await services.offload(lambda: _with_predictions(model, upload.read()))


def _answer(model: Model, row: Table) -> Response:
    result = model.predict(row)
    shares, note = [], ""
    if model.spec.classes:
        ranked = sorted(zip(model.spec.classes, result.probabilities[0], strict=True), key=lambda pair: -pair[1])
        shares = [(label_text(label), share) for label, share in ranked[:_MOST_CLASSES]]
        note = "Each class's " + ("share of the trees' votes." if model.info.preset == "classic" else "probability.")
    elif (miss := typical_miss(model.info)) > 0:
        note = f"Typically off by {_amount(model, miss)} (RMSE)."
    (text,) = _answers(model, result)
    return _reply(_ANSWER, target=model.spec.target, answer=text, shares=shares, note=note, warnings=result.warnings)


def _reasons(model: Model, row: Table) -> Response:
    spec, explanation = model.spec, model.explain(row)
    parts, baseline = np.array(explanation.contributions[0]), explanation.baseline
    if spec.classes:
        chosen = spec.classes.index(model.predict(row).predictions[0])
        parts, unit = 100 * parts[:, chosen], "percentage points"
        start = f"gives {brief(label_text(spec.classes[chosen]))} {percent(baseline[chosen])}"
    else:
        start, unit = f"says {_amount(model, baseline)}", "seconds" if is_time(spec.target_spec) else ""
        if spec.target_spec and spec.target_spec.sign == "%":
            parts, unit = 100 * parts, "percentage points"
    x, order = model.encoder.encode(row).x[0].tolist(), np.argsort(-np.abs(parts), kind="stable").tolist()
    named = [
        (f"{spec.features[at].name} = {spell_value(spec.features[at], x[at]) or 'unknown'}", parts[at])
        for at in order[:_MOST_REASONS]
    ]
    if others := order[_MOST_REASONS:]:
        named.append((count_of(len(others), "other column"), parts[others].sum()))
    bars = [Bar(name, part, f"{'+' * bool(part > 0)}{number(part, 2)}") for name, part in named]
    axis = linear_axis(f"Change in {unit}" if unit else "Change in the answer", [0, *(bar.value for bar in bars)])
    lead = f"Knowing nothing of a row, the model {start}. Each value moves that as shown (SHAP values)."
    chart = bar_chart(bars, axis, "What moved the answer")
    return _reply(_REASONS, lead=lead, chart=chart, interval=None if spec.classes else _interval(model, row))


def _interval(model: Model, row: Table) -> list[str] | None:
    try:
        return [_amount(model, end) for end in model.predict(row, interval=0.9).intervals[0]]
    except ConflictError, InvalidInputError:  # no rows, or too few, to measure it on
        return None


def _preview(model: Model, table: Table) -> Response:
    """Every row is read, so that the warnings and any refusal are those of the whole file."""
    encoded = model.encoder.encode(table)
    head = table.take(np.arange(min(table.n_rows, _PREVIEW_ROWS)))
    header = head.names[:_PREVIEW_COLUMNS]
    x = encoded.x[:_PREVIEW_ROWS]
    answers = _answers(model, model.predict(encoded._replace(x=x, ids=None)))
    field_values = [list(map(spell_value, model.spec.features, row, strict=True)) for row in x.tolist()]
    cells = zip(*(_cell_texts(Column(head, name, frozenset())) for name in header), strict=True)
    rows = list(zip(answers, field_values, cells, strict=True))
    return _reply(
        _PREVIEW, target=model.spec.target, n_rows=table.n_rows, header=header, rows=rows, warnings=encoded.warnings
    )


def _cell_texts(column: Column) -> list[str]:
    cells, codes = column.distinct()
    return ["" if (cell := cells[code]) is None else label_text(cell) for code in codes.tolist()]


def _with_predictions(model: Model, table: Table) -> Response:
    """The table's own columns as they were sent, and then the predictions."""
    check_reply_cells(table.n_rows * len(table.columns), model.limits, "Split the file.")
    columns = {name: as_arrow(values) for name, values in table.columns.items() if name not in table.unusable}
    predicted = model.predict(model.encoder.encode(table)._replace(ids=None)).to_arrow()
    for name, values in zip(predicted.column_names, predicted.columns, strict=True):
        while name in columns:
            name = f"new_{name}"
        columns[name] = values
    # Without the mark, Excel takes the file for the system's own encoding.
    return Response(codecs.BOM_UTF8 + write_csv(pa.table(columns)), media_type="text/csv")


def _answers(model: Model, result: Result) -> list[str]:
    return [label_text(each) if model.spec.classes else _amount(model, each) for each in result.predictions]


def _amount(model: Model, value: float) -> str:
    return spell_amount(model.spec.target_spec, value, typical_miss(model.info))


def _reply(page: Page, **context: object) -> Response:
    return HTMLResponse(page.render(**context), headers=page.headers)
