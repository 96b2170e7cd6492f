"""One try at a job: gather its inputs, run it, and record the outcome while the lease holds."""

import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from woodlot.errors import WoodlotError
from woodlot.forest.workers import Workers
from woodlot.model.files import read_table, write_model
from woodlot.model.model import Model
from woodlot.model.training import timed
from woodlot.server.jobs.job import Job, JobCancelled, JobKind
from woodlot.server.jobs.library import Library
from woodlot.server.settings import Settings
from woodlot.server.store.data_folder import FOREST_FILE, PARENT_FILE, TABLE_FILE, DataFolder
from woodlot.server.store.errors import DiskFullError, UnavailableError, disk_errors
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3

_SHARE_BEFORE_SAVING = 0.95
_RETRY_SECONDS = 0.5


@dataclass(eq=False)
class Attempt:
    record: ModelRecord
    memory_bytes: int
    number: int = 1
    request: Mapping[str, Any] = field(default_factory=dict)
    dataset: Dataset | None = None  # at hand only for a job that starts the moment it is submitted
    progress: float = 0.0
    # Such a job runs while it is being stored. This is set when that has succeeded, or has failed and cancelled it.
    stored: threading.Event = field(default_factory=threading.Event)
    cancelled: threading.Event = field(default_factory=threading.Event)

    def report(self, share_done: float) -> None:
        if self.cancelled.is_set():
            raise JobCancelled
        self.progress = max(self.progress, min(share_done, 1.0) * _SHARE_BEFORE_SAVING)


@dataclass(frozen=True)
class Workshop:
    """Carries out attempts."""

    settings: Settings
    kinds: Mapping[str, JobKind]
    workers: Workers
    folder: DataFolder
    queue: JobQueue
    library: Library

    def run(self, attempt: Attempt) -> str:
        """Returns how it ended: "ready", "failed" or "cancelled"."""
        try:
            try:
                self._make_model(attempt)
            except Exception as error:
                self._record_failure(attempt, error)
                return "failed"
        except JobCancelled:
            return "cancelled"
        return "ready"

    def _make_model(self, attempt: Attempt) -> None:
        if attempt.number > MAX_ATTEMPTS:
            raise WoodlotError(
                "too_many_attempts",
                f"The server died while running this job {MAX_ATTEMPTS} times, perhaps for lack of memory. "
                "Try fewer trees or rows, or lower WOODLOT_MAX_TRAINING_BYTES so that such jobs are refused.",
            )
        job = Job(
            attempt.record,
            self._start(attempt),
            attempt.request["options"],
            self.workers,
            self.settings,
            attempt.report,
        )
        model = self.kinds[attempt.record.kind](job)
        attempt.report(1.0)
        with self.folder.staging(model.id) as staged:
            record = self._save(attempt, model, staged / FOREST_FILE)
            self._finish(attempt, record, lambda: self.folder.place_file(staged / FOREST_FILE, record.id))
        self.library.keep(record, model)
        self.folder.file(record.id, PARENT_FILE).unlink(missing_ok=True)

    def _start(self, attempt: Attempt) -> Dataset | Model:
        table = self.folder.file(attempt.record.id, TABLE_FILE)
        if attempt.request["parent"] is None:
            with disk_errors():
                return attempt.dataset or read_table(table)
        parent = ModelRecord.model_validate(attempt.request["parent"])
        return self.library.read(parent, table.with_name(PARENT_FILE), table).using(self.workers)

    def _save(self, attempt: Attempt, model: Model, path: Path) -> ModelRecord:
        timings = dict(model.info.timings)
        self.folder.check_room()
        with disk_errors():
            with timed(timings, "save"):
                write_model(path, model)
            attempt.stored.wait()
            attempt.report(1.0)
            tree_bytes = path.stat().st_size
            size_bytes = tree_bytes + self.folder.file(model.id, TABLE_FILE).stat().st_size
        stored = {
            "status": "ready",
            "progress": 1.0,
            "size_bytes": size_bytes,
            "tree_bytes": tree_bytes,
            "timings": timings,
        }
        return ModelRecord(**dict(model.info) | stored)

    def _record_failure(self, attempt: Attempt, error: Exception) -> None:
        attempt.stored.wait()
        failure = _explain(error)
        fields = {"status": "failed", "progress": attempt.progress, "error": failure.detail, "error_code": failure.code}
        record = attempt.record.model_copy(update=fields)
        while True:
            try:
                self._finish(attempt, record, lambda: None)
                break
            except DiskFullError:
                self.folder.drop_ballast()
                attempt.cancelled.wait(_RETRY_SECONDS)
        logger.error("A job failed", exc_info=error, extra={"model_id": record.id, "code": failure.code})
        self.folder.remove(record.id)

    def _finish(self, attempt: Attempt, record: ModelRecord, place_files: Callable[[], None]) -> None:
        """Record the outcome, sitting out any outage of the database."""
        while not attempt.cancelled.is_set():
            try:
                if self.queue.finish(record, place_files):
                    return
                attempt.cancelled.set()
            except UnavailableError as error:
                if error.code != "database_unavailable":
                    raise
                attempt.cancelled.wait(_RETRY_SECONDS)
        raise JobCancelled


def _explain(error: Exception) -> WoodlotError:
    if isinstance(error, WoodlotError):
        return error
    if isinstance(error, MemoryError):
        return WoodlotError(
            "out_of_memory", "The server ran out of memory. Try fewer trees or rows, or give the server more memory."
        )
    return WoodlotError("training_failed", "Training met an internal error. The server's log has the details.")
