"""Whether a table differs from the one that a model was trained on."""

import math
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.histograms import Histogram, make_histogram, measure_shift
from woodlot.diagnostics.importance import impurity_shares
from woodlot.diagnostics.metrics import summarize
from woodlot.diagnostics.sums import Number, target_unit
from woodlot.diagnostics.uncertainty import SIGNIFICANCE, Estimate, estimate, holm_values
from woodlot.errors import InvalidInputError
from woodlot.forest.examples import Examples
from woodlot.forest.workers import SERIAL
from woodlot.model.operations.held_out import new_table, training_rows
from woodlot.model.operations.replies import Reply
from woodlot.results import Result
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.infer.roles import read_groups
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label
from woodlot.tables.table import Table

if TYPE_CHECKING:
    from woodlot.model.model import Model

# In a large table, the smallest change is significant. These are the least that count.
_ROWS_WORTH_THREADS = 20_000  # with fewer, they would only take turns at the GIL
_LEAST_DISTANCE = 0.02
_LEAST_SHIFT = 0.1  # of a mean prediction, in training's standard deviations
_LEAST_RISE = 1.1  # of the error
_MOST_CELLS = 2_000_000  # of the outputs that a mean is taken from

_Finite = Annotated[float, Field(allow_inf_nan=False)]


class OutputSummary(BaseModel):
    mean: _Finite
    std_error: Number
    deviation: _Finite
    n_units: int = Field(ge=1, lt=1 << 40)


class Profile(BaseModel):
    """All that drift needs of the training table. Every row counts the same, since new rows may come unweighted."""

    features: list[Histogram]
    outputs: list[OutputSummary]  # out of bag; empty if there are none


class _Test(Reply):
    p_value: float = Field(description="For no change, before allowing for the number of tests.")
    drifted: bool


class FeatureDrift(_Test):
    name: str
    distance: float = Field(description="From 0 to 1: the share of the rows that has moved.")
    importance: float = Field(description="Its share of the decrease in impurity.")


class PredictionDrift(_Test):
    label: Label | None = Field(description="The class whose probability this is. Null for regression.")
    training: float = Field(description="The mean out-of-bag prediction.")
    value: float = Field(description="The mean prediction for this table.")


class ErrorDrift(_Test):
    value: Number
    expected: Number


class DriftReply(Reply):
    model_id: str
    drifted: bool = Field(description="Whether anything has. For rows like training's, at most 5% of tables say so.")
    n_rows: int
    n_seen_rows: int | None = Field(description="Rows with a training row's features. Null if the model has no table.")
    features: list[FeatureDrift] = Field(description="Those that drifted first, then by distance times importance.")
    predictions: list[PredictionDrift]
    error: ErrorDrift | None = Field(description="If the table has the target. Only a rise counts.")
    warnings: list[str]


def drift(model: Model, source: Source, options: ReadOptions) -> Result:
    spec, known = model.spec, profile(model)
    table = read_table(source, options, model.limits).without_blank_rows()
    table = model.encoder.with_model_names(table, spec.target, spec.group_column)
    x, _, warnings, *_ = model.encoder.encode(table)
    groups = None
    if spec.group_column and spec.group_column in table.columns:
        groups, _ = read_groups(model.encoder.column(table, spec.group_column), strict=False)
    examples = Examples(x, np.zeros(len(x)), len(spec.classes), spec.n_levels(), None, groups)
    rows = new_table(model, examples, is_labelled=False)
    features = []
    for feature, histogram, values, share in zip(
        spec.features, known.features, x.T, impurity_shares(model.ensemble), strict=True
    ):
        distance, p_value = measure_shift(feature, histogram, values, groups)
        is_large = distance >= _LEAST_DISTANCE
        features.append(
            FeatureDrift(name=feature.name, distance=distance, importance=share, p_value=p_value, drifted=is_large)
        )
    now = _summarize_outputs(rows.held_out) if known.outputs else []
    predictions = list(map(_prediction_drift, spec.classes or [None], known.outputs, now, strict=False))
    error, about_error = _error_drift(model, table)
    tests = [*features, *predictions, *([error] if error else [])]
    for test, adjusted in zip(tests, holm_values(np.array([test.p_value for test in tests])), strict=True):
        test.drifted &= bool(adjusted < SIGNIFICANCE)
    features.sort(key=lambda each: (each.drifted, each.distance * each.importance, each.distance), reverse=True)
    reply = DriftReply(
        model_id=model.id,
        drifted=any(test.drifted for test in tests),
        n_rows=len(x),
        n_seen_rows=rows.n_seen_rows,
        features=features,
        predictions=predictions,
        error=error,
        warnings=[*warnings, *about_error, *(rows.warnings() if error or rows.overlaps else [])],
    )
    return Result(dict(reply))


