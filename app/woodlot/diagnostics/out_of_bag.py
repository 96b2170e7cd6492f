"""Predict each training row with the trees that did not draw it."""

from dataclasses import replace

import numpy as np

from woodlot.diagnostics.metrics import ClassMetrics, Metrics
from woodlot.diagnostics.outcomes import Outcomes, Outputs, judge
from woodlot.diagnostics.skill import Skill
from woodlot.ensemble.ensemble import mean_out_of_bag
from woodlot.errors import ConflictError
from woodlot.forest.arrays import Floats2, Ints
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers
from woodlot.tables.dataset import Dataset

_ALL_ROWS = slice(None)
_LUCK = 0.05  # the share of the baseline's error by which a model of noise may be ahead
_NO_STRUCTURE = (
    "The model can't tell real rows from shuffled ones: the columns look unrelated, and proximities say little."
)


def oob_outputs(
    examples: Examples, forest: Forest, workers: Workers = SERIAL, rows: slice | Ints = _ALL_ROWS
) -> Floats2:
    """(n_rows, n_outputs) class shares or the target, NaN for a row that every tree drew."""
    own = replace(forest, in_bag=np.ascontiguousarray(forest.in_bag[:, rows]))
    return mean_out_of_bag(own, examples.x[rows], workers)


def oob_outcomes(examples: Examples, forest: Forest, workers: Workers = SERIAL) -> Outcomes:
    outputs = Outputs(lambda rows: oob_outputs(examples, forest, workers, rows), examples.n_rows, forest.n_outputs)
    return judge(examples.y, outputs, examples.weights, groups=examples.groups)


def require_out_of_bag(examples: Examples, forest: Forest, alternative: str) -> None:
    """Refuse to go on unless some tree left out a row that has weight."""
    counted = _ALL_ROWS if examples.weights is None else examples.weights > 0
    if all(draws[counted].all() for draws in forest.in_bag):
        raise ConflictError(
            "no_out_of_bag",
            f"Every tree of this model drew every row, so none is out of bag. {alternative}, "
            "or train with bootstrap=true or a smaller max_samples.",
        )


def oob_warnings(dataset: Dataset, metrics: Metrics | None, skill: Skill | None) -> list[str]:
    examples, warnings = dataset.examples, []
    targets = examples.y if examples.weights is None else examples.y[examples.weights > 0]
    if targets.min() == targets.max():
        warnings.append("The target is constant: the model always predicts that value, and no feature matters.")
    elif metrics and skill and not skill.beats_baseline and (shortfall := _shortfall(metrics)):
        guessing = f"The model does not beat the baseline of always guessing {shortfall}."
        warnings.append(_NO_STRUCTURE if dataset.spec.target is None else guessing)
    if metrics and metrics.n_covered < examples.n_rows:
        warnings.append(
            f"{examples.n_rows - metrics.n_covered:,} of {examples.n_rows:,} rows were never out of bag, and the "
            "out-of-bag figures leave them out. Raise n_estimators, or lower max_samples."
        )
    return warnings


def _shortfall(metrics: Metrics) -> str | None:
    if not isinstance(metrics, ClassMetrics):
        return f"the mean: its out-of-bag r2 is {metrics.r2:.3g}" if metrics.r2 <= _LUCK else None
    if metrics.error < (1 - _LUCK) * metrics.baseline_error:
        return None
    return f"the commonest class: its out-of-bag error is {metrics.error:.1%} against {metrics.baseline_error:.1%}"
