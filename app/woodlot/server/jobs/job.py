"""What a job is given, and what it does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from woodlot.errors import InvalidInputError
from woodlot.forest.workers import Workers
from woodlot.limits import MIB
from woodlot.model.model import Model
from woodlot.model.training import Run
from woodlot.search.plans import Plan
from woodlot.server.jobs.cluster import open_compute
from woodlot.server.settings import Settings
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset


class JobCancelled(BaseException):
    """The model was deleted, the lease was lost or the server is stopping. `except Exception` lets it through."""


@dataclass(frozen=True)
class Job:
    """A crash can make a job run again, so all that it depends on, seeds included, is in here."""

    record: ModelRecord
    start: Dataset | Model  # a table to train on, or a parent to improve
    plan: dict[str, Any]  # for a parent
    workers: Workers
    settings: Settings
    report: Callable[[float], None]  # takes the share done, from any thread, and raises JobCancelled


JobKind = Callable[[Job], Model]


def run_job(job: Job) -> Model:
    with open_compute(job.settings.dask_scheduler, job.workers) as compute:
        run = Run(job.workers, job.settings, compute, job.report)
        if isinstance(job.start, Dataset):
            return Model.fit(job.record, job.start, run)
        return job.start.improve(job.record, Plan.model_validate(job.plan), run)


def check_training_bytes(n_bytes: int, settings: Settings) -> None:
    if n_bytes > settings.max_training_bytes:
        raise InvalidInputError(
            "training_too_large",
            f"This training needs an estimated {n_bytes / MIB:,.1f} MiB of memory, and the limit is "
            f"{settings.max_training_bytes / MIB:,.1f} MiB (WOODLOT_MAX_TRAINING_BYTES). "
            "Lower n_estimators, max_samples or max_depth, raise min_samples_leaf, or send fewer rows.",
        )
