"""How every route that starts a training answers."""

from typing import Any

from fastapi import Response
from pydantic import Field

from woodlot.options import Options
from woodlot.server.api.problems import problem
from woodlot.server.api.replies import json_reply
from woodlot.server.jobs.services import Services
from woodlot.server.store.records import ModelRecord

_LOCATION = {"Location": {"description": "The model's address.", "schema": {"type": "string"}}}
_SERVER_FAULTS = {
    "training_failed": 500,
    "too_many_attempts": 500,
    "database_unavailable": 503,
    "storage_unavailable": 503,
    "out_of_memory": 503,
    "disk_full": 507,
}

TRAINING_ROUTE: dict[str, Any] = {
    "status_code": 201,
    "response_model": ModelRecord,
    "responses": {
        201: {"description": "The model is ready.", "headers": _LOCATION},
        202: {"description": "Still queued or training: poll `Location`.", "headers": _LOCATION, "model": ModelRecord},
    },
}


class WaitOptions(Options):
    wait: float = Field(30, ge=0, le=86_400, description="Seconds to wait for the model before answering 202.")


async def training_reply(services: Services, record: ModelRecord, wait: float) -> Response:
    record = await services.wait(record.id, wait)
    location = {"Location": f"/models/{record.id}"}
    if record.status != "failed":
        return json_reply(record, 201 if record.status == "ready" else 202, location)
    code, detail = record.error_code or "training_failed", record.error or "Training failed."
    if code in _SERVER_FAULTS:
        return problem(_SERVER_FAULTS[code], code, detail, location)
    await services.delete(record.id)  # the data or the options were at fault, and a refusal leaves nothing behind
    return problem(422, code, detail)
