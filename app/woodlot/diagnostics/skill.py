"""Whether a model does better than guessing, judged row by row.

The share of mistakes hides a good model of a rare class, and one huge target drowns a squared error. So each task has
two measures, and a clear win on either counts.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.outcomes import Outcomes
from woodlot.diagnostics.sums import Number, target_unit, unsquare
from woodlot.diagnostics.uncertainty import SIGNIFICANCE, Estimate, effective_size, estimate, weighted_quantiles
from woodlot.forest.arrays import Floats

Measure = Literal["brier", "auc", "squared_error", "absolute_error"]

_SHARE_UNCLIPPED = 0.9  # a wild target drags its neighbours' predictions too


class Skill(BaseModel):
    measure: Measure = Field(description="The first on which the model clearly beats guessing, if there is one.")
    value: Number = Field(description="For `absolute_error`, the median.")
    baseline: Number = Field(description="From guessing the classes' shares, the mean or the median.")
    p_value: float
    beats_baseline: bool


class Guess(NamedTuple):
    """What can be said of a row without its features."""

    outputs: Floats  # (n_outputs,) the classes' shares, or the mean
    median: float


def blind_guess(y: Floats, weights: Floats, n_classes: int) -> Guess:
    shares = weights / weights.sum()
    if n_classes:
        return Guess(np.bincount(y.astype(np.int64), shares, n_classes).astype(np.float64), math.nan)
    return Guess(np.array([(y * shares).sum()]), float(weighted_quantiles(y, shares, np.array(0.5))))


def measure_skill(outcomes: Outcomes, guess: Guess | None = None) -> Skill:
    """The guess is by default the best one for these very rows."""
    guess = guess or blind_guess(outcomes.actual, outcomes.weights, outcomes.n_classes)
    first, second = (_on_classes if outcomes.n_classes else _on_numbers)(outcomes, guess)
    return second if second.beats_baseline and not first.beats_baseline else first


def _on_classes(outcomes: Outcomes, guess: Guess) -> tuple[Skill, Skill]:
    actual, weights, groups = outcomes.actual.astype(np.int64), outcomes.weights, outcomes.groups
    guessed = (1 - 2 * guess.outputs[actual] + guess.outputs @ guess.outputs) / (2 if outcomes.n_classes == 2 else 1)
    gain = estimate(guessed - outcomes.brier, weights, groups)
    baseline = estimate(guessed, weights).mean
    brier = _skill("brier", baseline - gain.mean, baseline, gain)
    if not len(ranked := np.flatnonzero(~np.isnan(outcomes.aucs))):
        return brier, brier
    # Mann and Whitney's variance under chance, doubled: out of bag, neighbouring rows vote for each other.
    units = np.arange(len(actual)) if groups is None else groups
    cells, cell_of_row = np.unique(units * outcomes.n_classes + actual, return_inverse=True)
    squares = np.bincount(cells % outcomes.n_classes, np.bincount(cell_of_row, weights) ** 2, outcomes.n_classes)
    inverse_sizes = squares[ranked] / np.bincount(actual, weights)[ranked] ** 2
    of_the_rest = inverse_sizes[::-1] if len(ranked) == 2 else 2 / effective_size(weights, groups)
    auc, std_error = float(outcomes.aucs[ranked].mean()), float(np.sqrt((inverse_sizes + of_the_rest) / 6).mean())
    return brier, _skill("auc", auc, 0.5, Estimate(auc - 0.5, std_error, gain.n_units))


def _on_numbers(outcomes: Outcomes, guess: Guess) -> tuple[Skill, Skill]:
    weights, groups = outcomes.weights, outcomes.groups
    unit = target_unit(np.concatenate([outcomes.actual, np.nan_to_num(outcomes.predicted), guess.outputs]))
    actual = outcomes.actual / unit
    misses = np.abs(outcomes.predicted / unit - actual)
    guessed = (guess.outputs[0] / unit - actual) ** 2
    value, baseline = (unsquare(estimate(losses, weights).mean, unit) for losses in (misses**2, guessed))
    squared = _skill("squared_error", value, baseline, estimate(guessed - misses**2, weights, groups))
    guessed = np.abs(guess.median / unit - actual)
    value, baseline = (float(weighted_quantiles(each, weights, np.array(0.5))) * unit for each in (misses, guessed))
    bound = weighted_quantiles(np.abs(guessed - misses), weights, np.array(_SHARE_UNCLIPPED))
    gain = estimate((guessed - misses).clip(-bound, bound), weights, groups)
    return squared, _skill("absolute_error", value, baseline, gain) if value < baseline else squared


def _skill(measure: Measure, value: float, baseline: float, gain: Estimate) -> Skill:
    p_value = min(1.0, 2 * gain.p_value())  # two measures are tried
    return Skill(
        measure=measure, value=value, baseline=baseline, p_value=p_value, beats_baseline=p_value < SIGNIFICANCE
    )
