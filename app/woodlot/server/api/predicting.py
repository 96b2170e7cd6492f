"""What /predict and the Open Inference Protocol share: from encoded rows to classes, numbers and quantiles."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import pyarrow as pa
from fastapi import Response
from numpy.typing import NDArray
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats2
from woodlot.model.prediction import decide, positive_class
from woodlot.model.quantiles import predict_quantiles
from woodlot.options import Options
from woodlot.server.api.replies import check_reply_cells
from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.jobs.services import Services
from woodlot.tables.encode.encoding import Encoded
from woodlot.tables.labels import class_number
from woodlot.tables.spec import Label, TableSpec

Share = Annotated[float, Field(ge=0, le=1)]

_MOST_QUANTILES = 1001
_RARER_CLASS = "rarer class"  # a cache key
_QUICK_WALKS = 10_000  # rows times trees: a millisecond or less, for which the event loop may be held


class PredictionOptions(Options):
    threshold: Share | None = Field(None, description="With two classes, the share at which `positive` is predicted.")
    positive: Label | None = Field(None, description="The class that `threshold` is for. By default, the rarer one.")
    quantiles: list[Share] | None = Field(
        None, max_length=_MOST_QUANTILES, description="For regression, the levels of quantiles to add."
    )


class Predictions(NamedTuple):
    values: NDArray[Any]  # (n_rows,) class numbers, or the target
    shares: Floats2 | None  # (n_rows, n_classes)
    quantiles: Floats2 | None  # (n_rows, n_levels)
    ids: pa.Array | None
    warnings: list[str]


def is_quick(loaded: LoadedModel, n_rows: int, options: PredictionOptions) -> bool:
    """Whether `predict` is brief and needs nothing from the disk."""
    forest = loaded.forest
    needs_rarer_class = options.threshold is not None and options.positive is None
    needs_table = options.quantiles or (needs_rarer_class and loaded.peek(_RARER_CLASS) is None)
    return not needs_table and n_rows * (forest.n_trees + forest.n_classes) <= _QUICK_WALKS


async def run_prediction(services: Services, options: PredictionOptions, answer: Callable[[], Response]) -> Response:
    """Quantiles cost what a diagnostic does, and queue with those. Plain predictions never wait behind them."""
    return await (services.offload(answer) if options.quantiles else run_in_threadpool(answer))


def predict(services: Services, loaded: LoadedModel, encoded: Encoded, options: PredictionOptions) -> Predictions:
    x, forest, levels = encoded.x, loaded.forest, options.quantiles or ()
    check_options(loaded.spec, options)
    check_reply_cells(len(x) * (1 + forest.n_classes + len(levels)), services.settings, "Send fewer rows at a time.")
    outputs = forest.predict(x, services.workers)
    if not forest.n_classes:
        quantiles = predict_quantiles(loaded, x, levels, services.workers, services.settings) if levels else None
        return Predictions(outputs.ravel(), None, quantiles, encoded.ids, encoded.warnings)
    decided = decide(outputs, _positive(loaded, options), options.threshold)
    return Predictions(decided, outputs, None, encoded.ids, encoded.warnings)


def check_options(spec: TableSpec, options: PredictionOptions) -> None:
    if options.quantiles and spec.classes:
        raise InvalidInputError(
            "invalid_option", "`quantiles` is for regression. This model predicts classes: use its `probabilities`."
        )
    if (options.threshold is not None or options.positive is not None) and len(spec.classes) != 2:
        actual = f"has {len(spec.classes)}" if spec.classes else "is a regression"
        raise InvalidInputError(
            "invalid_option", f"`threshold` and `positive` need a model with two classes, and this one {actual}."
        )


def _positive(loaded: LoadedModel, options: PredictionOptions) -> int | None:
    if options.positive is not None:
        return class_number(loaded.spec.classes, options.positive, "positive")
    if options.threshold is None:
        return None
    return loaded.cached(_RARER_CLASS, lambda: positive_class(loaded.model, None))
