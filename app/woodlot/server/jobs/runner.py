"""Decide which jobs this replica runs, and keep their leases alive."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from woodlot.errors import NotFoundError, WoodlotError
from woodlot.limits import MIB
from woodlot.server.jobs.attempt import MAX_ATTEMPTS, Attempt, Workshop
from woodlot.server.jobs.memory import release_freed_memory
from woodlot.server.jobs.threads import Periodic, lower_priority
from woodlot.server.jobs.waiters import Waiters
from woodlot.server.store.catalog import Catalog
from woodlot.server.store.job_queue import JobRow
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_LARGE_JOB_BYTES = 256 * MIB  # what a smaller job frees is worth keeping for the next


class Runner:
    def __init__(self, workshop: Workshop, catalog: Catalog) -> None:
        self.waiters = Waiters()
        self.running: dict[str, Attempt] = {}
        self.n_queued = 0  # over all replicas, as last seen
        self.n_finished = Counter[str]()
        self.busy_seconds = 0.0
        self.draining = False
        self._workshop = workshop
        self._catalog = catalog
        self._settings, self._queue, self._folder = workshop.settings, workshop.queue, workshop.folder
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(self._settings.max_running_jobs, "job", lower_priority)
        self._ticker = Periodic("jobs", min(_TICK_SECONDS, self._settings.lease_seconds / 4), self._tick)

    def start(self) -> None:
        self._ticker.start()

    def stop(self) -> None:
        """Hand the running jobs back, so that a restart or another replica takes them up at no cost in attempts."""
        self.draining = True
        self._ticker.stop()
        attempts = list(self.running.values())
        for attempt in attempts:
            attempt.cancelled.set()
        if attempts:
            with suppress(WoodlotError):  # then the leases run out instead
                self._queue.hand_back([attempt.record.id for attempt in attempts])
        self._pool.shutdown()

    def has_free_slot(self) -> bool:
        return not self.n_queued and len(self.running) < self._settings.max_running_jobs

    def submit(
        self,
        record: ModelRecord,
        request: Mapping[str, Any],
        memory_bytes: int,
        stage_inputs: Callable[[Path], None],
        dataset: Dataset | None = None,
    ) -> ModelRecord:
        """Store a job durably. If it can start now and its table is at hand, it trains while it is being stored."""
        attempt = Attempt(record, memory_bytes, request=request, dataset=dataset)
        started = not self.n_queued and self._reserve(attempt)
        if not started:
            self._queue.check_room()
        try:
            if started and dataset is not None:
                self._pool.submit(self._run, attempt)
            self._store(attempt, stage_inputs, started)
        except BaseException:
            attempt.cancelled.set()
            raise
        finally:
            attempt.stored.set()
            if started and dataset is None:
                self._pool.submit(self._run, attempt)
        if started:
            return record.model_copy(update={"status": "training"})
        self.n_queued += 1
        self._ticker.nudge()
        return record

    def current(self, model_id: str) -> ModelRecord | None:
        """The record of a job that is running here, without asking the database."""
        attempt = self.running.get(model_id)
        if attempt is None or attempt.cancelled.is_set() or not attempt.stored.is_set():
            return None
        return attempt.record.model_copy(update={"status": "training", "progress": round(attempt.progress, 4)})

    def cancel(self, model_id: str) -> None:
        if (attempt := self.running.get(model_id)) is not None:
            attempt.cancelled.set()
        self.waiters.wake(model_id)

    def _store(self, attempt: Attempt, stage_inputs: Callable[[Path], None], started: bool) -> None:
        record = attempt.record
        with self._folder.staging(record.id) as staged:
            stage_inputs(staged)
            try:
                self._queue.add(
                    record,
                    attempt.request,
                    attempt.memory_bytes,
                    started=started,
                    place_files=lambda: self._folder.place_folder(staged, record.id),
                )
            except BaseException:
                self._folder.remove(record.id)
                raise

    def _reserve(self, attempt: Attempt) -> bool:
        with self._lock:
            others = self.running.values()
            memory_bytes = attempt.memory_bytes + sum(other.memory_bytes for other in others)
            fits = len(others) < self._settings.max_running_jobs and memory_bytes <= self._settings.max_training_bytes
            # A last attempt runs alone, so that a job that kills the server takes no other down with it.
            shares = all(each.number != MAX_ATTEMPTS for each in (attempt, *others))
            if self.draining or (others and not (fits and shares)):
                return False
            self.running[attempt.record.id] = attempt
            return True

    def _release(self, attempt: Attempt) -> None:
        with self._lock:
            del self.running[attempt.record.id]

    def _run(self, attempt: Attempt) -> None:
        start, ending = time.perf_counter(), "failed"
        named = {"model_id": attempt.record.id, "kind": attempt.record.kind, "attempt": attempt.number}
        try:
            ending = self._workshop.run(attempt)
        except Exception:
            logger.exception("A job could not be cleared away", extra=named)
        seconds = time.perf_counter() - start
        with self._lock:
            self.n_finished[ending] += 1
            self.busy_seconds += seconds
        self._release(attempt)
        self.waiters.wake(attempt.record.id)
        if self.n_queued:
            self._ticker.nudge()
        logger.info("A job ended", extra=named | {"outcome": ending, "seconds": round(seconds, 3)})
        if attempt.memory_bytes >= _LARGE_JOB_BYTES:
            release_freed_memory()

    def _tick(self) -> None:
        leased = [attempt for attempt in list(self.running.values()) if attempt.stored.is_set()]
        if leased:
            for model_id in self._queue.renew({attempt.record.id: round(attempt.progress, 4) for attempt in leased}):
                self.cancel(model_id)
        waiting = [row for row in self._queue.rows() if row.model_id not in self.running and self._is_free(row)]
        self.n_queued = len(waiting)
        # Strictly oldest first: a large job would never start if smaller ones could pass it.
        for row in waiting:
            if not self._take(row):
                break
            self.n_queued -= 1

    def _is_free(self, row: JobRow) -> bool:
        return row.owner is None or bool(row.expired) or self._folder.has_died(row.owner)

    def _take(self, row: JobRow) -> bool:
        """Start a waiting job, unless it is gone or another replica has it. False if there is no room for it."""
        if len(self.running) >= self._settings.max_running_jobs:
            return False
        try:
            attempt = Attempt(self._catalog.get(row.model_id), row.memory_bytes, row.attempts + 1)
        except NotFoundError:
            return True
        if not self._reserve(attempt):
            return False
        request = None
        try:
            request = self._queue.claim(row)
        finally:
            if request is None:
                self._release(attempt)
        if request is not None:
            attempt.request = request
            attempt.stored.set()
            self._pool.submit(self._run, attempt)
        return True
