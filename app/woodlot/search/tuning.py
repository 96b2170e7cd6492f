"""Grid search. Every cell is scored on the same rows, with the same folds and the same row weights."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.metrics import Metrics
from woodlot.errors import InvalidInputError
from woodlot.forest.params import ForestParams
from woodlot.hyperparameters import ForestOptions
from woodlot.limits import Limits, setting_name
from woodlot.options import check_names
from woodlot.search.folds import Fold
from woodlot.search.options import Cell, Grid
from woodlot.search.report import TuningStage
from woodlot.search.trials import Candidate, Trials, first_lowest

NO_OUT_OF_BAG = "No row is out of bag with these options. Give `folds` to score by cross-validation."
_LEAF_SIZES = (1, 3, 10)


class CellScore(NamedTuple):
    score: float  # as `Trials.measure` gives it; NaN if the cell failed
    failure: str | None = None


class Tuning(NamedTuple):
    scores: list[CellScore]
    best: int | None  # None if every cell failed; of cells that tie, the first


def tune(trials: Trials, start: Candidate, stage: TuningStage) -> Tuning:
    folds = trials.folds(stage.folds) if stage.folds else None
    with_auc = stage.scoring == "auc"

    def score(cell: Cell) -> CellScore:
        candidate = start.with_options(cell)
        try:
            if folds is None:
                metrics = _out_of_bag(trials, candidate, with_auc)
            else:
                metrics = _cross_validated(trials, candidate, folds, with_auc)
        except InvalidInputError as error:
            return CellScore(math.nan, error.detail)
        except MemoryError:
            return CellScore(math.nan, "There was not enough memory for this forest.")
        if metrics is None:
            return CellScore(math.nan, NO_OUT_OF_BAG if folds is None else "There are too few groups for `folds`.")
        if math.isnan(value := getattr(metrics, stage.scoring)):
            return CellScore(math.nan, f"`{stage.scoring}` is undefined on these rows. Choose another `scoring`.")
        return CellScore(value)

    scores = trials.threads.map(score, stage.cells)
    sign = -1 if with_auc else 1
    return Tuning(scores, first_lowest([sign * cell.score for cell in scores]))


def _out_of_bag(trials: Trials, candidate: Candidate, with_auc: bool) -> Metrics | None:
    outputs = trials.out_of_bag(candidate).outputs
    unscored = np.isnan(outputs[:, 0])
    if unscored.all():
        return None
    # Skipping these rows would let a cell win by never leaving the hard ones out of bag.
    return trials.measure(trials.rows, np.where(unscored[:, None], trials.blind_guess(), outputs), with_auc)


def _cross_validated(trials: Trials, candidate: Candidate, folds: list[Fold], with_auc: bool) -> Metrics | None:
    if len(folds) < 2:
        return None
    outputs = trials.threads.map(lambda fold: trials.held_out(candidate, fold), folds)
    return trials.measure_folds(folds, outputs, with_auc)


def default_grid(params: ForestParams, n_rows: int, n_features: int) -> Grid:
    """Around the parent's own values. These come first, so that a tie changes nothing."""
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
