"""Hand a model to other runtimes."""

import threading
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from woodlot.model.operations.export import ExportOptions, export
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import from_query

router = APIRouter()

_MEDIA_TYPE = "application/octet-stream"
_one_at_a_time = threading.Lock()  # each export may take the whole memory allowance


@router.get(
    "/models/{id}/export",
    response_class=Response,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(
    model: ReadyModel, services: AppServices, options: Annotated[ExportOptions, from_query(ExportOptions)]
) -> Response:
    """The model as an ONNX file that predicts what the service does, or as a bundle."""

    def export_alone() -> Sequence[bytes | memoryview]:
        with _one_at_a_time:
            return export(model, options, services.settings.max_training_bytes)

    pieces = await services.offload(export_alone)
    headers = {
        "Content-Disposition": f'attachment; filename="{model.id}.{options.format}"',
        "Content-Length": str(sum(map(len, pieces))),
    }
    return StreamingResponse(pieces, media_type=_MEDIA_TYPE, headers=headers)
