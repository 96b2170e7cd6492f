"""A new model from its parent's table: a search's winner, or more trees. It keeps the parent's preset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

from woodlot.ensemble.ensemble import Member
from woodlot.errors import ConflictError
from woodlot.forest.archive import ENGINE_VERSION
from woodlot.forest.ranking import rank
from woodlot.model.info import ModelInfo
from woodlot.model.options import CHOSEN, beside_forest, narrowed_to, of_forest
from woodlot.model.presets.fitting import Fitter
from woodlot.model.training import Fit, Run, fit, timed
from woodlot.search.compute import Progress
from woodlot.search.options import GrowthOptions
from woodlot.search.plans import Plan, Planner
from woodlot.search.report import GrowthStep
from woodlot.search.searching import run_search

if TYPE_CHECKING:
    from woodlot.model.model import Model


@dataclass(frozen=True)
class _OnlyGrowth(Planner):
    """For a model that is not one forest of its table, which is all that a search can judge."""

    info: ModelInfo

    def selection(self, options: object) -> NoReturn:
        way_out = "Search from a model with preset=tuned, then retrain its winner with preset=best."
        if self.info.task == "unsupervised":
            raise ConflictError("no_target", "A search needs a target to score by. Train with one.")
        raise ConflictError(
            "preset_not_searchable", f"A search tries single forests, and this model is a blend. {way_out}"
        )

    tuning = selection

    def growth(self, options: GrowthOptions) -> Plan:
        plan = super().growth(options)
        fitter = Fitter(self.info.options | {"n_estimators": options.n_estimators}, self.parent.dataset, self.limits)
        return plan.model_copy(update={"memory_bytes": fitter.estimate_bytes(self.n_threads)})


def make_planner(parent: Model, check_memory: Callable[[int], None]) -> Planner:
    info, options = parent.info, of_forest(parent.info.options)
    if info.preset == "tuned":
        options |= {name: info.params.get(name) for name in (*CHOSEN, "aggregation")}
    arguments = parent.supervised.trained, options, info.search, parent.limits, parent.workers.n_threads, check_memory
    if not _is_one_forest(info):
        return _OnlyGrowth(*arguments, info)
    return Planner(
        *arguments,
        by_later_rows=info.expected_error is not None and info.expected_error.basis == "later_rows",
        is_calibrated=parent.ensemble.blend.calibration is not None,
    )


def improve(info: ModelInfo, parent: Model, plan: Plan, run: Run) -> Fit:
    if plan.kind == "grow":
        return _grow(info, parent, plan, run)
    timings: dict[str, float] = {}
    table = parent.read_full_table() if plan.needs_full_table else parent.dataset
    with timed(timings, "rank"):
        ranked = rank(table.examples, run.workers)
    with timed(timings, "search"):
        trained, options, report = run_search(
            plan, parent.spec, table, ranked, run.compute, run.limits, run.on_progress
        )
    options = beside_forest(parent.info.options) | options
    if trained.spec.features != parent.spec.features:
        options = narrowed_to(options, trained.spec)
    warnings = (*info.warnings, *report.warnings(), *plan.warnings)
    fields = {"options": options, "search": report, "warnings": warnings, "timings": timings, "trials": ()}
    return fit(info.model_copy(update=fields), trained.dataset, run, Member(trained.forest, trained.params))


def _grow(info: ModelInfo, parent: Model, plan: Plan, run: Run) -> Fit:
    """A blend's later forests depend on its first, so it is trained from the start."""
    n_trees, grown, timings = plan.options["n_estimators"], None, dict[str, float]()
    # Another engine's trees, and its choices, differ from those that training from the start would give today.
    if _is_one_forest(info) and parent.info.engine_version == ENGINE_VERSION:
        with timed(timings, "grow"):
            trees, params = range(parent.forest.n_trees, n_trees), replace(parent.trained.params, n_estimators=n_trees)
            ranked = rank(parent.dataset.examples, run.workers)
            progress, earlier = Progress(len(trees), run.on_progress), parent.trained.forest
            grown = Member(run.compute.grow_trees(ranked, params, trees, progress, earlier=earlier), params)
    steps = [GrowthStep(n_estimators=parent.forest.n_trees, oob_error=(parent.info.oob or {}).get("error"))]
    steps.append(GrowthStep(n_estimators=n_trees, oob_error=None))  # until the model is measured
    report = plan.report(steps=steps, best_step=1, oob_biased=False)
    report.inherit_validation(parent.info.search)
    fields: dict[str, Any] = {"search": report, "warnings": (*info.warnings, *report.warnings()), "timings": timings}
    fields["options"] = parent.info.options | {"n_estimators": n_trees}
    return fit(info.model_copy(update=fields), parent.dataset, run, grown)


def _is_one_forest(info: ModelInfo) -> bool:
    return info.preset != "best" and info.task != "unsupervised"
