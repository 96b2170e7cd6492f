"""One attempt at a job: make the model, store it, and record the outcome while the lease holds."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from woodlot.errors import DiskFullError, JobFailedError, UnavailableError, WoodlotError
from woodlot.forest.workers import Workers
from woodlot.model.files import write_model
from woodlot.model.model import Model
from woodlot.model.training import Run, timed
from woodlot.search.plans import Plan
from woodlot.server.jobs.cluster import open_compute
from woodlot.server.jobs.job import MAX_ATTEMPTS, Job, JobCancelled
from woodlot.server.jobs.loader import ModelLoader
from woodlot.server.settings import Settings
from woodlot.server.store.model_store import FOREST_FILE, PARENT_FILE
from woodlot.server.store.records import ModelRecord
from woodlot.server.store.schema import DELETED
from woodlot.server.store.storage import Storage

logger = logging.getLogger(__name__)


_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0


@dataclass(frozen=True)
class Trainer:
    settings: Settings
    workers: Workers
    storage: Storage
    loader: ModelLoader

    def run(self, job: Job) -> str:
        """Returns how it ended: "ready", "failed" or "cancelled"."""
        try:
            try:
                self._make_model(job)
            except Exception as error:
                self._record_failure(job, error)
                return "failed"
        except JobCancelled:
            return "cancelled"
        return "ready"

    def fit(self, job: Job) -> Model:
        record, workers, files = job.record, self.workers.checking(job.report), self.storage.files
        with open_compute(self.settings.dask_scheduler, workers) as compute:
            run = Run(workers, self.settings, compute, job.report)
            if job.request["parent"] is None:
                return Model.fit(record, job.dataset or files.read_table(record, record.id), run)
            job.wait_until_stored()
            parent = ModelRecord.model_validate(job.request["parent"])
            if not files.size(record.id, PARENT_FILE):  # a backup can catch the folder just as the job ends
                files.copy_parent(parent.id, record.id)
            plan = Plan.model_validate(job.request["options"])
            return self.loader.read_parent(parent, record.id).using(workers).improve(record, plan, run)

    def _make_model(self, job: Job) -> None:
        files, model_id = self.storage.files, job.record.id
        # The forest is there already if a crash came just before the commit, or the database is from a backup.
        has_forest = job.dataset is None and _persist(job, lambda: files.size(model_id, FOREST_FILE))
        if has_forest and (finished := _persist(job, lambda: files.finished_record(model_id))):
            self._finish(job, finished.model_copy(update={"table_checksum": job.record.table_checksum}))
        else:
            _check_attempts(job)
            model = _persist(job, lambda: self.fit(job))
            if has_forest:
                _persist(job, lambda: self._drop_unusable_forest(job))
            record = _persist(job, lambda: self._save(job, model))
            self._finish(job, record)
            self.loader.keep(record, model)
        if job.request["parent"] is not None:
            with suppress(WoodlotError):  # the sweep will
                files.delete(model_id, [PARENT_FILE])

    def _drop_unusable_forest(self, job: Job) -> None:
        if self.storage.queue.renew({job.record.id: job.progress}):  # the job's new owner may have stored a good one
            raise JobCancelled
        self.storage.files.delete(job.record.id, [FOREST_FILE])

    def _save(self, job: Job, model: Model) -> ModelRecord:
        job.report(1.0)
        timings = dict(model.info.timings)

        def write(path: Path) -> None:
            with timed(timings, "save"):
                write_model(path, model)
            job.wait_until_stored()

        self.storage.files.write(model.id, FOREST_FILE, write)
        own = {"timings": timings, "table_checksum": job.record.table_checksum}
        return self.storage.files.ready(ModelRecord(**dict(model.info) | own))

    def _record_failure(self, job: Job, error: Exception) -> None:
        job.wait_until_stored()
        failure = _explain(error)
        fields = {"status": "failed", "progress": job.progress, "error": failure.detail, "error_code": failure.code}
        self._finish(job, job.record.model_copy(update=fields))
        logger.error("A job failed", exc_info=error, extra={"model_id": job.record.id, "code": failure.code})
        self.storage.clear_failed(job.record.id)

    def _finish(self, job: Job, record: ModelRecord) -> None:
        storage = self.storage

        def commit() -> bool:
            try:
                return storage.queue.finish(record)
            except DiskFullError as error:
                storage.folder.drop_ballast()
                raise UnavailableError(error.code, error.detail) from error

        with suppress(JobCancelled):
            if _persist(job, commit):
                return
        state = storage.catalog.states([record.id]).get(record.id, DELETED)
        if state == DELETED:  # perhaps before the forest was stored
            storage.files.delete(record.id)
        raise JobCancelled


def _persist[Result](job: Job, step: Callable[[], Result]) -> Result:
    """Repeat a step for as long as the database or the store is out."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        job.report()
        try:
            return step()
        except UnavailableError as error:
            if pause == _FIRST_PAUSE_SECONDS:
                logger.warning("A job waits", exc_info=error, extra={"model_id": job.record.id, "code": error.code})
        job.cancelled.wait(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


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
