"""The use cases, as routes call them. A `ref` is a model's id or an alias. No coroutine here blocks the event loop."""

import asyncio
import functools
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar, cast

from woodlot.errors import ConflictError, NotFoundError, WoodlotError
from woodlot.forest.training import estimate_bytes
from woodlot.forest.workers import Workers
from woodlot.model.files import write_table
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.model.training import forest_params, outline_child
from woodlot.search.plans import Plan, Planner
from woodlot.server.jobs.job import Job, check_training_bytes
from woodlot.server.jobs.loader import ModelLoader
from woodlot.server.jobs.memory import MemoryBudget, release_freed_memory
from woodlot.server.jobs.pool import WorkPool
from woodlot.server.jobs.runner import Runner
from woodlot.server.jobs.threads import BoundedPool, Periodic, lower_priority
from woodlot.server.jobs.trainer import Trainer
from woodlot.server.settings import Settings
from woodlot.server.store.blobs import FolderStore
from woodlot.server.store.catalog import Catalog, check_alias, check_ready
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.database import Database, database_unavailable
from woodlot.server.store.errors import DiskFullError, UnavailableError
from woodlot.server.store.job_queue import JobQueue
from woodlot.server.store.model_store import TABLE_FILE, ModelStore
from woodlot.server.store.records import Alias, ModelRecord
from woodlot.server.store.sweeping import sweep
from woodlot.tables.dataset import Dataset

_Result = TypeVar("_Result")

_FOLLOW_SECONDS = 0.25
_SWEEP_SECONDS = 60
_RELEASE_SECONDS = 20
_QUERY_SECONDS = 15
_READINESS_SECONDS = 2


@dataclass(frozen=True)
class Counters:
    """Of this process, but for `jobs_queued` and `free_disk_bytes`."""

    jobs_running: int
    jobs_queued: int
    jobs_finished: dict[str, int]  # by outcome: "ready", "failed" or "cancelled"
    job_seconds: float
    models_loaded: int
    cache_bytes: int
    cache_loads: int
    cache_evictions: int
    computations: int  # running or waiting
    free_disk_bytes: int


