"""Grid search. Every cell is scored on the same rows, with the same folds and the same row weights."""

import math
from typing import NamedTuple

import numpy as np

from woodlot.diagnostics.metrics import Metrics
from woodlot.errors import InvalidInputError
from woodlot.search.candidates import Candidate
from woodlot.search.folds import Fold
from woodlot.search.options import Cell
from woodlot.search.report import TuningStage
from woodlot.search.trials import Trials, first_lowest

NO_OUT_OF_BAG = "No row is out of bag with these options. Give `folds` to score by cross-validation."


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
