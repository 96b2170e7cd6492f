"""The one error to quote for a model: what it should make on new rows."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.metrics import Metrics
from woodlot.diagnostics.outcomes import Outcomes
from woodlot.diagnostics.skill import Guess, Skill, measure_skill
from woodlot.diagnostics.sums import Number, target_unit, unsquare
from woodlot.diagnostics.uncertainty import effective_size, estimate, weighted_quantiles

Basis = Literal["out_of_bag", "later_rows", "validation"]

OUT_OF_BAG = "Each training row was predicted by the trees that never saw it."
VALIDATION = "A search chose this model, so the whole search was repeated and tested on rows that it never saw."
_MISS_SHARES = np.array([0.5, 0.8, 0.9, 0.95, 0.99])


class MissQuantile(BaseModel):
    share: float = Field(gt=0, lt=1)
    miss: Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ExpectedError(BaseModel):
    value: Number = Field(description="The share of wrong classes, or the mean squared error.")
    std_error: Number
    baseline: Number = Field(description="The error of always guessing the commonest class, or the mean.")
    basis: Basis
    reason: str
    n_rows: int = Field(description="Rows that it was measured on.")
    skill: Skill | None = None
    misses: list[MissQuantile] = Field(
        [], description="Regression: the absolute error that each share of rows is within."
    )


def expected_error(
    outcomes: Outcomes, metrics: Metrics, basis: Basis, reason: str, guess: Guess | None = None
) -> ExpectedError:
    """`guess` is what the rows that were trained on suggest, where those may differ from the rows of `outcomes`."""
    return ExpectedError(
        value=metrics.error,
        std_error=metrics.std_error,
        baseline=metrics.baseline_error if guess is None else _error_of_guess(outcomes, guess),
        basis=basis,
        reason=reason,
        n_rows=metrics.n_covered,
        skill=measure_skill(outcomes, guess),
        misses=[] if outcomes.n_classes or basis == "out_of_bag" else _miss_quantiles(outcomes),
    )


def _error_of_guess(outcomes: Outcomes, guess: Guess) -> float:
    if outcomes.n_classes:
        return estimate(outcomes.actual != guess.outputs.argmax(), outcomes.weights).mean
    unit = target_unit(np.append(outcomes.actual, guess.outputs))
    return unsquare(estimate((outcomes.actual / unit - guess.outputs[0] / unit) ** 2, outcomes.weights).mean, unit)


def _miss_quantiles(outcomes: Outcomes) -> list[MissQuantile]:
    shares = (_MISS_SHARES * (1 + 1 / effective_size(outcomes.weights))).clip(max=1)
    misses = np.nan_to_num(weighted_quantiles(np.abs(outcomes.predicted - outcomes.actual), outcomes.weights, shares))
    return [MissQuantile(share=share, miss=miss) for share, miss in zip(_MISS_SHARES, misses, strict=True)]
