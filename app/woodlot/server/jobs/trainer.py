"""One attempt at a job: make the model, store it, and record the outcome while the lease holds."""

import logging
from dataclasses import dataclass
from pathlib import Path

from woodlot.errors import WoodlotError
from woodlot.forest.workers import Workers
from woodlot.model.files import read_table, write_model
from woodlot.model.model import Model
from woodlot.model.training import Run, timed
from woodlot.search.plans import Plan
from woodlot.server.jobs.cluster import open_compute
from woodlot.server.jobs.job import MAX_ATTEMPTS, Job, JobCancelled
from woodlot.server.jobs.loader import ModelLoader
from woodlot.server.settings import Settings
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.errors import DiskFullError, JobFailedError, UnavailableError
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.model_store import FOREST_FILE, PARENT_FILE, TABLE_FILE, ModelStore
from woodlot.server.store.records import ModelRecord

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Trainer:
    settings: Settings
    workers: Workers
    folder: DataFolder
    store: ModelStore
    queue: JobQueue
    loader: ModelLoader

    def run(self, job: Job) -> str:
        """Returns how it ended: "ready", "failed" or "cancelled"."""
        try:
            try:
                _check_attempts(job)
                self._publish(job, self.fit(job))
            except Exception as error:
                self._record_failure(job, error)
                return "failed"
        except JobCancelled:
            return "cancelled"
        return "ready"

    def fit(self, job: Job) -> Model:
        record, workers = job.record, self.workers.checking(job.report)
        with open_compute(self.settings.dask_scheduler, workers) as compute:
            run = Run(workers, self.settings, compute, job.report)
            if job.request["parent"] is None:
                return Model.fit(record, job.dataset or self.store.read(record.id, TABLE_FILE, read_table), run)
            job.wait_until_stored()
            parent = self.loader.read(ModelRecord.model_validate(job.request["parent"]), record.id, PARENT_FILE)
            return parent.using(workers).improve(record, Plan.model_validate(job.request["options"]), run)

    def _publish(self, job: Job, model: Model) -> None:
        job.report(1.0)
        timings = dict(model.info.timings)

        def write(path: Path) -> None:
            with timed(timings, "save"):
                write_model(path, model)
            job.wait_until_stored()

        self.store.write(model.id, FOREST_FILE, write)
        tree_bytes, table_bytes = (self.store.size(model.id, name) for name in (FOREST_FILE, TABLE_FILE))
        sizes = {"size_bytes": tree_bytes + table_bytes, "tree_bytes": tree_bytes}
        record = ModelRecord(**dict(model.info) | sizes | {"status": "ready", "progress": 1.0, "timings": timings})
        self._finish(job, record)
        self.loader.keep(record, model)
        if job.request["parent"] is not None:
            self.store.delete(record.id, (PARENT_FILE,))

    def _record_failure(self, job: Job, error: Exception) -> None:
        job.wait_until_stored()
        failure = _explain(error)
        fields = {"status": "failed", "progress": job.progress, "error": failure.detail, "error_code": failure.code}
        self._finish(job, job.record.model_copy(update=fields))
        logger.error("A job failed", exc_info=error, extra={"model_id": job.record.id, "code": failure.code})
        self.store.delete(job.record.id)

    def _finish(self, job: Job, record: ModelRecord) -> None:
        """Record the outcome, sitting out any outage of the database."""
        while not job.cancelled.is_set():
            try:
                if self.queue.finish(record):
                    return
                break
            except DiskFullError:
                self.folder.drop_ballast()
            except UnavailableError:
                pass
            job.cancelled.wait(_RETRY_SECONDS)
        if self.loader.is_deleted(record.id):  # perhaps before the forest was stored
            self.store.delete(record.id)
        raise JobCancelled


def _check_attempts(job: Job) -> None:
    if job.attempt > MAX_ATTEMPTS:
        raise JobFailedError(
            "too_many_attempts",
            f"The server died while running this job {MAX_ATTEMPTS} times, perhaps for lack of memory. "
            "Try fewer trees or rows, or lower WOODLOT_MAX_TRAINING_BYTES so that such jobs are refused.",
        )


def _explain(error: Exception) -> WoodlotError:
    if isinstance(error, WoodlotError):
        return error
    if isinstance(error, MemoryError):
        detail = "The server ran out of memory. Try fewer trees or rows, or give the server more memory."
        return UnavailableError("out_of_memory", detail)
    return JobFailedError("training_failed", "Training met an internal error. The server's log has the details.")