class Services:
    def __init__(self, settings: Settings, trainer: type[Trainer] = Trainer) -> None:
        self.settings = settings
        self.workers = Workers(settings.threads)
        memory = MemoryBudget(settings.max_work_bytes)
        self.pool = WorkPool(memory, settings.max_running_computations, settings.max_queued_computations)

        folder = self._folder = DataFolder(settings.data_dir, settings.min_free_disk_bytes)
        self.scratch_dir = folder.scratch
        url = settings.database_url
        self._database = Database(url.get_secret_value() if url else None, folder.root)
        catalog = self._catalog = Catalog(self._database)
        self._queue = JobQueue(self._database, folder.replica, settings.lease_seconds, settings.max_queued_jobs)
        store = self._store = ModelStore(FolderStore(folder.root / "models"), folder)
        self._loader = ModelLoader(catalog, store, settings, self.workers)
        job_workers = Workers(settings.threads, lower_priority)
        self._runner = Runner(trainer(settings, job_workers, folder, store, self._queue, self._loader))

        # Its threads mostly wait, for the database or the store.
        self._storage = BoundedPool("storage", 16, 2_000, lambda: _busy("requests to store or load models"))
        self._chores = (
            self._runner.ticker,
            Periodic("follow", _FOLLOW_SECONDS, self._loader.follow),
            Periodic("sweep", _SWEEP_SECONDS, lambda: sweep(catalog, self._queue, store, folder)),
            Periodic("memory", _RELEASE_SECONDS, release_freed_memory),
        )

    def start(self) -> None:
        """Migrate the database, and take up any unfinished jobs."""
        try:
            self._folder.open()
            with self._folder.exclusive():
                self._database.migrate()
        except BaseException:
            self.stop()
            raise
        for chore in self._chores:
            chore.start()

    def stop_waiting(self) -> None:
        """The first step of a shutdown: start no more jobs, and release the requests that wait for one."""
        self._runner.draining = True
        self._runner.wake()

    def stop(self) -> None:
        self.stop_waiting()
        self._runner.stop()
        for chore in self._chores:
            chore.stop()
        for pool in (self._storage, self.pool):
            pool.close()
        self._database.close()
        self._folder.close()

    async def readiness(self) -> dict[str, bool]:
        checks = {"database": False, "disk": self._folder.is_usable()}
        with suppress(WoodlotError):
            await self._query(self._catalog.revision, _READINESS_SECONDS)
            checks["database"] = True
        return checks

    def counters(self) -> Counters:
        runner, cache, free_disk_bytes = self._runner, self._loader.cache, 0
        with suppress(WoodlotError):
            free_disk_bytes = self._folder.free_bytes()
        return Counters(
            jobs_running=len(runner.running),
            jobs_queued=runner.n_queued,
            jobs_finished={outcome: runner.n_finished[outcome] for outcome in ("ready", "failed", "cancelled")},
            job_seconds=runner.busy_seconds,
            models_loaded=len(cache.ids()),
            cache_bytes=cache.n_bytes,
            cache_loads=self._loader.n_loads,
            cache_evictions=cache.n_evictions,
            computations=self.pool.n_computations,
            free_disk_bytes=free_disk_bytes,
        )

    async def check_capacity(self, n_bytes: int = 0) -> None:
        """Refuse a new job before its upload is read, if the disk or the queue has no room for it."""
        self._folder.check_room(n_bytes)
        if self._runner.n_queued or len(self._runner.running) >= self.settings.max_running_jobs:
            await self._query(self._queue.check_room)

    async def train(self, info: ModelInfo, dataset: Dataset) -> ModelRecord:
        """Accept a training. Once this returns, the job survives a crash."""

        def submit() -> ModelRecord:
            params, examples = forest_params(info, dataset, self.settings), dataset.examples
            memory_bytes = examples.x.nbytes + estimate_bytes(examples, params, self.settings.threads)
            check_training_bytes(memory_bytes, self.settings)
            self._folder.check_room(examples.x.nbytes)
            job = Job(ModelRecord(**dict(info)), memory_bytes, dataset=dataset)
            write = functools.partial(write_table, dataset=dataset)
            return self._runner.submit(job, lambda: self._store.write(info.id, TABLE_FILE, write))

        return await self._storage.run(submit)

    def planner(self, parent: Model) -> Planner:
        """It may read the parent's table, so keep it off the event loop."""
        check_memory = functools.partial(check_training_bytes, settings=self.settings)
        return Planner(
            parent.trained, parent.info.options, parent.info.search, self.settings, self.settings.threads, check_memory
        )

    async def derive(self, parent: Model, plan: Plan, name: str | None = None) -> ModelRecord:
        """Accept a job that makes a new model from `parent`'s table."""
        record = ModelRecord(**dict(outline_child(parent.info, plan, name)))
        request = {"options": plan.model_dump(mode="json"), "parent": parent.info.model_dump(mode="json")}
        copy = functools.partial(self._store.copy_parent, parent.id, record.id)
        try:
            return await self._storage.run(lambda: self._runner.submit(Job(record, plan.memory_bytes, request), copy))
        except ConflictError:
            await self._query(lambda: self._catalog.get(parent.id))  # a clearer error, if the parent was deleted
            raise

    async def wait(self, model_id: str, seconds: float) -> ModelRecord:
        """The record as soon as the job ends, or as it stands when the time is up."""
        deadline, woken = time.monotonic() + seconds, asyncio.Event()
        wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
        self._runner.waiters[wake] = model_id
        try:
            record = self._runner.current(model_id) or await self.get(model_id)
            while not (record.finished or self._runner.draining) and (left := deadline - time.monotonic()) > 0:
                # Only jobs that end in this process wake us. Those of other replicas have to be polled.
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), min(left, _FOLLOW_SECONDS))
                woken.clear()
                with suppress(UnavailableError):  # the job is accepted, so an outage is no reason to refuse it
                    record = self._runner.current(model_id) or await self.get(model_id)
        finally:
            del self._runner.waiters[wake]
        return record

    async def get(self, ref: str) -> ModelRecord:
        if (loaded := self.peek(ref)) is not None:
            return cast(ModelRecord, loaded.info)
        record = await self._query(lambda: self._catalog.get(ref))
        return record if record.finished else self._runner.current(record.id) or record

    async def page(self, offset: int, limit: int) -> tuple[list[ModelRecord], int]:
        """Records, newest first and without their searches' steps, and how many there are in all."""
        records, total = await self._query(lambda: self._catalog.page(offset, limit))
        return [_without_steps(record) for record in records], total

    async def delete(self, ref: str) -> None:
        await self._storage.run(lambda: self._delete(ref))

    async def aliases(self) -> list[Alias]:
        return await self._query(self._catalog.aliases)

    async def set_alias(self, alias: str, ref: str) -> Alias:
        check_alias(alias)
        # Loading first keeps traffic from a damaged model, and spares it the wait for a sound one.
        loaded = await self.load(ref)
        changed = await self._query(lambda: self._catalog.set_alias(alias, loaded.id))
        await self._query(self._loader.follow)
        return changed

    async def delete_alias(self, alias: str) -> None:
        await self._query(lambda: self._catalog.delete_alias(alias))
        await self._query(self._loader.follow)

    def peek(self, ref: str) -> Model | None:
        """The model if it is in memory. It takes no lock and asks no database."""
        return self._loader.peek(ref)

    async def load(self, ref: str) -> Model:
        while (loaded := self.peek(ref)) is None:
            record = await self.get(ref)
            check_ready(record)
            # If the model is deleted meanwhile, an alias will have moved on to another.
            with suppress(NotFoundError):
                return await self._storage.run_shared(record.id, functools.partial(self._loader.load, record))
        return loaded

    async def compute(self, loaded: Model, key: Hashable, function: Callable[[], _Result]) -> _Result:
        """A value that depends only on the model and the key: computed once, in a bounded pool, and cached."""
        return await self.pool.compute(loaded.cache, key, function)

    async def offload(self, function: Callable[[], _Result]) -> _Result:
        """Run a function in the same pool as `compute`, without caching."""
        return await self.pool.offload(function)

    async def _query(self, function: Callable[[], _Result], seconds: float = _QUERY_SECONDS) -> _Result:
        try:
            return await asyncio.wait_for(self._storage.run(function), seconds)
        except TimeoutError:
            raise database_unavailable() from None

    def _delete(self, ref: str) -> None:
        try:
            model_id = self._catalog.mark_deleted(ref)
        except DiskFullError:
            self._folder.drop_ballast()
            model_id = self._catalog.mark_deleted(ref)
        self._loader.cache.drop(model_id)
        self._runner.cancel(model_id)
        self._store.delete(model_id)
        with suppress(WoodlotError):  # the sweep will
            self._catalog.forget(model_id)


def _busy(what: str) -> UnavailableError:
    return UnavailableError("server_busy", f"The server has too many {what}. Try again shortly.")


def _without_steps(record: ModelRecord) -> ModelRecord:
    if record.search is None:
        return record
    return record.model_copy(update={"search": record.search.model_copy(update={"steps": []})})
