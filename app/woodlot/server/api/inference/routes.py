"""The routes under /v2. A model's name is its id or an alias, and its one version is its id."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response

from woodlot import __version__
from woodlot.errors import ConflictError, NotFoundError
from woodlot.model.model import Model
from woodlot.model.operations.prediction import is_quick, predict
from woodlot.options import quote
from woodlot.results import Result
from woodlot.server.api.dependencies import AppServices, ModelReference, stoppable
from woodlot.server.api.health import readiness_checks
from woodlot.server.api.inference import messages
from woodlot.server.api.inference.inputs import read_request
from woodlot.server.api.inference.messages import InferenceReply
from woodlot.server.api.inference.outputs import input_metadata, output_metadata, output_tensors
from woodlot.server.api.intake import as_document
from woodlot.server.api.options import Given
from woodlot.server.api.predict import run_prediction
from woodlot.server.api.replies import Reply, json_reply, to_json
from woodlot.server.api.shortcut import Shortcut
from woodlot.server.jobs.processes import parse_json_with
from woodlot.tables.formats.text import Data

probes = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
router = APIRouter(prefix="/v2/models/{id}", tags=probes.tags)

_VERSION = "/versions/{version}"
_JSON_LENGTH = "Inference-Header-Content-Length"


def _or_503(reply: type[Reply]) -> dict[str, Any]:
    return {"response_model": reply, "responses": {503: {"description": "Not ready.", "model": reply}}}


@probes.get("/", include_in_schema=False)
@probes.get("", response_model=messages.ServerMetadata)
async def v2_server_metadata() -> Response:
    """The server's name and version."""
    return json_reply({"name": "woodlot", "version": __version__, "extensions": ["binary_tensor_data"]})


@probes.get("/health/live", response_model=messages.ServerLiveness)
async def v2_server_live() -> Response:
    """As GET /health."""
    return json_reply({"live": True})


@probes.get("/health/ready", **_or_503(messages.ServerReadiness))
async def v2_server_ready(request: Request) -> Response:
    """As GET /ready."""
    ready = all((await readiness_checks(request)).values())
    return json_reply({"live": True, "ready": ready}, 200 if ready else 503)


async def _check_version(id: ModelReference, version: str, services: AppServices) -> None:
    if version != (model_id := (await services.get(id)).id):
        raise NotFoundError("model_not_found", f"There is no version {quote(version)}: the only one is {model_id}.")


async def _model(id: ModelReference, request: Request, services: AppServices) -> Model:
    reference = request.path_params.get("version", id)  # the alias may have moved since the check
    return stoppable(await services.load(reference))


_Model = Annotated[Model, Depends(_model)]
_Content = Annotated[Data, as_document(messages.InferenceRequest)]
_JsonLength = Annotated[int | None, Header(ge=0, alias=_JSON_LENGTH, description="Bytes before any binary tensors.")]
_VERSIONED = [Depends(_check_version)]


@router.get(_VERSION, name="v2_version_metadata", dependencies=_VERSIONED, response_model=messages.ModelMetadata)
@router.get("", response_model=messages.ModelMetadata)
async def v2_model_metadata(id: ModelReference, model: _Model) -> Response:
    """The model's input tensors, in feature order, and its outputs."""
    tensors = {"inputs": input_metadata(model.spec), "outputs": output_metadata(model.spec)}
    return json_reply({"name": id, "versions": [model.id], "platform": "woodlot_forest", **tensors})


@router.get(f"{_VERSION}/ready", name="v2_version_ready", dependencies=_VERSIONED, **_or_503(messages.ModelReadiness))
@router.get("/ready", **_or_503(messages.ModelReadiness))
async def v2_model_ready(id: ModelReference, services: AppServices) -> Response:
    """Whether the model can predict. Asking loads it."""
    try:
        await services.load(id)
    except ConflictError:
        return json_reply({"name": id, "ready": False}, 503)
    return json_reply({"name": id, "ready": True})


@router.post(f"{_VERSION}/infer", name="v2_version_infer", dependencies=_VERSIONED, response_model=InferenceReply)
@router.post("/infer", response_model=InferenceReply)
async def v2_infer(
    id: ModelReference, model: _Model, content: _Content, services: AppServices, json_length: _JsonLength = None
) -> Response:
    """Predict from one tensor per column, or from one matrix in feature order."""
    names, limits = [feature.name for feature in model.spec.features], model.limits.limits_only()
    read = partial(read_request, n_json_bytes=json_length, features=names, limits=limits)
    request, options, table = await services.pool.run(lambda: parse_json_with(read, content))
    return await run_prediction(
        services, options, lambda: json_reply(_reply(id, model, request, predict(model, table, options)))
    )


def _answer_at_once(name: str, model: Model, query: Sequence[Given], content: bytes) -> bytes | None:
    names = [feature.name for feature in model.spec.features]
    request, options, table = read_request(content, None, names, model.limits)
    encoded = model.encoder.read(table, options, model.limits)
    if not is_quick(model, len(encoded.x), options):
        return None
    return to_json(_reply(name, model, request, predict(model, encoded, options)))


SHORTCUT = Shortcut(f"{router.prefix}/infer", _answer_at_once)


def _reply(name: str, model: Model, request: messages.InferenceRequest, found: Result) -> dict[str, Any]:
    reply: dict[str, Any] = {"model_name": name, "model_version": model.id, "id": request.id or ""}
    if warnings := found.fields["warnings"]:
        reply["parameters"] = {"warnings": "\n".join(warnings)}
    reply["outputs"] = output_tensors(model.spec, found, request)
    return reply
