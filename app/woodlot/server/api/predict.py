"""Predictions for a table."""

from collections.abc import Callable, Sequence
from typing import Annotated

from fastapi import APIRouter, Response

from woodlot.model.model import Model
from woodlot.model.operations.prediction import DEFAULTS, PredictOptions, PredictReply, is_quick, predict
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.formats import TABLE_RESPONSES, ReplyFormat, result_reply
from woodlot.server.api.intake import Upload, with_table
from woodlot.server.api.options import Given, parse_options
from woodlot.server.api.shortcut import Shortcut
from woodlot.server.jobs.services import Services
from woodlot.tables.formats.json_body import JsonBody

router = APIRouter(tags=["Predictions"])

_PATH = "/models/{id}/predict"
_Upload = Annotated[Upload[PredictOptions], with_table(PredictOptions)]


@router.post(_PATH, response_model=PredictReply, responses=TABLE_RESPONSES)
async def predict_rows(model: ReadyModel, upload: _Upload, accepted: ReplyFormat, services: AppServices) -> Response:
    """Predict each row of a table. Columns are matched by name, and extra ones are ignored."""
    options = upload.options
    return await run_prediction(
        services, options, lambda: result_reply(predict(model, upload.source, options), accepted)
    )


async def run_prediction(services: Services, options: PredictOptions, answer: Callable[[], Response]) -> Response:
    """Quantiles cost what a diagnostic does, and queue with those. Plain predictions never wait behind them."""
    return await (services.pool.offload(answer) if options.quantiles else services.pool.run(answer))


def _answer_at_once(name: str, model: Model, query: Sequence[Given], content: bytes) -> bytes | None:
    body = JsonBody(content)
    options = parse_options(PredictOptions, [*query, *body.options.items()]) if query or body.options else DEFAULTS
    encoded = model.encoder.encode_json(body, options, model.limits)
    return predict(model, encoded, options).to_json() if is_quick(model, len(encoded.x), options) else None


SHORTCUT = Shortcut(_PATH, _answer_at_once)
