"""Nested validation. A winner's own score flatters it, so the search is repeated without the rows that judge it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from woodlot.diagnostics.expected_error import VALIDATION, expected_error
from woodlot.diagnostics.metrics import summarize
from woodlot.diagnostics.uncertainty import SIGNIFICANCE
from woodlot.forest.arrays import Floats2, Ints
from woodlot.search.folds import Fold
from woodlot.search.later_rows import later_rows_reason
from woodlot.search.report import SelectionStage, Stage, TuningStage, Validation
from woodlot.search.selection import eliminate
from woodlot.search.trials import Candidate, Scored, Trials
from woodlot.search.tuning import tune


class FoldResult(NamedTuple):
    features: Ints
    outputs: Floats2  # for the held-out rows, from the forest that the stages choose when they see only the others
    parent_outputs: Floats2 | None  # without the last stage, if that is a tuning


def validate_fold(trials: Trials, origin: Candidate, stages: Sequence[Stage], fold: Fold) -> FoldResult:
    parent = candidate = origin
    for stage in stages:
        parent, candidate = candidate, _repeat(trials.within(fold), candidate, stage)
    outputs = trials.held_out(candidate, fold)
    if not isinstance(stages[-1], TuningStage):
        return FoldResult(candidate.features, outputs, None)
    if candidate is parent:
        trials.on_progress(1)
    return FoldResult(candidate.features, outputs, outputs if candidate is parent else trials.held_out(parent, fold))


def summarize_folds(trials: Trials, stage: Stage, folds: list[Fold], results: list[FoldResult]) -> dict[str, Any]:
    """Fields of the search's report. Folds are pooled, because a small one may lack a class and so have no AUC."""
    if not folds:
        return {}
    pooled = Scored(
        np.concatenate([fold.held_out for fold in folds]), np.concatenate([each.outputs for each in results])
    )
    outcomes = trials.judge(pooled)
    if (metrics := summarize(outcomes)) is None:
        return {}
    if trials.by_later_rows:
        reason, guess = f"{VALIDATION} {later_rows_reason(trials.dataset, folds[0])}", trials.within(folds[0]).guess()
        expected = expected_error(outcomes, metrics, "later_rows", reason, guess)
    else:
        expected = expected_error(outcomes, metrics, "validation", VALIDATION)
    errors = [
        trials.estimate("error", Scored(fold.held_out, each.outputs)) for fold, each in zip(folds, results, strict=True)
    ]
    dumped = expected.model_dump()
    fields = {
        "validated_error": dumped["value"],
        "validation": Validation(
            folds=len(folds),
            fold_errors=[trials.in_target_units(error.mean) for error in errors],
            std_error=dumped["std_error"],
            n_rows=expected.n_rows,
            expected_error=expected,
        ),
    }
    if isinstance(stage, TuningStage):
        parents = np.concatenate([each.parent_outputs for each in results if each.parent_outputs is not None])
        parent = pooled._replace(outputs=parents)
        return fields | {
            "validated_score": trials.in_target_units(trials.estimate(stage.scoring, pooled).mean),
            "parent_score": trials.in_target_units(trials.estimate(stage.scoring, parent).mean),
            "worse_than_parent": trials.gain(stage.scoring, parent, pooled).p_value() < SIGNIFICANCE,
        }
    counts = np.bincount(np.concatenate([each.features for each in results]))
    kept, names = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)], trials.dataset.spec.features
    return fields | {"feature_frequencies": {names[at].name: float(counts[at] / len(folds)) for at in kept}}


def _repeat(trials: Trials, start: Candidate, stage: Stage) -> Candidate:
    if isinstance(stage, SelectionStage):
        elimination = eliminate(trials, start, stage.options)
        return elimination.candidates[elimination.best]
    if isinstance(stage, TuningStage):
        _, best, kept_parent = tune(trials, start, stage)
        return start if best is None or kept_parent else start.with_options(stage.cells[best])
    return start.with_options({"n_estimators": stage.n_estimators})
