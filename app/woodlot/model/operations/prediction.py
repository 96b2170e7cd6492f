"""Predictions for a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from woodlot.diagnostics.outcomes import Decider
from woodlot.diagnostics.quantiles import predict_quantiles
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats2, Ints
from woodlot.model.operations.intervals import IntervalOptions, check_interval, intervals, is_ready
from woodlot.model.operations.replies import Reply, check_reply_cells
from woodlot.model.training import class_counts
from woodlot.options import Options
from woodlot.results import Labels, Result
from woodlot.tables.encode.encoding import Encoded
from woodlot.tables.formats.reading import Source
from woodlot.tables.labels import class_number
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label, TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

Share = Annotated[float, Field(ge=0, le=1)]

_MOST_QUANTILES = 1001
_QUICK_WALKS = 10_000  # rows times trees: a millisecond or less


class DecisionOptions(Options):
    threshold: Share | None = Field(None, description="With two classes, the share at which `positive` is predicted.")
    positive: Label | None = Field(None, description="The class that `threshold` is for. By default, the rarer one.")


class PredictionOptions(DecisionOptions, IntervalOptions):
    quantiles: list[Share] | None = Field(
        None, max_length=_MOST_QUANTILES, description="For regression, the quantiles to add."
    )


class PredictOptions(PredictionOptions, ReadOptions):
    pass


DEFAULTS = PredictOptions()


class PredictReply(Reply):
    model_id: str = Field(description="The model that answered, also when it was called by an alias.")
    predictions: list[Label] = Field(description="A class or a number for each row.")
    classes: list[Label] | None = Field(None, description="Classification only.")
    probabilities: list[list[float]] | None = Field(
        None, description="Each row's, in `classes` order. With preset=classic, vote shares."
    )
    quantiles: list[list[float]] | None = Field(None, description="Each row's quantiles, in the order asked for.")
    intervals: list[list[float]] | None = Field(None, description="With `interval`: each row's low and high end.")
    ids: list[Label | None] | None = Field(None, description="If the table has the model's `id_column`.")
    warnings: list[str]


def predict(model: Model, table: Source | Encoded, options: PredictOptions) -> Result:
    spec, shares = model.with_target.spec, options.quantiles or ()
    encoded = table if isinstance(table, Encoded) else model.encoder.read(table, options, model.limits)
    check_quantiles(spec, shares)
    check_interval(spec, options.interval)
    check_reply_cells(
        len(encoded.x) * (1 + len(spec.classes) + len(shares) + 2 * bool(options.interval)),
        model.limits,
        "Send fewer rows at a time.",
    )
    decide = decision_rule(model, options)
    outputs = model.ensemble.predict(encoded.x, model.workers)
    fields: dict[str, Any] = {"model_id": model.id}
    if spec.classes:
        fields |= {
            "predictions": Labels(spec.classes, decide(outputs)),
            "classes": spec.classes,
            "probabilities": outputs,
        }
    else:
        fields["predictions"] = outputs.ravel()
    if shares:
        fields["quantiles"] = predict_quantiles(model.trained, encoded.x, shares)
    if options.interval:
        fields["intervals"] = intervals(model, encoded.x, outputs.ravel(), options.interval)
    if encoded.ids is not None:
        fields["ids"] = encoded.ids
    fields["warnings"] = encoded.warnings
    return Result(fields, spec.id_column, shares)


def is_quick(model: Model, n_rows: int, options: PredictionOptions) -> bool:
    """Whether `predict` is brief and needs nothing from the disk."""
    needs_counts = options.threshold is not None and options.positive is None and not model.info.class_counts
    needs_table = options.quantiles or (needs_counts and model.cache.peek("class counts") is None)
    if options.interval and not is_ready(model):
        return False
    return not needs_table and n_rows * (model.ensemble.n_trees + model.forest.n_classes) <= _QUICK_WALKS


def check_quantiles(spec: TableSpec, shares: Sequence[float] | None) -> None:
    if shares and spec.classes:
        raise InvalidInputError(
            "invalid_option", "`quantiles` is for regression. This model predicts classes: use its `probabilities`."
        )


def decision_rule(model: Model, options: DecisionOptions) -> Decider:
    """The likeliest class, the first on a tie. Or, of two, `positive` once its probability reaches `threshold`."""
    threshold, n_classes = options.threshold, len(model.spec.classes)
    if threshold is None and options.positive is None:
        return _likeliest
    if n_classes != 2:
        actual = f"has {n_classes}" if n_classes else "is a regression"
        raise InvalidInputError(
            "invalid_option", f"`threshold` and `positive` need a model with two classes, and this one {actual}."
        )
    positive = positive_class(model, options.positive)
    if threshold is None:
        return _likeliest
    return lambda shares: np.where(shares[:, positive] >= threshold, positive, 1 - positive)


def positive_class(model: Model, label: Label | None = None) -> int:
    """The class that `label` names, or else the rarest, the last on a tie."""
    if label is not None:
        return class_number(model.spec.classes, label, "positive")
    # A model of format 1 has not stored its counts.
    counts = model.info.class_counts or model.cache.get("class counts", lambda: class_counts(model.dataset))
    return len(counts) - 1 - counts[::-1].index(min(counts))


def _likeliest(shares: Floats2) -> Ints:
    return np.asarray(shares.argmax(axis=1))
