"""Check a request against its parent and the limits, and settle all that the job will do, before it is accepted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from woodlot.diagnostics.out_of_bag import require_out_of_bag
from woodlot.diagnostics.sums import relative_weights
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.errors import ConflictError, InvalidInputError, WoodlotError
from woodlot.forest.params import ForestParams
from woodlot.forest.sampling import count_units
from woodlot.forest.training import estimate_bytes
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits, setting_name
from woodlot.options import check_options
from woodlot.search.compute import n_tasks_at_once
from woodlot.search.options import Cell, GrowthOptions, Scoring, SelectionOptions, TuningOptions, ValidatedOptions
from woodlot.search.report import (
    GrowthStage,
    Kind,
    Lineage,
    SearchReport,
    SelectionStage,
    Stage,
    TuningStage,
    TuningStep,
)
from woodlot.search.selection import schedule
from woodlot.search.tuning import NO_OUT_OF_BAG, count_cells, default_grid, list_cells

_FEWEST_UNITS_TO_VALIDATE = 3  # with fewer, a fold would train on one row or group, and have none out of bag


class Plan(BaseModel):
    """It is stored with the job, so a restart repeats the same search."""

    options: dict[str, Any]  # the request's
    parent_options: dict[str, Any]  # as the user gave them, with the seed
    lineage: Lineage  # its last stage is this job
    cells: list[TuningStep] = []  # the whole grid; cells that are known to fail have their `error`, and aren't tried
    earlier: list[SearchReport] = []
    by_later_rows: bool = False
    is_calibrated: bool = False  # whether trials are, out of bag
    validation_folds: int = 0
    n_forests: int = 1
    trial_bytes: int = 0  # to grow and score the largest forest
    memory_bytes: int = 0
    warnings: list[str] = []

    @property
    def kind(self) -> Kind:
        return self.lineage.stages[-1].kind

    @property
    def needs_full_table(self) -> bool:
        return self.validation_folds > 0 and any(isinstance(past, SelectionStage) for past in self.lineage.stages[:-1])

    def report(self, **findings: Any) -> SearchReport:
        settled = {name: getattr(self, name) for name in ("kind", "options", "lineage", "earlier", "by_later_rows")}
        return SearchReport(**settled, **findings)


@dataclass(frozen=True)
class Planner:
    parent: TrainedForest
    given_options: dict[str, Any]
    history: SearchReport | None
    limits: Limits
    n_threads: int
    check_memory: Callable[[int], None]  # raises InvalidInputError
    by_later_rows: bool = field(default=False, kw_only=True)  # whether the parent's expected error is
    is_calibrated: bool = field(default=False, kw_only=True)

    def selection(self, options: SelectionOptions) -> Plan:
        n_features = self.parent.examples.n_features
        alternative = "Pick `features` by importance with method=impurity"
        require_out_of_bag(self.parent.examples, self.parent.forest, alternative)
        if options.min_features > n_features and "min_features" in options.model_fields_set:
            raise InvalidInputError(
                "invalid_option", f"`min_features` is {options.min_features}, but the model has {n_features} features."
            )
        checked = SelectionOptions(**options.model_dump(include=set(SelectionOptions.model_fields)))
        plan = self._search(options, SelectionStage(options=checked, n_features=n_features), [self.parent.params])
        if sum(schedule(n_features, options)) > self.limits.max_reply_cells:
            raise InvalidInputError(
                "search_too_large",
                f"The steps would list more features than fit in a reply ({setting_name('max_reply_cells')}). "
                "Raise `drop_fraction`.",
            )
        return plan

    def tuning(self, options: TuningOptions) -> Plan:
        examples = self.parent.examples
        grid = options.grid
        if grid is None:
            grid = default_grid(self.parent.params, examples.n_rows, examples.n_features)
        self._check_folds("folds", options.folds or 0)
        self._check_forests(count_cells(grid) * (options.folds or 1))
        scoring = self._scoring(options.scoring)
        cells, usable, failures = [], [], []
        for cell in list_cells(grid, self.limits):
            try:
                usable.append(self._cell_params(cell, needs_out_of_bag=options.folds is None))
                cells.append(TuningStep(params=cell, score=None))
            except WoodlotError as error:
                failures.append(error)
                cells.append(TuningStep(params=cell, score=None, error=error.detail))
        if not usable:
            raise failures[0] if isinstance(failures[0], ConflictError) else no_usable_cell(cells[0])
        tried = [cell.params for cell in cells if cell.error is None]
        guards = options.scoring is None and examples.n_classes > 0
        stage = TuningStage(cells=tried, scoring=scoring, folds=options.folds, guards_log_loss=guards)
        plan = self._search(options, stage, usable)
        plan.options |= {"grid": grid, "scoring": scoring}
        plan.cells = cells
        return plan

    def growth(self, options: GrowthOptions) -> Plan:
        n_trees = self.parent.params.n_estimators
        if options.n_estimators <= n_trees:
            raise InvalidInputError(
                "invalid_option",
                f"`n_estimators` is the new total, so it must be more than the {n_trees} trees that the model has.",
            )
        params = self._resolve({"n_estimators": options.n_estimators})
        plan = self._plan(options, GrowthStage(n_estimators=options.n_estimators))
        plan.memory_bytes = estimate_bytes(self.parent.examples, params, self.n_threads)
        return plan

    def _plan(self, options: BaseModel, stage: Stage) -> Plan:
        seeded = self.given_options | {"random_state": self.parent.params.random_state}
        past = self.history.lineage if self.history else Lineage(options=seeded, stages=[])
        last = self.history
        return Plan(
            earlier=[*last.earlier, last.model_copy(update={"earlier": []})] if last else [],
            options=options.model_dump(exclude={"wait", "name"}),
            parent_options=seeded,
            lineage=Lineage(options=past.options, stages=[*past.stages, stage]),
        )

    def _search(self, options: ValidatedOptions, stage: Stage, forests: list[ForestParams]) -> Plan:
        plan = self._plan(options, stage)
        plan.by_later_rows, plan.is_calibrated = self.by_later_rows, self.is_calibrated and not self.by_later_rows
        self._settle_validation(plan, options)
        in_a_fold = sum(map(self._count_forests, plan.lineage.stages)) + 1 + isinstance(stage, TuningStage)
        plan.n_forests = self._count_forests(stage) + 1 + plan.validation_folds * in_a_fold
        self._check_forests(plan.n_forests)
        self._settle_memory(plan, forests)
        return plan

    def _settle_memory(self, plan: Plan, forests: list[ForestParams]) -> None:
        examples = self.parent.examples
        if plan.needs_full_table:
            widest = max(stage.n_features for stage in plan.lineage.stages if isinstance(stage, SelectionStage))
            examples = replace(examples, x=np.broadcast_to(0.0, (examples.n_rows, widest)))
        # A trial copies its features and then its rows, and its outputs are pooled and scaled.
        copies = 2 * examples.x.nbytes + 3 * examples.y.nbytes * max(examples.n_classes, 1)
        plan.trial_bytes = copies + max(estimate_bytes(examples, params, self.n_threads) for params in forests)
        plan.memory_bytes = plan.trial_bytes * n_tasks_at_once(plan.trial_bytes, self.n_threads)

    def _settle_validation(self, plan: Plan, options: ValidatedOptions) -> None:
        """The default number of folds gives way to a small table. A number that was asked for does not."""
        if "validation_folds" in options.model_fields_set:
            self._check_folds("validation_folds", options.validation_folds)
        n_units = self._count_units()
        if n_units >= _FEWEST_UNITS_TO_VALIDATE:
            plan.validation_folds = min(options.validation_folds, 1 if self.by_later_rows else n_units)
        elif options.validation_folds:
            plan.warnings.append(f"The search was not validated: the table has only {n_units} {self._units}.")

    def _check_folds(self, name: str, n_folds: int) -> None:
        n_units = self._count_units()
        if n_folds > n_units:
            raise InvalidInputError(
                "invalid_option", f"`{name}` is {n_folds}, but the table has only {n_units} {self._units} to share out."
            )

    def _check_forests(self, n_forests: int) -> None:
        if n_forests > self.limits.max_search_forests:
            raise InvalidInputError(
                "search_too_large",
                f"This search would grow at least {n_forests:,} forests, and the limit is "
                f"{self.limits.max_search_forests:,} ({setting_name('max_search_forests')}). "
                "Use a smaller `grid`, a larger `drop_fraction`, or fewer `folds` or `validation_folds`.",
            )

    def _scoring(self, asked: Scoring | None) -> Scoring:
        n_classes = self.parent.examples.n_classes
        if asked not in (None, "error") and not n_classes:
            raise InvalidInputError("invalid_option", f"`scoring` can't be `{asked}` for regression. Use `error`.")
        return asked or ("auc" if n_classes == 2 else "error")

    def _cell_params(self, cell: Cell, needs_out_of_bag: bool) -> ForestParams:
        params = self._resolve(cell)
        if needs_out_of_bag and not self.by_later_rows and not _leaves_rows_out(params):
            raise ConflictError("no_out_of_bag", NO_OUT_OF_BAG)
        self.check_memory(estimate_bytes(self.parent.examples, params, self.n_threads))
        return params

    def _resolve(self, changes: Cell) -> ForestParams:
        return resolve(check_options(ForestOptions, self.given_options | changes), self.parent.dataset, self.limits)

    def _count_forests(self, stage: Stage) -> int:
        if isinstance(stage, TuningStage):
            return len(stage.cells) * (1 if self.by_later_rows else stage.folds or 1)
        return len(schedule(stage.n_features, stage.options)) if isinstance(stage, SelectionStage) else 0

    def _count_units(self) -> int:
        examples = self.parent.examples
        return count_units(examples, relative_weights(examples.weights, examples.n_rows))

    @property
    def _units(self) -> str:
        return "rows" if self.parent.examples.groups is None else "groups"


def no_usable_cell(first: TuningStep) -> InvalidInputError:
    return InvalidInputError("no_usable_cell", f"Every cell of `grid` failed. The first: {first.error}")


def _leaves_rows_out(params: ForestParams) -> bool:
    return params.bootstrap or params.max_samples < 1 or params.sampling == "balanced"
