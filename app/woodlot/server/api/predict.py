"""Predictions for a table."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Response

from woodlot.model.operations.prediction import DEFAULTS, PredictOptions, PredictReply
from woodlot.server.api.formats import TABLE_RESPONSES, ReplyFormat, result_reply
from woodlot.server.api.intake import Upload, with_table
from woodlot.server.api.options import Given
from woodlot.server.api.predictor import Predictor, ReadyPredictor
from woodlot.server.api.shortcut import Shortcut, table_and_options

router = APIRouter(tags=["Predictions"])

_PATH = "/models/{id}/predict"
_Upload = Annotated[Upload[PredictOptions], with_table(PredictOptions)]


@router.post(_PATH, response_model=PredictReply, responses=TABLE_RESPONSES)
async def predict_rows(predictor: ReadyPredictor, upload: _Upload, accepted: ReplyFormat) -> Response:
    """Predict each row of a table. Columns are matched by name, and extra ones are ignored."""
    return await predictor.answer(upload.source, upload.options, lambda result: result_reply(result, accepted))


def _answer_at_once(predictor: Predictor, query: Sequence[Given], content: bytes) -> bytes | None:
    result = predictor.at_once(*table_and_options(query, content, DEFAULTS))
    return None if result is None else result.to_json()


SHORTCUT = Shortcut(_PATH, _answer_at_once)
