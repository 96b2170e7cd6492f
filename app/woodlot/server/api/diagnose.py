"""Routes that describe a model. Each passes its options, and any table, to a method of the model."""

import functools
from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Response
from pydantic import Field

from woodlot.diagnostics.evaluation import Evaluation
from woodlot.diagnostics.importance import ImportanceReport
from woodlot.diagnostics.partial_dependence import PartialDependence
from woodlot.diagnostics.thresholds import ThresholdCurves
from woodlot.diagnostics.tree_listing import TreeListing
from woodlot.diagnostics.tree_text import write_tree
from woodlot.model.model import Model
from woodlot.model.operations import comparison, drift, errors, explanations, importance
from woodlot.report.tree_svg import draw_tree
from woodlot.server.api.calls import get_route, post_route
from woodlot.server.api.dependencies import AppServices, ReadyModel, stoppable
from woodlot.server.api.formats import TABLE_RESPONSES, ReplyFormat, result_reply
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.server.api.options import Given
from woodlot.server.api.predictor import Predictor
from woodlot.server.api.replies import json_reply
from woodlot.server.api.shortcut import Shortcut, table_and_options
from woodlot.tables.options import ReadOptions

_NO_OPTIONS = ReadOptions()

router = APIRouter(prefix="/models/{id}", tags=["Diagnose"])
get, post = functools.partial(get_route, router), functools.partial(post_route, router)

get("/oob", "get_oob", Model.oob, errors.OobOptions, Evaluation, is_cached=True)
get(
    "/oob/predictions", "get_oob_predictions", Model.oob_predictions, errors.OobPredictionOptions, errors.OobPredictions
)
get(
    "/oob/thresholds",
    "get_oob_thresholds",
    Model.oob_thresholds,
    errors.ThresholdOptions,
    ThresholdCurves,
    is_cached=True,
)
post(
    "/evaluate",
    "evaluate",
    Model.evaluate,
    errors.EvaluateOptions,
    errors.ClassTableEvaluation | errors.RegressionTableEvaluation,
)
get("/importance", "get_importance", Model.importance, importance.ImportanceOptions, ImportanceReport, is_cached=True)
get(
    "/partial-dependence",
    "get_partial_dependence",
    Model.partial_dependence,
    explanations.DependenceOptions,
    PartialDependence,
    is_cached=True,
)
post("/explain", "explain", Model.explain, ReadOptions, explanations.Explanation)
post("/drift", "drift", Model.drift, ReadOptions, drift.DriftReply)


def _explain_at_once(predictor: Predictor, query: Sequence[Given], content: bytes) -> bytes | None:
    result = explanations.explain_at_once(predictor.model, *table_and_options(query, content, _NO_OPTIONS))
    return None if result is None else result.to_json()


SHORTCUT = Shortcut("/models/{id}/explain", _explain_at_once)


class CompareOptions(ReadOptions):
    against: str = Field(description="The other model's id, or an alias.")


@router.post("/compare", response_model=comparison.ComparisonReply, responses=TABLE_RESPONSES)
async def compare(
    model: ReadyModel,
    services: AppServices,
    accepted: ReplyFormat,
    upload: Annotated[Upload[CompareOptions], with_table(CompareOptions)],
) -> Response:
    """Whether this model is better than another on a labelled table, paired by row."""
    against = stoppable(await services.load(upload.options.against))
    return await services.offload(
        lambda: result_reply(comparison.compare(model, against, upload.source, upload.options), accepted)
    )


class TreeOptions(explanations.TreeOptions):
    format: Literal["json", "text", "svg"] = "json"


@router.get(
    "/trees/{n}", response_model=TreeListing, responses={200: {"content": {"text/plain": {}, "image/svg+xml": {}}}}
)
async def get_tree(
    model: ReadyModel,
    services: AppServices,
    n: Annotated[int, Path(description="The tree's number, from 0.")],
    options: Annotated[TreeOptions, from_query(TreeOptions)],
) -> Response:
    """One tree, with its cut points in the columns' own units."""

    def reply() -> Response:
        if options.format == "svg":
            return Response(draw_tree(model, n, options.max_depth), media_type="image/svg+xml")
        listing = explanations.tree(model, n, options)
        if options.format == "text":
            return Response(write_tree(listing), media_type="text/plain")
        return json_reply(dict(listing))

    return await services.offload(reply)
