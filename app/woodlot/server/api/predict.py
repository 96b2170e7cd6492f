"""Predictions for a table."""

from collections.abc import Sequence
from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.formats import TABLE_RESPONSES, Format, ReplyFormat, table_reply
from woodlot.server.api.intake import Upload, with_table
from woodlot.server.api.options import Given, parse_options
from woodlot.server.api.predicting import PredictionOptions, Predictions, is_quick, predict, run_prediction
from woodlot.server.api.replies import Reply, json_reply, labels, to_json
from woodlot.server.api.shortcut import Shortcut
from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.jobs.services import Services
from woodlot.tables.cells import label_text
from woodlot.tables.encode.decoding import decode_target
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label

router = APIRouter(tags=["Predictions"])

_PATH = "/models/{id}/predict"


class PredictOptions(PredictionOptions, ReadOptions):
    pass


class PredictReply(Reply):
    model_id: str = Field(description="The model that answered, also when it was called by an alias.")
    predictions: list[Label] = Field(description="A class or a number for each row.")
    classes: list[Label] | None = Field(None, description="Classification only.")
    probabilities: list[list[float]] | None = Field(None, description="Each row's vote shares, in `classes` order.")
    quantiles: list[list[float]] | None = Field(None, description="Each row's quantiles, in the order asked for.")
    ids: list[Label | None] | None = Field(None, description="If the table has the model's `id_column`.")
    warnings: list[str]


_DEFAULTS = PredictOptions()


@router.post(_PATH, response_model=PredictReply, responses=TABLE_RESPONSES)
async def predict_rows(
    loaded: ReadyModel,
    upload: Annotated[Upload[PredictOptions], with_table(PredictOptions)],
    reply_format: ReplyFormat,
    services: AppServices,
) -> Response:
    """Predict each row of a table. Columns are matched by name, and extra ones are ignored."""

    def answer() -> Response:
        predictions = predict(services, loaded, upload.encode(loaded.encoder), upload.options)
        return _reply(loaded, predictions, upload.options, reply_format)

    return await run_prediction(services, upload.options, answer)


def _answer_at_once(
    services: Services, name: str, loaded: LoadedModel, query: Sequence[Given], content: bytes
) -> bytes | None:
    if not content.startswith(b"{"):
        return None
    body = JsonBody(content)
    options = parse_options(PredictOptions, [*query, *body.options.items()]) if query or body.options else _DEFAULTS
    encoded = loaded.encoder.encode_json(body, options, services.settings)
    if not is_quick(loaded, len(encoded.x), options):
        return None
    return to_json(_as_json(loaded, predict(services, loaded, encoded, options)))


SHORTCUT = Shortcut(_PATH, _answer_at_once)


def _reply(loaded: LoadedModel, predictions: Predictions, options: PredictOptions, reply_format: Format) -> Response:
    if reply_format == "json":
        return json_reply(_as_json(loaded, predictions))
    table = _as_table(loaded, predictions, options.quantiles or ())
    return table_reply(table, reply_format, predictions.warnings, {"Woodlot-Model-ID": loaded.id})


def _as_json(loaded: LoadedModel, predictions: Predictions) -> dict[str, Any]:
    spec = loaded.spec
    reply: dict[str, Any] = {"model_id": loaded.id, "predictions": predictions.values}
    if predictions.shares is not None:
        reply["predictions"] = labels(spec, predictions.values)
        reply["classes"] = spec.classes
        reply["probabilities"] = predictions.shares
    if predictions.quantiles is not None:
        reply["quantiles"] = predictions.quantiles
    if predictions.ids is not None:
        reply["ids"] = predictions.ids.to_pylist()
    reply["warnings"] = predictions.warnings
    return reply


def _as_table(loaded: LoadedModel, predictions: Predictions, levels: Sequence[float]) -> pa.Table:
    spec = loaded.spec
    columns = {"prediction": decode_target(spec, predictions.values)}
    if predictions.shares is not None:
        columns |= {
            f"probability_{label_text(label)}": predictions.shares[:, k] for k, label in enumerate(spec.classes)
        }
    if predictions.quantiles is not None:
        columns |= {f"quantile_{level}": predictions.quantiles[:, k] for k, level in enumerate(levels)}
    if predictions.ids is not None:
        columns = {"id" if spec.id_column in columns else spec.id_column or "id": predictions.ids} | columns
    return pa.table(columns)
