"""The pages' routes. Their links are relative, so they also work behind a proxy that adds a path."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, HTMLResponse

from woodlot.errors import NotFoundError
from woodlot.hyperparameters import ForestOptions
from woodlot.report.page import REPORT, write_report
from woodlot.report.rendering import Page
from woodlot.report.verdict import judge, short_error
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import Upload, with_table
from woodlot.server.api.replies import Reply, json_reply
from woodlot.server.jobs.services import Services
from woodlot.server.pages.prediction_form import prediction_fields
from woodlot.tables.infer.inference import ColumnPreview, preview_columns
from woodlot.tables.options import ReadOptions

router = APIRouter(tags=["Pages"])

_MODELS_PER_PAGE = 25
_HOME, _MODEL, _NOT_FOUND = (
    Page(template, styles=("site.css", "home.css"), script="home.js", may_call_api=True, folder=Path(__file__).parent)
    for template in ("home.html", "model.html", "not_found.html")
)
_DOCS = Page("docs.html", script="docs.js", may_call_api=True, folder=Path(__file__).parent, may_load_assets=True)


class Columns(Reply):
    columns: list[ColumnPreview]


@router.get("/", include_in_schema=False)
async def home(
    services: AppServices, model: str | None = None, page: Annotated[int, Query(ge=1, le=10**9)] = 1
) -> HTMLResponse:
    has_key = services.settings.api_key is not None
    if model is not None:
        return await _model_page(services, model, has_key)
    records, total = await services.page((page - 1) * _MODELS_PER_PAGE, _MODELS_PER_PAGE)
    html = _HOME.render(
        has_key=has_key,
        models=[(record, short_error(record)) for record in records],
        page=page,
        has_older=page * _MODELS_PER_PAGE < total,
        default_trees=ForestOptions().n_estimators,
        reading_options=ReadOptions.model_fields,
    )
    return HTMLResponse(html, headers=_HOME.headers)


@router.post("/columns", response_model=Columns)
async def list_columns(
    services: AppServices, upload: Annotated[Upload[ReadOptions], with_table(ReadOptions)]
) -> Response:
    """A table's columns, with the types that its first rows suggest. Nothing is stored."""
    return await services.offload(lambda: json_reply({"columns": preview_columns(upload.read())}))


@router.get("/models/{id}/report", response_class=HTMLResponse)
async def get_report(loaded: ReadyModel, services: AppServices) -> HTMLResponse:
    """One self-contained page on how good the model is and what it has learned."""
    html = await services.compute(loaded, "report", lambda: write_report(loaded))
    return HTMLResponse(html, headers=REPORT.headers)


@router.get("/docs", include_in_schema=False)
async def api_reference() -> HTMLResponse:
    return HTMLResponse(_DOCS.render(), headers=_DOCS.headers)


@router.get("/assets/{name}", include_in_schema=False)
async def swagger_asset(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> FileResponse:
    return FileResponse(str(files("fastapi_offline") / "static" / name))


async def _model_page(services: Services, reference: str, has_key: bool) -> HTMLResponse:
    try:
        record = await services.get(reference)
    except NotFoundError:
        return HTMLResponse(_NOT_FOUND.render(has_key=has_key), 404, _NOT_FOUND.headers)
    if record.status != "ready":
        return HTMLResponse(_MODEL.render(has_key=has_key, record=record), headers=_MODEL.headers)
    loaded = await services.load(record.id)

    def render() -> str:
        fields = prediction_fields(loaded)
        return _MODEL.render(has_key=has_key, record=record, verdict=judge(record), fields=fields)

    return HTMLResponse(await services.compute(loaded, "page", render), headers=_MODEL.headers)
