"""What every route that makes a model has in common: its Idempotency-Key, and its reply."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, Request, Response
from pydantic import BaseModel, Field

from woodlot.errors import InvalidInputError, WoodlotError
from woodlot.options import Options
from woodlot.server.api.body import declared_size
from woodlot.server.api.dependencies import AppServices
from woodlot.server.api.problems import error_reply
from woodlot.server.api.replies import json_reply
from woodlot.server.jobs.pool import current_work
from woodlot.server.store.catalog import RequestKey
from woodlot.server.store.errors import job_error
from woodlot.server.store.records import ModelRecord

_LOCATION = {"Location": {"description": "The model's address.", "schema": {"type": "string"}}}
_KEY = Header(min_length=1, max_length=255, description="The same key and request give the same model, made once.")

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


@dataclass
class _ModelRequest:
    request: Request
    services: AppServices
    idempotency_key: Annotated[str | None, _KEY] = None

    def key(self, options: BaseModel, contents: Callable[[], object] = str) -> RequestKey | None:
        """A retry may wait for another time, or wrap its form in another boundary, and is still the same request."""
        if self.idempotency_key is None:
            return None
        given = options.model_dump_json(exclude={"wait"}, exclude_unset=True)
        return RequestKey(_digest(self.idempotency_key), _digest(self.request.url.path, given, contents()))

    async def check_capacity(self) -> None:
        """Refuse before the upload is read, unless this repeats a request that was accepted."""
        n_bytes = min(declared_size(self.request), self.services.settings.max_upload_bytes)
        try:
            await self.services.check_capacity(n_bytes)
        except WoodlotError:
            if self.idempotency_key is None or not await self.services.knows_key(_digest(self.idempotency_key)):
                raise

    async def reply(self, record: ModelRecord, wait: float) -> Response:
        current_work().memory.try_hold({})  # the job may be waiting for it
        record = await self.services.wait(record, wait)
        location = {"Location": f"{self.request.scope.get('root_path', '')}/models/{record.id}"}
        if record.status != "failed":
            return json_reply(record, 201 if record.status == "ready" else 202, location)
        error = job_error(record.error_code or "training_failed", record.error or "Training failed.")
        if isinstance(error, InvalidInputError):
            await self.services.delete(record.id)  # a refusal leaves nothing behind
            raise error
        reply = error_reply(self.request.scope, error)
        reply.headers.update(location)
        return reply


ModelRequest = Annotated[_ModelRequest, Depends()]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
