"""The routes under /v2. A model's name is its id or an alias, and its one version is its id."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response

from woodlot import __version__
from woodlot.errors import ConflictError, NotFoundError
from woodlot.model.model import Model
from woodlot.options import quote
from woodlot.results import Result
from woodlot.server.api.dependencies import AppServices, ModelReference
from woodlot.server.api.health import readiness_checks
from woodlot.server.api.inference import messages
from woodlot.server.api.inference.inputs import read_request
from woodlot.server.api.inference.messages import InferenceReply
from woodlot.server.api.inference.outputs import input_metadata, output_metadata, output_tensors
from woodlot.server.api.intake import as_document
from woodlot.server.api.options import Given
from woodlot.server.api.predictor import Predictor, ReadyPredictor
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
    _require_version((await services.get(id)).id, version)


async def _of_version(request: Request, predictor: ReadyPredictor) -> Predictor:
    if version := request.path_params.get("version"):
        _require_version(predictor.model.id, version)  # the alias may have moved since the first check
    return predictor


def _require_version(model_id: str, version: str) -> None:
    if version != model_id:
        raise NotFoundError("model_not_found", f"There is no version {quote(version)}: the only one is {model_id}.")


_Predictor = Annotated[Predictor, Depends(_of_version)]
_Content = Annotated[Data, as_document(messages.InferenceRequest)]
_JsonLength = Annotated[int | None, Header(ge=0, alias=_JSON_LENGTH, description="Bytes before any binary tensors.")]
_VERSIONED = [Depends(_check_version)]


@router.get(_VERSION, name="v2_version_metadata", dependencies=_VERSIONED, response_model=messages.ModelMetadata)
@router.get("", response_model=messages.ModelMetadata)
async def v2_model_metadata(predictor: _Predictor) -> Response:
    """The model's input tensors, in feature order, and its outputs."""
    model = predictor.model
    tensors = {"inputs": input_metadata(model.spec), "outputs": output_metadata(model.spec)}
    return json_reply({"name": predictor.name, "versions": [model.id], "platform": "woodlot_forest", **tensors})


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
async def v2_infer(predictor: _Predictor, content: _Content, json_length: _JsonLength = None) -> Response:
    """Predict from one tensor per column, or from one matrix in feature order."""
    names, limits = _feature_names(predictor.model), predictor.model.limits.limits_only()
    read = partial(read_request, n_json_bytes=json_length, features=names, limits=limits)
    request, options, table = await predictor.services.pool.run(lambda: parse_json_with(read, content))
    return await predictor.answer(table, options, lambda result: json_reply(_reply(predictor, request, result)))


def _answer_at_once(predictor: Predictor, query: Sequence[Given], content: bytes) -> bytes | None:
    model = predictor.model
    request, options, table = read_request(content, None, _feature_names(model), model.limits)
    result = predictor.at_once(table, options)
    return None if result is None else to_json(_reply(predictor, request, result))


SHORTCUT = Shortcut(f"{router.prefix}/infer", _answer_at_once)


def _feature_names(model: Model) -> list[str]:
    return model.cache.get("feature names", lambda: [feature.name for feature in model.spec.features])


def _reply(predictor: Predictor, request: messages.InferenceRequest, found: Result) -> dict[str, Any]:
    name, model = predictor.name, predictor.model
    reply: dict[str, Any] = {"model_name": name, "model_version": model.id, "id": request.id or ""}
    if warnings := found.fields["warnings"]:
        reply["parameters"] = {"warnings": "\n".join(warnings)}
    reply["outputs"] = output_tensors(model.spec, found, request)
    return reply
