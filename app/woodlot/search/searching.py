"""Carry out a plan: search, validate, and grow the winner."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.errors import ConflictError
from woodlot.forest.arrays import Ints
from woodlot.forest.ranking import Ranked
from woodlot.limits import Limits
from woodlot.search.compute import Compute, Progress
from woodlot.search.plans import Plan, no_usable_cell
from woodlot.search.report import SearchReport, SelectionStage, SelectionStep, TuningStage
from woodlot.search.selection import eliminate
from woodlot.search.trials import Candidate, Trials
from woodlot.search.tuning import tune
from woodlot.search.validation import summarize_folds, validate_fold
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import IgnoredColumn, TableSpec


class Improved(NamedTuple):
    trained: TrainedForest
    options: dict[str, Any]  # its training options, as a user would give them
    report: SearchReport


def run_search(
    plan: Plan,
    parent: TableSpec,
    table: Dataset,
    ranked: Ranked,
    compute: Compute,
    limits: Limits,
    on_progress: Callable[[float], None],
) -> Improved:
    """`table` is the parent's, or has the columns that it dropped too if `plan.needs_full_table`."""
    threads = compute.task_threads(plan.trial_bytes)
    seed = plan.parent_options["random_state"]
    trials = Trials(
        table,
        ranked,
        compute,
        threads,
        limits,
        seed,
        Progress(plan.n_forests, on_progress),
        plan.by_later_rows,
        plan.is_calibrated,
    )
    start = Candidate(_positions(parent, table.spec), plan.parent_options)
    selections = [stage for stage in plan.lineage.stages if isinstance(stage, SelectionStage)]
    if plan.needs_full_table and selections[0].n_features > table.examples.n_features:
        raise ConflictError(
            "table_not_kept",
            "Validation would repeat this model's feature selection, but its bundle did not bring the dropped columns. "
            "Set validation_folds=0, or search from the original model.",
        )
    origin = Candidate(np.arange(table.examples.n_features), plan.lineage.options)
    folds = trials.folds(plan.validation_folds) if plan.validation_folds else []

    def search_all_rows() -> Improved:
        stage = plan.lineage.stages[-1]
        if isinstance(stage, SelectionStage):
            winner, report = _select(trials, start, stage, plan)
        else:
            assert isinstance(stage, TuningStage)
            winner, report = _tune(trials, start, stage, plan)
        trained = TrainedForest(_narrowed(table, parent, winner.features), *trials.keep(winner))
        return Improved(trained, winner.forest_options(table.spec).model_dump(mode="json", exclude_unset=True), report)

    searches: list[Callable[[], Any]] = [search_all_rows]
    searches += [functools.partial(validate_fold, trials, origin, plan.lineage.stages, fold) for fold in folds]
    results = threads.map(operator.call, searches)
    improved: Improved = results[0]
    validation = summarize_folds(trials, plan.lineage.stages[-1], folds, results[1:])
    return improved._replace(report=improved.report.model_copy(update=validation))


def _select(trials: Trials, start: Candidate, stage: SelectionStage, plan: Plan) -> tuple[Candidate, SearchReport]:
    candidates, errors, std_errors, best = eliminate(trials, start, stage.options)
    columns = trials.dataset.spec.features
    steps = [
        SelectionStep(
            n_features=len(candidate.features),
            features=[columns[feature].name for feature in candidate.features.tolist()],
            oob_error=trials.in_target_units(error),
            std_error=trials.in_target_units(std_error),
        )
        for candidate, error, std_error in zip(candidates, errors, std_errors, strict=True)
    ]
    return candidates[best], plan.report(steps=steps, best_step=best, oob_biased=True)


def _tune(trials: Trials, start: Candidate, stage: TuningStage, plan: Plan) -> tuple[Candidate, SearchReport]:
    scores, best, kept_parent = tune(trials, start, stage)
    steps = [step.model_copy() for step in plan.cells]
    tried = [position for position, step in enumerate(steps) if step.error is None]
    for position, (score, failure, _) in zip(tried, scores, strict=True):
        steps[position].score, steps[position].error = trials.in_target_units(score), failure
    if best is None:
        raise no_usable_cell(steps[0])
    cell = stage.cells[best]
    report = plan.report(
        steps=steps,
        best_step=tried[best],
        best_params=cell,
        scoring=stage.scoring,
        kept_parent=kept_parent,
        oob_biased=True,
    )
    return start.with_options(cell), report


def _positions(parent: TableSpec, table: TableSpec) -> Ints:
    names = {feature.name for feature in parent.features}
    return np.flatnonzero([feature.name in names for feature in table.features])


def _narrowed(table: Dataset, parent: TableSpec, kept: Ints) -> Dataset:
    """The table of a model that needs only the kept columns."""
    features = tuple(table.spec.features[feature] for feature in kept)
    names = {feature.name for feature in features}
    dropped = [
        IgnoredColumn(name=feature.name, reason="dropped by feature selection")
        for feature in parent.features
        if feature.name not in names
    ]
    spec = parent.model_copy(update={"features": features, "ignored": (*parent.ignored, *dropped)})
    examples = table.examples if len(kept) == table.examples.n_features else table.examples.take_features(kept)
    return replace(table, spec=spec, examples=examples)
