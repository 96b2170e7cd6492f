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
from woodlot.server.jobs.memory import MemoryBudget, release_freed_memory
from woodlot.server.jobs.threads import Periodic, lower_priority
from woodlot.server.jobs.trainer import Trainer
from woodlot.server.store.job_queue import JobRow
from woodlot.server.store.records import ModelRecord

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_LONG_JOB_SECONDS = 1.0
_PLAIN_KINDS = ("train", "retrain", "grow")  # a search can take long in little memory
_LARGE_JOB_BYTES = 256 * MIB  # what a smaller job frees is worth keeping for the next


class Runner:
    def __init__(self, trainer: Trainer, memory: MemoryBudget) -> None:
        self.waiters: dict[Callable[[], object], str] = {}  # each is called when its model's job ends here
        self.running: dict[str, Job] = {}
        self.n_queued = 0  # over all replicas, as last seen
        self.n_finished = Counter[str]()
        self.busy_seconds = 0.0
        self.draining = False
        self._trainer, self._settings, self._memory = trainer, trainer.settings, memory
        self._queue, self._folder = trainer.storage.queue, trainer.storage.folder
        self._passing: str | None = None  # the last job that was started out of turn
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(self._settings.max_running_jobs + 1, "job", lower_priority)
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

    def start_new(self, job: Job) -> bool:
        """Start a job that is not stored yet, unless it has to wait its turn."""
        return not self.n_queued and self._start(job)

    def note_queued(self) -> None:
        self.n_queued += 1
        self.ticker.nudge()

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

    def has_room(self, memory_bytes: int = 0, attempt: int = 1, n_extra_slots: int = 0) -> bool:
        settings, others = self._settings, list(self.running.values())
        memory_bytes += sum(other.memory_bytes for other in others)
        fits = len(others) < settings.max_running_jobs + n_extra_slots and memory_bytes <= settings.max_training_bytes
        # A last attempt runs alone, so that a job that kills the server takes no other down with it.
        shares = MAX_ATTEMPTS not in (attempt, *(other.attempt for other in others))
        return settings.role == "all" and not self.draining and (not others or (fits and shares))

    def _start(self, job: Job, n_extra_slots: int = 0) -> bool:
        with self._lock:
            if not self.has_room(job.memory_bytes, job.attempt, n_extra_slots):
                return False
            if not self._memory.try_take(job.memory_bytes):
                return False
            self.running[job.record.id] = job
            self._pool.submit(self._run, job)
        return True

    def _run(self, job: Job) -> None:
        outcome = "failed"
        named = {"model_id": job.record.id, "kind": job.record.kind, "attempt": job.attempt}
        try:
            outcome = self._trainer.run(job)
        except Exception:
            logger.exception("A job could not be cleared away", extra=named)
        seconds = time.monotonic() - job.started_at
        with self._lock:
            self.n_finished[outcome] += 1
            self.busy_seconds += seconds
            del self.running[job.record.id]
        self._memory.give_back(job.memory_bytes)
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
        # Oldest first: a large job would never start if smaller ones could always pass it.
        while waiting and self._take(waiting[0]):
            del waiting[0]
        small = next((row for row in waiting if row.kind in _PLAIN_KINDS and row.memory_bytes < _LARGE_JOB_BYTES), None)
        if small is not None and self._may_pass() and self._take(small, n_extra_slots=1):
            self._passing = small.model_id

    def _may_pass(self) -> bool:
        """Small trainings may run beside long jobs, one at a time, unless jobs are set to run strictly one by one."""
        since, jobs = time.monotonic() - _LONG_JOB_SECONDS, list(self.running.values())
        has_long_job = any(job.started_at < since for job in jobs)
        return has_long_job and self._passing not in self.running and self._settings.max_running_jobs > 1

    def _is_free(self, row: JobRow) -> bool:
        return row.owner is None or bool(row.expired) or self._folder.has_died(row.owner)

    def _take(self, row: JobRow, n_extra_slots: int = 0) -> bool:
        """Start a waiting job, unless it is gone or another replica has it. False if there is no room for it."""
        if not self.has_room(row.memory_bytes, row.attempts + 1, n_extra_slots):
            return False
        if not self._memory.try_take(row.memory_bytes):  # requests hold it, so claiming the job would be in vain
            return False
        self._memory.give_back(row.memory_bytes)
        if (claimed := self._queue.claim(row)) is not None:
            record, request = claimed
            job = Job(record, row.memory_bytes, request, attempt=row.attempts + 1)
            job.stored.set()
            if not self._start(job, n_extra_slots):  # a new job has taken the room meanwhile
                self._queue.hand_back([record.id])
                return False
        self.n_queued -= 1
        return True
