"""Grid search. Every cell is scored on the same rows, with the same folds and the same row weights.

Of many cells, one will be ahead by luck. So if the parent's settings are among them, they stay unless clearly beaten.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.params import ForestParams
from woodlot.hyperparameters import ForestOptions
from woodlot.limits import Limits, setting_name
from woodlot.options import check_names
from woodlot.search.folds import Fold
from woodlot.search.options import Cell, Grid
from woodlot.search.report import TuningStage
from woodlot.search.trials import Candidate, Scored, Trials, first_lowest

NO_OUT_OF_BAG = "No row is out of bag with these options. Give `folds` to score by cross-validation."
_LEAF_SIZES = (1, 3, 10)
_SIGNIFICANCE = 0.025  # about two standard errors
_LEAST_GAIN = 0.01  # as a share of the parent's loss, which for the AUC is its distance from 1


class CellScore(NamedTuple):
    score: float  # as `Trials.estimate` gives it; NaN if the cell failed
    failure: str | None = None
    may_win: bool = False


class Tuning(NamedTuple):
    scores: list[CellScore]
    best: int | None  # None if every cell failed; of cells that tie, the first
    kept_parent: bool


def tune(trials: Trials, start: Candidate, stage: TuningStage) -> Tuning:
    folds = trials.folds(stage.folds) if stage.folds else None
    candidates = [start.with_options(cell) for cell in stage.cells]

    def attempt(candidate: Candidate, parent: Scored | None) -> tuple[CellScore, Scored | None]:
        try:
            scored = _one_forest(trials, candidate) if folds is None else _cross_validated(trials, candidate, folds)
        except InvalidInputError as error:
            return CellScore(math.nan, error.detail), None
        except MemoryError:
            return CellScore(math.nan, "There was not enough memory for this forest."), None
        if math.isnan(score := trials.estimate(stage.scoring, scored).mean):
            return CellScore(score, f"`{stage.scoring}` is undefined on these rows. Choose another `scoring`."), None
        return CellScore(score, None, parent is None or _clearly_beats(trials, stage, scored, parent)), scored

    own = next((at for at, candidate in enumerate(candidates) if _is_same(trials, candidate, start)), None)
    own_score, parent = (CellScore(math.nan), None) if own is None else attempt(start, None)
    scores = trials.threads.map(
        lambda at: own_score if at == own else attempt(candidates[at], parent)[0], range(len(candidates))
    )
    sign = -1 if stage.scoring == "auc" else 1
    best = first_lowest([sign * cell.score if cell.may_win else math.nan for cell in scores])
    return Tuning(scores, best, best is not None and best == own)


def _is_same(trials: Trials, candidate: Candidate, other: Candidate) -> bool:
    try:
        return trials.params(candidate) == trials.params(other)
    except InvalidInputError:
        return False


def _clearly_beats(trials: Trials, stage: TuningStage, scored: Scored, parent: Scored) -> bool:
    gain, score = trials.gain(stage.scoring, scored, parent), trials.estimate(stage.scoring, parent).mean
    if gain.p_value() >= _SIGNIFICANCE or gain.mean <= _LEAST_GAIN * (1 - score if stage.scoring == "auc" else score):
        return False
    return not stage.guards_log_loss or trials.gain("log_loss", parent, scored).p_value() >= 2 * _SIGNIFICANCE


def _one_forest(trials: Trials, candidate: Candidate) -> Scored:
    rows, outputs, _ = trials.score(candidate)
    unscored = np.isnan(outputs[:, 0])
    if unscored.all():
        raise InvalidInputError("no_usable_cell", NO_OUT_OF_BAG)
    # Skipping these rows would let a cell win by never leaving the hard ones out of bag.
    return Scored(rows, np.where(unscored[:, None], trials.guess().outputs, outputs))


def _cross_validated(trials: Trials, candidate: Candidate, folds: list[Fold]) -> Scored:
    if not folds or not len(folds[0].training):
        raise InvalidInputError("no_usable_cell", "There are too few groups for `folds`.")
    outputs = trials.threads.map(lambda fold: trials.held_out(candidate, fold), folds)
    return Scored(np.concatenate([fold.held_out for fold in folds]), np.concatenate(outputs))


def default_grid(params: ForestParams, n_rows: int, n_features: int) -> Grid:
    """Around the parent's own values. These come first."""
    counts = [min(n_features, max(1, int(params.max_features * factor))) for factor in (1, 0.5, 2, 4)]
    leaf_sizes = [params.min_samples_leaf, *(size for size in _LEAF_SIZES if 5 * size <= n_rows)]
    return {"max_features": list(dict.fromkeys(counts)), "min_samples_leaf": list(dict.fromkeys(leaf_sizes))}


def count_cells(grid: Grid) -> int:
    """Refuses a grid that isn't one. A value that is wrong only fails its own cells."""
    if not grid:
        raise InvalidInputError("invalid_option", "`grid` is empty. Name an option, or leave `grid` out.")
    check_names(grid, ForestOptions.model_fields)
    for name, values in grid.items():
        if not values:
            raise InvalidInputError("invalid_option", f"`grid` has no values for `{name}`.")
    return math.prod(len(values) for values in grid.values())


def list_cells(grid: Grid, limits: Limits) -> list[Cell]:
    """The last option varies fastest."""
    mean_length = sum(len(str(values)) / len(values) for values in grid.values())
    if count_cells(grid) * mean_length > limits.max_reply_cells:
        raise InvalidInputError(
            "search_too_large",
            f"The steps of this `grid` would not fit in a reply ({setting_name('max_reply_cells')}). Try fewer values.",
        )
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
