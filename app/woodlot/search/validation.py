"""Nested validation. A winner's own score flatters it, so the search is repeated without the rows that judge it."""

from collections.abc import Sequence

from woodlot.forest.arrays import Floats2
from woodlot.search.folds import Fold
from woodlot.search.report import SelectionStage, Stage, TuningStage, Validation
from woodlot.search.selection import eliminate
from woodlot.search.trials import Candidate, Trials
from woodlot.search.tuning import tune


def validate_fold(trials: Trials, origin: Candidate, stages: Sequence[Stage], fold: Fold) -> Floats2:
    """The outputs for the held-out rows, from the forest that the stages choose when they see only the others."""
    candidate = origin
    for stage in stages:
        candidate = _repeat(trials.within(fold), candidate, stage)
    return trials.held_out(candidate, fold)


def summarize_folds(
    trials: Trials, folds: list[Fold], outputs: list[Floats2]
) -> tuple[float | None, Validation | None]:
    """The error over all held-out rows, and its details."""
    pooled = trials.measure_folds(folds, outputs) if folds else None
    if pooled is None:
        return None, None
    by_fold = [trials.measure(fold.held_out, own) for fold, own in zip(folds, outputs, strict=True)]
    return trials.in_target_units(pooled.error), Validation(
        folds=len(folds),
        fold_errors=[trials.in_target_units(metrics.error) if metrics else None for metrics in by_fold],
        std_error=trials.in_target_units(pooled.std_error),
        n_rows=pooled.n_covered,
    )


def _repeat(trials: Trials, start: Candidate, stage: Stage) -> Candidate:
    if isinstance(stage, SelectionStage):
        elimination = eliminate(trials, start, stage.options)
        return elimination.candidates[elimination.best]
    if isinstance(stage, TuningStage):
        best = tune(trials, start, stage).best
        return start if best is None else start.with_options(stage.cells[best])
    return start.with_options({"n_estimators": stage.n_estimators})
