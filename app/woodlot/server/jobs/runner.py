"""Decide which jobs this replica runs, and keep their leases alive."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from woodlot.errors import WoodlotError
from woodlot.limits import MIB
from woodlot.server.jobs.job import MAX_ATTEMPTS, Job
from woodlot.server.jobs.memory import release_freed_memory
from woodlot.server.jobs.threads import Periodic, lower_priority
from woodlot.server.jobs.trainer import Trainer
from woodlot.server.store.job_queue import JobRow
from woodlot.server.store.records import ModelRecord

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_LARGE_JOB_BYTES = 256 * MIB  # what a smaller job frees is worth keeping for the next


class Runner:
    def __init__(self, trainer: Trainer) -> None:
        self.waiters: dict[Callable[[], object], str] = {}  # each is called when its model's job ends here
        self.running: dict[str, Job] = {}
        self.n_queued = 0  # over all replicas, as last seen
        self.n_finished = Counter[str]()
        self.busy_seconds = 0.0
        self.draining = False
        self._trainer, self._settings, self._queue = trainer, trainer.settings, trainer.queue
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(self._settings.max_running_jobs, "job", lower_priority)
        self.ticker = Periodic("jobs", min(_TICK_SECONDS, self._settings.lease_seconds / 4), self._tick)

    def stop(self) -> None:
        """Hand the running jobs back, so that a restart or another replica takes them up at no cost in attempts."""
        self.draining = True
        self.ticker.stop()
        if model_ids := list(self.running):
            for model_id in model_ids:
                self.cancel(model_id)
            with suppress(WoodlotError):  # then the leases run out instead
                self._queue.hand_back(model_ids)
        self._pool.shutdown()

    def submit(self, job: Job, store_files: Callable[[], None]) -> ModelRecord:
        """Store a job durably. If it can start now, it does, while it is being stored."""
        record, started = job.record, not self.n_queued and self._start(job)
        try:
            self._queue.begin_upload(record.id)
            store_files()
            self._queue.add(record, job.request, job.memory_bytes, started=started)
        except BaseException:
            job.cancelled.set()
            with suppress(WoodlotError):  # the sweep will
                if self._queue.abandon_upload(record.id):
                    self._trainer.store.delete(record.id)
            raise
        finally:
            job.stored.set()
        if started:
            return record.model_copy(update={"status": "training"})
        self.n_queued += 1
        self.ticker.nudge()
        return record

    def current(self, model_id: str) -> ModelRecord | None:
        """The record of a job that is running here, without asking the database."""
        job = self.running.get(model_id)
        if job is None or job.cancelled.is_set() or not job.stored.is_set():
            return None
        return job.record.model_copy(update={"status": "training", "progress": job.progress})

    def cancel(self, model_id: str) -> None:
        if (job := self.running.get(model_id)) is not None:
            job.cancelled.set()
        self.wake(model_id)

    def wake(self, model_id: str | None = None) -> None:
        """Those who wait for this model, or all."""
        for wake, awaited in self.waiters.copy().items():
            if model_id in (None, awaited):
                with suppress(RuntimeError):  # its event loop has closed
                    wake()

    def _has_room(self, memory_bytes: int, attempt: int) -> bool:
        others = list(self.running.values())
        memory_bytes += sum(other.memory_bytes for other in others)
        fits = len(others) < self._settings.max_running_jobs and memory_bytes <= self._settings.max_training_bytes
        # A last attempt runs alone, so that a job that kills the server takes no other down with it.
        shares = MAX_ATTEMPTS not in (attempt, *(other.attempt for other in others))
        return not self.draining and (not others or (fits and shares))

    def _start(self, job: Job) -> bool:
        with self._lock:
            if has_room := self._has_room(job.memory_bytes, job.attempt):
                self.running[job.record.id] = job
                self._pool.submit(self._run, job)
        return has_room

    def _run(self, job: Job) -> None:
        start, outcome = time.perf_counter(), "failed"
        named = {"model_id": job.record.id, "kind": job.record.kind, "attempt": job.attempt}
        try:
            outcome = self._trainer.run(job)
        except Exception:
            logger.exception("A job could not be cleared away", extra=named)
        seconds = time.perf_counter() - start
        with self._lock:
            self.n_finished[outcome] += 1
            self.busy_seconds += seconds
            del self.running[job.record.id]
        self.wake(job.record.id)
        if self.n_queued:
            self.ticker.nudge()
        logger.info("A job ended", extra=named | {"outcome": outcome, "seconds": round(seconds, 3)})
        if job.memory_bytes >= _LARGE_JOB_BYTES:
            release_freed_memory()

    def _tick(self) -> None:
        if progress := {job.record.id: job.progress for job in list(self.running.values()) if job.stored.is_set()}:
            for model_id in self._queue.renew(progress):
                self.cancel(model_id)
        waiting = [row for row in self._queue.rows() if row.model_id not in self.running and self._is_free(row)]
        self.n_queued = len(waiting)
        # Strictly oldest first: a large job would never start if smaller ones could pass it.
        for row in waiting:
            if not self._has_room(row.memory_bytes, row.attempts + 1):
                break
            self._take(row)
            self.n_queued -= 1

    def _is_free(self, row: JobRow) -> bool:
        return row.owner is None or bool(row.expired) or self._trainer.folder.has_died(row.owner)

    def _take(self, row: JobRow) -> None:
        if (claimed := self._queue.claim(row)) is not None:
            record, request = claimed
            job = Job(record, row.memory_bytes, request, attempt=row.attempts + 1)
            job.stored.set()
            if not self._start(job):  # a new job has taken the room meanwhile
                self._queue.hand_back([record.id])
