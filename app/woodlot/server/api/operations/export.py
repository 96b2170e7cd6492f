"""Hand a model to other runtimes."""

import importlib.util
import threading
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from woodlot.errors import ConflictError
from woodlot.options import Options
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import from_query

router = APIRouter()

_MEDIA_TYPE = "application/octet-stream"
_one_at_a_time = threading.Lock()  # each export may take the whole memory allowance


class ExportOptions(Options):
    format: Literal["onnx"] = Field("onnx", description="The file format.")
    inputs: Literal["auto", "columns", "matrix"] = Field(
        "auto",
        description="An input for each column, or one matrix in feature order. `auto` is a matrix when there are "
        "no category columns.",
    )


@router.get(
    "/models/{id}/export",
    response_class=Response,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(
    model: ReadyModel, services: AppServices, options: Annotated[ExportOptions, from_query(ExportOptions)]
) -> Response:
    """The model as an ONNX file that predicts what the service does."""
    require_onnx()
    inputs = options.inputs
    if inputs == "auto":
        inputs = "columns" if any(feature.type == "category" for feature in model.spec.features) else "matrix"

    def export() -> list[bytes]:
        from woodlot.model.export.graph import export_onnx

        with _one_at_a_time:
            return export_onnx(model.spec, model.forest, inputs, services.settings.max_training_bytes)

    pieces = await services.offload(export)
    headers = {
        "Content-Disposition": f'attachment; filename="{model.id}.onnx"',
        "Content-Length": str(sum(map(len, pieces))),
    }
    return StreamingResponse(pieces, media_type=_MEDIA_TYPE, headers=headers)


def require_onnx() -> None:
    if importlib.util.find_spec("onnx") is None:
        raise ConflictError(
            "onnx_not_installed",
            "This server was installed without ONNX export. Run `pip install onnx` in its environment.",
        )
