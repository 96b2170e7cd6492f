"""The jobs that improve a model."""

import functools

from woodlot.forest.archive import ENGINE_VERSION
from woodlot.forest.ranking import rank
from woodlot.search.growth import grow
from woodlot.search.plans import Plan, Planner
from woodlot.search.report import oob_warnings
from woodlot.search.searching import Improved, run_search
from woodlot.server.jobs.cluster import open_compute
from woodlot.server.jobs.job import Job, JobKind, Outcome, check_training_bytes
from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.settings import Settings


def planner_for(parent: LoadedModel, settings: Settings) -> Planner:
    """It may read the parent's table, so keep it off the event loop."""
    check_memory = functools.partial(check_training_bytes, settings=settings)
    return Planner(parent.model, parent.record.options, parent.record.search, settings, settings.threads, check_memory)


def _search(job: Job) -> Outcome:
    plan = Plan.model_validate(job.options)
    table = job.full_dataset() if plan.needs_full_table else job.dataset
    with job.timed("rank"):
        ranked = rank(table.examples, job.workers)
    with job.timed("search"), open_compute(job.settings.dask_scheduler, job.workers) as compute:
        improved = run_search(plan, job.dataset.spec, table, ranked, compute, job.settings, job.report)
    return _outcome(improved, [*plan.warnings, *compute.warnings])


def _grow(job: Job) -> Outcome:
    assert job.parent is not None and job.parent_record is not None
    plan = Plan.model_validate(job.options)
    # Another engine's trees differ from those that training from the start would give today.
    keeps_trees = job.parent_record.engine_version == ENGINE_VERSION
    with job.timed("rank"):
        ranked = rank(job.dataset.examples, job.workers)
    with job.timed("grow"), open_compute(job.settings.dask_scheduler, job.workers) as compute:
        improved = grow(plan, job.parent, keeps_trees, ranked, compute, job.workers, job.report)
    improved.report.inherit_validation(job.parent_record.search)
    return _outcome(improved, compute.warnings)


def _outcome(improved: Improved, warnings: list[str]) -> Outcome:
    report = improved.report
    n_failed = sum(getattr(step, "error", None) is not None for step in report.steps)
    if n_failed:
        warnings = [*warnings, f"{n_failed} of the grid's {len(report.steps)} cells failed: `search.steps` says why."]
    return Outcome(improved.model, improved.options, report, [*oob_warnings(report), *warnings])


JOB_KINDS: dict[str, JobKind] = {"select-features": _search, "tune": _search, "grow": _grow}
