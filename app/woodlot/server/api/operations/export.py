"""Hand a model to other runtimes."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from woodlot.limits import claim_memory
from woodlot.model.operations.export import ExportOptions, export
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.intake import from_query

router = APIRouter()

_MEDIA_TYPE = "application/octet-stream"
_BYTES_PER_STORED_BYTE = 4


@router.get(
    "/models/{id}/export",
    response_class=Response,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def export_model(
    model: ReadyModel, services: AppServices, options: Annotated[ExportOptions, from_query(ExportOptions)]
) -> Response:
    """The model as an ONNX file that predicts what the service does, or as a bundle."""

    def write() -> Sequence[bytes | memoryview]:
        n_stored = model.ensemble.nbytes + (
            8 * model.info.n_rows * len(model.spec.features) if options.include_table else 0
        )
        most_bytes = min(services.settings.max_training_bytes, services.pool.budget.n_bytes)
        claim_memory("export", min(_BYTES_PER_STORED_BYTE * n_stored, most_bytes))
        return export(model, options, most_bytes)

    pieces = await services.offload(write)
    headers = {
        "Content-Disposition": f'attachment; filename="{model.id}.{options.format}"',
        "Content-Length": str(sum(map(len, pieces))),
    }
    return StreamingResponse(pieces, media_type=_MEDIA_TYPE, headers=headers)
