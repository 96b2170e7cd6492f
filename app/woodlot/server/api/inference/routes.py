"""The routes under /v2. A model's name is its id or an alias, and its one version is its id."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from starlette.concurrency import run_in_threadpool

from woodlot import __version__
from woodlot.errors import ConflictError, NotFoundError
from woodlot.model.model import Model
from woodlot.model.operations.prediction import is_quick, predict
from woodlot.options import quote
from woodlot.results import Result
from woodlot.server.api.dependencies import AppServices, ModelReference, ReadyModel
from woodlot.server.api.health import readiness_checks
from woodlot.server.api.inference import messages
from woodlot.server.api.inference.inputs import as_table, parse_request
from woodlot.server.api.inference.outputs import input_metadata, output_metadata, output_tensors
from woodlot.server.api.intake import as_document
from woodlot.server.api.options import Given
from woodlot.server.api.predict import run_prediction
from woodlot.server.api.replies import json_reply, to_json
from woodlot.server.api.shortcut import Shortcut
from woodlot.server.jobs.services import Services

probes = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
router = APIRouter(prefix="/v2/models/{id}", tags=probes.tags)

_VERSION = "/versions/{version}"
_UNREADY = "Not ready."


@probes.get("/", include_in_schema=False)
@probes.get("", response_model=messages.ServerMetadata)
async def v2_server_metadata() -> Response:
    """The server's name and version."""
    return json_reply({"name": "woodlot", "version": __version__, "extensions": []})


@probes.get("/health/live", response_model=messages.ServerLiveness)
async def v2_server_live() -> Response:
    """As GET /health."""
    return json_reply({"live": True})


@probes.get(
    "/health/ready",
    response_model=messages.ServerReadiness,
    responses={503: {"description": _UNREADY, "model": messages.ServerReadiness}},
)
async def v2_server_ready(request: Request) -> Response:
    """As GET /ready."""
    ready = all((await readiness_checks(request)).values())
    return json_reply({"live": True, "ready": ready}, 200 if ready else 503)


@router.get("", response_model=messages.ModelMetadata)
async def v2_model_metadata(id: ModelReference, loaded: ReadyModel) -> Response:
    """The model's input tensors, in feature order, and its outputs."""
    tensors = {"inputs": input_metadata(loaded.spec), "outputs": output_metadata(loaded.spec)}
    return json_reply({"name": id, "versions": [loaded.id], "platform": "woodlot_forest", **tensors})


_MODEL_READY_ROUTE: dict[str, Any] = {
    "response_model": messages.ModelReadiness,
    "responses": {503: {"description": _UNREADY, "model": messages.ModelReadiness}},
}


@router.get("/ready", **_MODEL_READY_ROUTE)
async def v2_model_ready(id: ModelReference, services: AppServices) -> Response:
    """Whether the model can predict. Asking loads it."""
    try:
        await services.load(id)
    except ConflictError:
        return json_reply({"name": id, "ready": False}, 503)
    return json_reply({"name": id, "ready": True})


_Content = Annotated[bytes, as_document(messages.InferenceRequest)]
_JsonLength = Annotated[
    int | None,
    Header(
        alias="Inference-Header-Content-Length", ge=0, description="The JSON's length, if binary tensors follow it."
    ),
]


@router.post("/infer", response_model=messages.InferenceReply)
async def v2_infer(
    id: ModelReference, loaded: ReadyModel, content: _Content, services: AppServices, json_length: _JsonLength = None
) -> Response:
    """Predict from one tensor per column, or from one matrix in feature order."""
    request, options = await run_in_threadpool(parse_request, content, json_length)

    def answer() -> Response:
        return json_reply(_reply(id, loaded, request, predict(loaded, as_table(loaded.spec, request.inputs), options)))

    return await run_prediction(services, options, answer)


@router.get(_VERSION, response_model=messages.ModelMetadata)
async def v2_version_metadata(id: ModelReference, version: str, loaded: ReadyModel) -> Response:
    """The same as without a version, provided that the name stands for that model."""
    _check_version(loaded.id, version)
    return await v2_model_metadata(id, loaded)


@router.get(f"{_VERSION}/ready", **_MODEL_READY_ROUTE)
async def v2_version_ready(id: ModelReference, version: str, services: AppServices) -> Response:
    """The same as without a version, provided that the name stands for that model."""
    _check_version((await services.get(id)).id, version)
    return await v2_model_ready(id, services)


@router.post(f"{_VERSION}/infer", response_model=messages.InferenceReply)
async def v2_version_infer(
    id: ModelReference,
    version: str,
    loaded: ReadyModel,
    content: _Content,
    services: AppServices,
    json_length: _JsonLength = None,
) -> Response:
    """The same as without a version, provided that the name stands for that model."""
    _check_version(loaded.id, version)
    return await v2_infer(id, loaded, content, services, json_length)


def _answer_at_once(
    services: Services, name: str, loaded: Model, query: Sequence[Given], content: bytes
) -> bytes | None:
    request, options = parse_request(content)
    encoded = loaded.encoder.read(as_table(loaded.spec, request.inputs), options, loaded.limits)
    if not is_quick(loaded, len(encoded.x), options):
        return None
    return to_json(_reply(name, loaded, request, predict(loaded, encoded, options)))


SHORTCUT = Shortcut(f"{router.prefix}/infer", _answer_at_once)


def _reply(name: str, loaded: Model, request: messages.InferenceRequest, found: Result) -> dict[str, Any]:
    reply: dict[str, Any] = {"model_name": name, "model_version": loaded.id, "id": request.id or ""}
    if warnings := found.fields["warnings"]:
        reply["parameters"] = {"warnings": "\n".join(warnings)}
    reply["outputs"] = output_tensors(loaded.spec, found, request)
    return reply


def _check_version(model_id: str, version: str) -> None:
    if version != model_id:
        raise NotFoundError("model_not_found", f"There is no version {quote(version)}: the only one is {model_id}.")
