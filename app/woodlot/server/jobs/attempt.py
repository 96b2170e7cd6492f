"""One try at a job: gather its inputs, run it, and record the outcome while the lease holds."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from woodlot.diagnostics.headline import headline
from woodlot.errors import WoodlotError
from woodlot.forest.archive import ENGINE_VERSION
from woodlot.forest.params import ForestParams
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import describe
from woodlot.model.model import Model
from woodlot.server.jobs.job import Job, JobCancelled, JobKind, Outcome
from woodlot.server.jobs.library import Library
from woodlot.server.settings import Settings
from woodlot.server.store.data_folder import FOREST_FILE, PARENT_FILE, TABLE_FILE, DataFolder
from woodlot.server.store.errors import DiskFullError, UnavailableError, disk_errors
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.model_files import params_from_json, read_forest, read_table, read_table_of, write_forest
from woodlot.server.store.records import FeatureRecord, ModelRecord
from woodlot.tables.dataset import Dataset

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3

_SHARE_BEFORE_SAVING = 0.95
_RETRY_SECONDS = 0.5


def table_fields(dataset: Dataset, params: ForestParams) -> dict[str, Any]:
    """The part of a model's record that follows from its table and parameters."""
    spec = dataset.spec
    copied = ("task", "target", "classes", "ignored", "id_column", "weight_column", "group_column")
    return {name: getattr(spec, name) for name in copied} | {
        "n_rows": dataset.examples.n_rows,
        "features": tuple(FeatureRecord(name=f.name, type=f.type, n_missing=f.n_missing) for f in spec.features),
        "params": describe(params, dataset),
    }


def job_request(params: ForestParams, options: Mapping[str, Any], parent: ModelRecord | None) -> dict[str, Any]:
    """What is stored with a job. It has a copy of the parent's record, since the parent may be deleted meanwhile."""
    return {"params": asdict(params), "options": dict(options), "parent": parent and parent.model_dump(mode="json")}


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
        job = self._gather(attempt)
        start = time.perf_counter()
        outcome = self.kinds[attempt.record.kind](job)
        if not job.timings:
            job.timings[attempt.record.kind] = time.perf_counter() - start
        attempt.report(1.0)
        with self.folder.staging(attempt.record.id) as staged:
            record = self._save(attempt, job, outcome, staged / FOREST_FILE)
            self._finish(attempt, record, lambda: self.folder.place_file(staged / FOREST_FILE, record.id))
        self.library.keep(record, outcome.model)
        if job.parent is not None:
            self.folder.file(record.id, PARENT_FILE).unlink(missing_ok=True)

    def _gather(self, attempt: Attempt) -> Job:
        request, table = attempt.request, self.folder.file(attempt.record.id, TABLE_FILE)
        parent = parent_record = None
        if request["parent"] is None:
            dataset = attempt.dataset or read_table(table)
        else:
            stored = read_forest(table.with_name(PARENT_FILE), self.workers)
            dataset = read_table_of(table, stored)
            parent = Model(dataset, stored.params, stored.forest)
            parent_record = ModelRecord.model_validate(request["parent"])
        return Job(
            dataset=dataset,
            full_dataset=lambda: read_table(table),
            params=params_from_json(request["params"]),
            options=request["options"],
            parent=parent,
            parent_record=parent_record,
            workers=self.workers,
            settings=self.settings,
            report=attempt.report,
        )

    def _save(self, attempt: Attempt, job: Job, outcome: Outcome, path: Path) -> ModelRecord:
        """Write the forest and complete the record. The OOB pass runs meanwhile, as writing mostly waits."""
        model = outcome.model

        def measure() -> Any:
            with job.timed("oob"):
                return headline(model.dataset.examples, model.forest, self.workers)

        def write() -> None:
            with job.timed("save"):
                self.folder.check_room()
                write_forest(path, model)

        # This thread takes the first step. Were it the write, no thread would be free to help the other afterwards.
        steps: list[Callable[[], Any]] = [measure, write]
        (metrics, oob_warnings), _ = self.workers.map(lambda step: step(), steps)
        attempt.stored.wait()
        attempt.report(1.0)
        with disk_errors():
            tree_bytes = path.stat().st_size
            table_bytes = self.folder.file(attempt.record.id, TABLE_FILE).stat().st_size
        fields = {
            "status": "ready",
            "progress": 1.0,
            "options": outcome.options,
            "oob": metrics and metrics.model_dump(),
            "warnings": tuple(dict.fromkeys((*attempt.record.warnings, *outcome.warnings, *oob_warnings))),
            "size_bytes": tree_bytes + table_bytes,
            "tree_bytes": tree_bytes,
            "engine_version": ENGINE_VERSION,
            "timings": {stage: round(seconds, 6) for stage, seconds in (attempt.record.timings | job.timings).items()},
            "search": outcome.search,
        }
        if job.parent is not None:
            fields |= table_fields(model.dataset, model.params)
        return attempt.record.model_copy(update=fields)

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
