"""How wrong a model is: out of bag, and on a labelled table."""

import functools
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics.evaluation import Evaluation, estimate_steps, evaluate_table
from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.thresholds import ThresholdCurves
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats2, Ints
from woodlot.limits import check_steps
from woodlot.model.prediction import decide, positive_class
from woodlot.model.quantiles import oob_quantiles
from woodlot.options import Options
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.diagnose import cached
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.server.api.paging import Paged, PageOptions
from woodlot.server.api.predicting import PredictionOptions, Share, check_options
from woodlot.server.api.replies import RowLabels, check_reply_cells, json_reply, labels, row_labels
from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.jobs.services import Services
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label

router = APIRouter()


class OobPredictionOptions(PageOptions):
    sort: Literal["row", "worst"] = Field("row", description="`worst`: lowest margin, or largest error, first.")
    quantiles: list[Share] | None = Field(None, description="For regression, the levels of quantiles to add.")


class OobPredictions(RowLabels, Paged):
    """A row that was never out of bag has null for all but `actual`."""

    actual: list[Label]
    predictions: list[Label | None]
    classes: list[Label] | None = None
    probabilities: list[list[float] | None] | None = None
    margins: list[float | None] | None = Field(None, description="The true class's share less the best other's.")
    quantiles: list[list[float] | None] | None = None


class ThresholdOptions(Options):
    positive: Label | None = Field(None, description="The class to set against the rest. By default, the rarest.")


class EvaluateOptions(ReadOptions):
    threshold: Share | None = Field(None, description="Two classes: the share at which `positive` is predicted.")
    positive: Label | None = Field(None, description="By default, the rarer class.")


@router.get("/oob", response_model=Evaluation)
async def get_oob(loaded: ReadyModel, services: AppServices) -> Response:
    """The error on training rows, each predicted by the trees that did not draw it."""
    return await cached.cached_reply(services, loaded, "oob", lambda: cached.oob_report(loaded, services.workers))


@router.get("/oob/predictions", response_model=OobPredictions)
async def get_oob_predictions(
    loaded: ReadyModel,
    services: AppServices,
    options: Annotated[OobPredictionOptions, from_query(OobPredictionOptions)],
) -> Response:
    """Each training row's out-of-bag prediction."""
    check_options(loaded.spec, PredictionOptions.model_construct(quantiles=options.quantiles))
    return await services.offload(lambda: json_reply(_prediction_page(loaded, services, options)))


@router.get("/oob/thresholds", response_model=ThresholdCurves)
async def get_oob_thresholds(
    loaded: ReadyModel, services: AppServices, options: Annotated[ThresholdOptions, from_query(ThresholdOptions)]
) -> Response:
    """ROC and precision-recall points for one class, out of bag."""
    if not loaded.spec.classes:
        raise InvalidInputError("not_classification", "Thresholds are for classes, and this model is a regression.")

    def build() -> ThresholdCurves:
        return cached.oob_thresholds(loaded, positive_class(loaded.model, options.positive), services.workers)

    return await cached.cached_reply(services, loaded, ("thresholds", options.positive), build)


@router.post("/evaluate", response_model=Evaluation)
async def evaluate(
    loaded: ReadyModel, services: AppServices, upload: Annotated[Upload[EvaluateOptions], with_table(EvaluateOptions)]
) -> Response:
    """The figures of `/oob`, on a table that holds the target."""
    options = upload.options
    check_options(loaded.spec, PredictionOptions(threshold=options.threshold, positive=options.positive))

    def build() -> Response:
        decider = None
        if options.threshold is not None or options.positive is not None:
            positive = positive_class(loaded.model, options.positive)
            decider = functools.partial(decide, positive=positive, threshold=options.threshold)
        dataset, warnings = loaded.encoder.encode_labelled(upload.read())
        n_rows = dataset.examples.n_rows
        check_steps(estimate_steps(loaded.forest, n_rows), services.settings, f"Judging {n_rows:,} rows", "Send fewer")
        account = evaluate_table(dataset.examples, loaded.forest, loaded.spec.classes, services.workers, decider)
        account.warnings = warnings
        return json_reply(account)

    return await services.offload(build)


def _prediction_page(loaded: LoadedModel, services: Services, options: OobPredictionOptions) -> dict[str, Any]:
    dataset, spec, workers = loaded.model.dataset, loaded.spec, services.workers
    page = options.page(dataset.examples.n_rows)
    n_columns = 4 + len(spec.classes) + len(options.quantiles or ())
    check_reply_cells(page.size * n_columns, services.settings, "Lower `limit`.")
    outcomes = cached.outcomes(loaded, workers)
    rows: Ints = np.arange(page.start, page.stop)
    if options.sort == "worst":
        rows = loaded.cached("oob rows, worst first", outcomes.worst_first)[rows]
    actual, predicted = outcomes.actual[rows], outcomes.predicted[rows]
    covered = ~np.isnan(predicted)
    reply = {**row_labels(dataset, rows), **page.fields()}
    if spec.classes:
        return reply | {
            "actual": labels(spec, actual.astype(np.int64)),
            "predictions": labels(spec, np.where(covered, predicted, -1).astype(np.int64)),
            "classes": spec.classes,
            "probabilities": _null_rows(oob_outputs(dataset.examples, loaded.forest, workers, rows), covered),
            "margins": outcomes.true_share[rows] - outcomes.rival_share[rows],
        }
    reply |= {"actual": actual, "predictions": predicted}
    if options.quantiles:
        quantiles = oob_quantiles(loaded, rows, options.quantiles, workers, services.settings)
        reply["quantiles"] = _null_rows(quantiles, covered)
    return reply


def _null_rows(matrix: Floats2, covered: Bools) -> object:
    """One null, rather than a list of them, for each row that has no prediction."""
    if covered.all():
        return matrix
    return [row if has_prediction else None for row, has_prediction in zip(matrix, covered, strict=True)]