def profile(model: Model) -> Profile:
    if model.stored and model.stored.figures.profile:
        return model.stored.figures.profile

    def compute() -> Profile:
        examples, features = model.dataset.examples, model.spec.features
        rows = slice(None) if examples.weights is None else examples.weights > 0
        groups = None if examples.groups is None else examples.groups[rows]
        workers = model.workers if examples.n_rows >= _ROWS_WORTH_THREADS else SERIAL
        return Profile(
            features=workers.map(
                lambda at: make_histogram(features[at], examples.x[rows, at], groups), range(len(features))
            ),
            outputs=[] if model.spec.target is None else _summarize_outputs(training_rows(model)),
        )

    return model.cache.get("profile", compute)


def _summarize_outputs(held_out: HeldOut) -> list[OutputSummary]:
    examples = held_out.examples
    rows = np.arange(examples.n_rows) if examples.weights is None else np.flatnonzero(examples.weights)
    size = min(len(rows), _MOST_CELLS // held_out.ensemble.n_outputs)
    rows = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    outputs = held_out.outputs(rows)
    if not (covered := ~np.isnan(outputs[:, 0])).any():
        return []
    groups = None if examples.groups is None else examples.groups[rows[covered]]
    summaries = []
    for values in outputs[covered].T:
        unit = target_unit(values)
        mean, std_error, n_units = estimate(values / unit, np.ones(len(values)), groups)
        deviation = (values / unit).std() * unit
        summaries.append(
            OutputSummary(mean=mean * unit, std_error=std_error * unit, deviation=deviation, n_units=n_units)
        )
    return summaries


def _prediction_drift(label: Label | None, old: OutputSummary, new: OutputSummary) -> PredictionDrift:
    """A few rows can be alike by chance, so their own spread is never taken as less than training's."""
    std_error = math.hypot(old.std_error, max(old.std_error * math.sqrt(old.n_units / new.n_units), new.std_error))
    shift = Estimate(abs(new.mean - old.mean), std_error, min(old.n_units, new.n_units))
    return PredictionDrift(
        label=label,
        training=old.mean,
        value=new.mean,
        p_value=min(1, 2 * shift.p_value()),
        drifted=shift.mean > _LEAST_SHIFT * old.deviation + 1e-9 * abs(old.mean),
    )


def _error_drift(model: Model, table: Table) -> tuple[ErrorDrift | None, list[str]]:
    expected = model.info.expected_error
    if expected is None or model.spec.target not in table.columns:
        return None, []
    try:
        labelled, _ = model.encoder.encode_labelled(table)
    except InvalidInputError as error:  # labels often come later than features, which can still be compared
        return None, [f"The error was not measured. {error.detail}"]
    outcomes = new_table(model, labelled.examples).held_out.judge()
    if (metrics := summarize(outcomes)) is None:
        return None, []
    n_units = estimate(outcomes.weights, outcomes.weights, outcomes.groups).n_units
    std_error = max(expected.std_error * math.sqrt(expected.n_rows / metrics.n_covered), metrics.std_error)
    rise = Estimate(metrics.error - expected.value, math.hypot(expected.std_error, std_error), n_units)
    is_large = metrics.error > _LEAST_RISE * expected.value
    return ErrorDrift(value=metrics.error, expected=expected.value, p_value=rise.p_value(), drifted=is_large), []
