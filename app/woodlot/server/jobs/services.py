"""The use cases, as routes call them. A `ref` is a model's id or an alias. No coroutine here blocks the event loop."""

import asyncio
import functools
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from woodlot.errors import DiskFullError, NotFoundError, UnavailableError, WoodlotError
from woodlot.forest.workers import Workers
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.model.operations.prediction import DecisionOptions, decision_rule, positive_class
from woodlot.search.plans import Plan, Planner
from woodlot.server.jobs.chores import Chores
from woodlot.server.jobs.job import check_training_bytes
from woodlot.server.jobs.loader import ModelLoader
from woodlot.server.jobs.memory import MemoryBudget
from woodlot.server.jobs.pool import WorkPool
from woodlot.server.jobs.runner import Runner
from woodlot.server.jobs.submission import Submissions
from woodlot.server.jobs.threads import BoundedPool, lower_priority
from woodlot.server.jobs.trainer import Trainer
from woodlot.server.settings import Settings
from woodlot.server.store.aliases import check_alias
from woodlot.server.store.catalog import RequestKey, check_ready
from woodlot.server.store.database import database_unavailable
from woodlot.server.store.records import Alias, AliasWithHistory, ModelRecord, Status
from woodlot.server.store.storage import Storage
from woodlot.tables.dataset import Dataset

