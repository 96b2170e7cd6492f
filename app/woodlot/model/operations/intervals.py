"""Prediction intervals. What they need is learned from the training rows at first use, and goes into bundles."""

from typing import TYPE_CHECKING

from pydantic import Field

from woodlot.diagnostics.intervals import Conformal, fit_conformal
from woodlot.errors import ConflictError, InvalidInputError
from woodlot.forest.arrays import Floats, Floats2
from woodlot.model.operations.held_out import oob_outcomes
from woodlot.options import Options
from woodlot.tables.spec import TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model


class IntervalOptions(Options):
    interval: float | None = Field(
        None, gt=0, lt=1, description="For regression, the share of new rows that their intervals are to cover."
    )


def check_interval(spec: TableSpec, coverage: float | None) -> None:
    if coverage and spec.task != "regression":
        raise InvalidInputError(
            "invalid_option", "`interval` is for regression. This model predicts classes: use its `probabilities`."
        )


def intervals(model: Model, x: Floats2, predicted: Floats, coverage: float) -> Floats2:
    """(n_rows, 2) the low and high ends."""
    known, expected = conformal(model), model.info.expected_error
    if coverage > (most := known.scores.n_rows / (known.scores.n_rows + 1)):
        raise InvalidInputError(
            "invalid_option",
            f"`interval` is {coverage}, but the model's training rows are too few to promise more than {most:.5g}.",
        )
    return known.intervals(x, predicted, coverage, expected.misses if expected else (), model.workers)


def conformal(model: Model) -> Conformal:
    if model.info.oob is None:
        raise ConflictError(
            "no_out_of_bag", "Intervals come from out-of-bag rows, and this model has none. Train with bootstrap=true."
        )
    if model.stored and model.stored.conformal:
        return model.stored.conformal
    seed = model.ensemble.members[0].params.random_state
    return model.cache.get(
        "conformal", lambda: fit_conformal(model.dataset.examples, oob_outcomes(model), seed, model.workers)
    )


def is_ready(model: Model) -> bool:
    return model.stored is not None or model.cache.peek("conformal") is not None
