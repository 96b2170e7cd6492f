"""The pages' routes. Their links are relative, so they also work behind a proxy that adds a path."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import Field

from woodlot.errors import NotFoundError, WoodlotError
from woodlot.hyperparameters import ForestOptions
from woodlot.model.model import Model
from woodlot.report.columns import left_out, task_and_why
from woodlot.report.figures import Figures
from woodlot.report.page import REPORT, write_report
from woodlot.report.rendering import Page
from woodlot.report.tree_svg import MOST_DEPTH
from woodlot.report.verdict import judge, short_error
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import Upload, with_table
from woodlot.server.api.problems import error_reply
from woodlot.server.api.replies import Reply, json_reply
from woodlot.server.jobs.services import Services
from woodlot.server.pages import answers
from woodlot.server.pages.prediction_form import prediction_fields
from woodlot.tables.infer.inference import preview_columns
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import ColumnType

router = APIRouter(tags=["Pages"])
router.include_router(answers.router)

_MODELS_PER_PAGE = 25
# What the forms call each option. The API's refusals and warnings are reworded to match.
_FIELD_LABELS = {
    "target": "Column to predict",
    "preset": "How hard to try",
    "task": "Task",
    "n_estimators": "Trees",
    "ignore": "Columns to leave out",
    "column_types": "Column type",
    "features": "Column type",  # a column whose type is set is also kept
    "id_column": "Id column",
    "group_column": "Group column",
    "time_column": "Time column",
    "weight_column": "Weight column",
    "sheet": "Sheet",
    "header_row": "Header row",
    "missing_values": "Missing values",
    "date_format": "Date format",
    "decimal": "Decimal mark",
    "delimiter": "Delimiter",
    "encoding": "Encoding",
}


def _site_page(template: str, *own_scripts: str) -> Page:
    scripts = ("requests.js", "advice.js", "forms.js", *own_scripts)
    return Page(template, ("site.css", "forms.css"), scripts, may_call_api=True, folder=Path(__file__).parent)


_HOME = _site_page("home.html", "training.js", "listing.js")
_MODEL = _site_page("model.html", "model.js", "predicting.js")
_REFUSAL = _site_page("refusal.html")
_DOCS = Page("docs.html", scripts=("docs.js",), may_call_api=True, folder=Path(__file__).parent, may_load_assets=True)


class ColumnReply(Reply):
    name: str
    type: ColumnType | None = Field(description="Null if training would leave the column out, or refuse it.")
    note: str | None = Field(description="Why it has no type.")


class Columns(Reply):
    columns: list[ColumnReply]
    sheets: list[str] = Field(description="A workbook's sheets, the one that was read first.")


@router.get("/", include_in_schema=False)
async def home(request: Request, services: AppServices, model: str | None = None, page: str = "1") -> HTMLResponse:
    try:
        if model is not None:
            return _reply(request, _MODEL, **await _model_page(services, model))
        page_number = max(1, int(page)) if page.isdecimal() and len(page) < 8 else 1
        return _reply(request, _HOME, **await _home_page(services, page_number))
    except NotFoundError:
        return _reply(request, _REFUSAL, 404, title="There is no such model", detail="It may have been deleted.")
    except WoodlotError as error:
        status = error_reply(request.scope, error).status_code
        return _reply(request, _REFUSAL, status, title="This page can't be shown", detail=error.detail)


@router.post("/columns", response_model=Columns)
async def list_columns(
    services: AppServices, upload: Annotated[Upload[ReadOptions], with_table(ReadOptions)]
) -> Response:
    """A table's columns, with the types that its first rows suggest. Nothing is stored."""

    def reply() -> Response:
        table = upload.read()
        columns = [ColumnReply(**column._asdict()) for column in preview_columns(table)]
        return json_reply(Columns(columns=columns, sheets=list(table.sheets)))

    return await services.offload(reply)


@router.get("/models/{id}/report", response_class=HTMLResponse)
async def get_report(model: ReadyModel, services: AppServices) -> HTMLResponse:
    """One self-contained page on how good the model is and what it has learned."""
    html = await services.compute(model, "report", lambda: write_report(model))
    return HTMLResponse(html, headers=REPORT.headers)


@router.get("/docs", include_in_schema=False)
async def api_reference() -> HTMLResponse:
    return HTMLResponse(_DOCS.render(), headers=_DOCS.headers)


@router.get("/assets/{name}", include_in_schema=False)
async def swagger_asset(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> FileResponse:
    return FileResponse(str(files("fastapi_offline") / "static" / name))


def _reply(request: Request, page: Page, status: int = 200, /, **context: Any) -> HTMLResponse:
    caller = request.state.caller
    html = page.render(
        labels=_FIELD_LABELS,
        signed_in=caller.sessions is not None,
        is_admin=caller.role == "admin",
        root_path=request.scope["root_path"],
        **context,
    )
    return HTMLResponse(html, status, page.headers)


async def _home_page(services: Services, page: int) -> dict[str, Any]:
    records, total = await services.page((page - 1) * _MODELS_PER_PAGE, _MODELS_PER_PAGE)
    return {
        "models": [(record, short_error(record)) for record in records],
        "page": page,
        "has_older": page * _MODELS_PER_PAGE < total,
        "default_trees": ForestOptions().n_estimators,
    }


async def _model_page(services: Services, reference: str) -> dict[str, Any]:
    record = await services.get(reference)
    context = {"record": record, "task": task_and_why(record), "left_out": left_out(record)}
    if record.status != "ready":
        return context
    model = await services.load(record.id)
    return context | await services.compute(model, "page", lambda: _ready_parts(model))


def _ready_parts(model: Model) -> dict[str, Any]:
    return {
        "verdict": judge(Figures(model)),
        "fields": prediction_fields(model),
        "has_table": model.training is not None,
        "n_trees": model.forest.n_trees,
        "most_depth": MOST_DEPTH,
    }