_POLL_SECONDS = 0.25
_QUERY_SECONDS = 15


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
        storage = self._storage = Storage(settings)
        self.scratch_dir = storage.folder.scratch
        self._loader = ModelLoader(storage, settings, self.workers)
        job_workers = Workers(settings.threads, lower_priority)
        self._runner = Runner(trainer(settings, job_workers, storage, self._loader), memory)
        self._submissions = Submissions(settings, storage, self._runner)
        self._chores = Chores(storage, self._loader)
        # Its threads mostly wait, for the database or the store.
        self._io = BoundedPool("storage", 32, 2_000, _busy)

    def start(self) -> None:
        """Migrate the database, and take up any unfinished jobs."""
        try:
            self._storage.open()
        except BaseException:
            self.stop()
            raise
        self._runner.ticker.start()
        self._chores.start()

    def stop_waiting(self) -> None:
        """The first step of a shutdown: start no more jobs, and release the requests that wait for one."""
        self._runner.draining = True
        self._runner.wake()

    def stop(self) -> None:
        self.stop_waiting()
        self._runner.stop()
        self._chores.stop()
        for part in (self._io, self.pool, self._storage):
            part.close()

    def checks(self) -> dict[str, bool]:
        """Whether the `database`, the `storage` and the `disk` worked when last tried, and `aliases` are loaded."""
        return self._chores.checks() | {"aliases": self._loader.has_preloaded}

    def counters(self) -> Counters:
        runner, cache = self._runner, self._loader.cache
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
            free_disk_bytes=self._chores.free_disk_bytes,
        )

    async def check_capacity(self, n_bytes: int = 0) -> None:
        """Refuse a new job before its upload is read, if the disk or the queue has no room for it."""
        if not self._chores.has_ample_disk(n_bytes):
            await self._io.run(lambda: self._storage.folder.check_room(n_bytes))
        if self._runner.n_queued or not self._runner.has_room():
            await self._query(self._storage.queue.check_room)

    async def knows_key(self, key: str) -> bool:
        return await self._query(lambda: self._storage.catalog.knows_key(key))

    async def train(self, info: ModelInfo, dataset: Dataset, key: RequestKey | None = None) -> ModelRecord:
        return await self._submit(key, lambda: self._submissions.train(info, dataset, key))

    def planner(self, parent: Model) -> Planner:
        """It may read the parent's table, so keep it off the event loop."""
        return parent.planner(functools.partial(check_training_bytes, settings=self.settings))

    async def derive(
        self, parent: Model, plan: Plan, name: str | None = None, key: RequestKey | None = None
    ) -> ModelRecord:
        """Accept a job that makes a new model from `parent`'s table."""
        return await self._submit(key, lambda: self._submissions.derive(parent, plan, name, key))

    async def import_model(self, model: Model, name: str | None = None, key: RequestKey | None = None) -> ModelRecord:
        return await self._submit(key, lambda: self._submissions.import_model(model, name, key))

    async def wait(self, record: ModelRecord, seconds: float) -> ModelRecord:
        """The record as soon as its job ends, or as it stands when the time is up."""
        deadline, woken = time.monotonic() + seconds, asyncio.Event()
        wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
        self._runner.waiters[wake] = record.id
        if self._runner.n_queued:  # perhaps for the memory that this request has just given back
            self._runner.ticker.nudge()
        try:
            while True:
                with suppress(UnavailableError):  # the job is accepted, so an outage is no reason to refuse it
                    record = self._runner.current(record.id) or await self.get(record.id)
                if record.finished or self._runner.draining or (left := deadline - time.monotonic()) <= 0:
                    return record
                # Only jobs that end in this process wake us. Those of other replicas have to be polled.
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), min(left, _POLL_SECONDS))
                woken.clear()
        finally:
            del self._runner.waiters[wake]

    async def get(self, ref: str) -> ModelRecord:
        if (model := self.peek(ref)) is not None:
            return self._with_aliases(cast(ModelRecord, model.info))
        record = await self._query(lambda: self._storage.catalog.get(ref))
        if self._loader.is_worth_loading(record) and self.checks()["storage"]:
            try:
                record = cast(ModelRecord, (await self.load(record.id)).info)
            except WoodlotError:
                record = await self._query(lambda: self._storage.catalog.get(ref))
        return self._with_aliases(record) if record.finished else self._runner.current(record.id) or record

    async def page(
        self, offset: int, limit: int, status: Status | None = None, name: str | None = None
    ) -> tuple[list[ModelRecord], int]:
        """Records, newest first and without their searches' steps, and how many there are in all."""
        records, total = await self._query(lambda: self._storage.catalog.page(offset, limit, status, name))
        return [self._with_aliases(_without_steps(record)) for record in records], total

    async def delete(self, ref: str) -> None:
        await self._io.run(lambda: self._delete(ref))

    async def aliases(self) -> list[Alias]:
        return await self._query(self._storage.aliases.all)

    @property
    def known_aliases(self) -> Mapping[str, Alias]:
        """As this replica last saw them. It takes no lock and asks no database."""
        return self._loader.aliases

    async def alias_with_history(self, alias: str) -> AliasWithHistory:
        return await self._query(lambda: self._storage.aliases.get(alias))

    async def set_alias(
        self,
        alias: str,
        ref: str,
        decision: DecisionOptions | None = None,
        caller: str = "anonymous",
        expected: Collection[str] | None = None,
    ) -> Alias:
        check_alias(alias)
        # Loading first keeps traffic from a damaged model, and spares it the wait for a sound one.
        model = await self.load(ref)
        stored = await self._io.run(lambda: _settled(model, decision or DecisionOptions()))
        return await self._change(lambda: self._storage.aliases.set(alias, model.id, stored, caller, expected))

    async def delete_alias(
        self, alias: str, caller: str = "anonymous", expected: Collection[str] | None = None
    ) -> None:
        await self._change(lambda: self._storage.aliases.delete(alias, caller, expected))

    def peek(self, ref: str) -> Model | None:
        """The model if it is in memory. It takes no lock and asks no database."""
        return self._loader.peek(ref)

    async def load(self, ref: str) -> Model:
        while (model := self.peek(ref)) is None:
            record = await self._query(lambda: self._storage.catalog.get(ref))
            check_ready(record)
            if ref != record.id and getattr(self.known_aliases.get(ref), "model_id", None) != record.id:
                await self._query(self._loader.follow)  # so that the caller finds the alias's threshold
            # If the model is deleted meanwhile, an alias will have moved on to another.
            with suppress(NotFoundError):
                return await self._io.run_shared(record.id, functools.partial(self._loader.load, record))
        return model

    async def compute[Result](self, model: Model, key: Hashable, function: Callable[[], Result]) -> Result:
        """A value that depends only on the model and the key: computed once, in a bounded pool, and cached."""
        return await self.pool.compute(model.cache, key, function)

    async def offload[Result](self, function: Callable[[], Result]) -> Result:
        """Run a function in the same pool as `compute`, without caching."""
        return await self.pool.offload(function)

    async def _query[Result](self, function: Callable[[], Result]) -> Result:
        try:
            return await asyncio.wait_for(self._io.run(function), _QUERY_SECONDS)
        except TimeoutError:
            raise database_unavailable() from None

    async def _submit(self, key: RequestKey | None, submit: Callable[[], ModelRecord]) -> ModelRecord:
        return await self._io.run(lambda: self._submissions.once(key, submit))

    async def _change[Result](self, change: Callable[[], Result]) -> Result:
        """Change an alias, and follow at once."""
        changed = await self._query(change)
        await self._query(self._loader.follow)
        return changed

    def _with_aliases(self, record: ModelRecord) -> ModelRecord:
        names = tuple(name for name, alias in self._loader.aliases.items() if alias.model_id == record.id)
        return record.model_copy(update={"aliases": names}) if names else record

    def _delete(self, ref: str) -> None:
        try:
            model_id = self._storage.catalog.mark_deleted(ref)
        except DiskFullError:
            self._storage.folder.drop_ballast()
            model_id = self._storage.catalog.mark_deleted(ref)
        self._loader.cache.drop(model_id)
        self._runner.cancel(model_id)
        with suppress(WoodlotError):  # the sweep will
            self._storage.delete(model_id)


def _settled(model: Model, decision: DecisionOptions) -> dict[str, object]:
    """Checked against the model, and with the class spelled out, so that no prediction has to work it out."""
    decision_rule(model, decision)
    if decision.threshold is None and decision.positive is None:
        return {}
    return {"threshold": decision.threshold, "positive": model.spec.classes[positive_class(model, decision.positive)]}


def _busy() -> UnavailableError:
    return UnavailableError("server_busy", "The server has too many requests waiting for storage. Try again shortly.")


def _without_steps(record: ModelRecord) -> ModelRecord:
    if record.search is None:
        return record
    return record.model_copy(update={"search": record.search.model_copy(update={"steps": [], "earlier": []})})
