"""Run one job's tasks on a Dask cluster. Dask places them; this only leaves out the workers that don't answer.

A model is the same wherever it is grown, so a cluster that fails costs time and a warning, never the job.
"""

import asyncio
import functools
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from woodlot.errors import WoodlotError
from woodlot.forest.archive import ENGINE_VERSION, from_arrays, to_arrays
from woodlot.forest.arrays import Ints
from woodlot.forest.forest import Forest
from woodlot.forest.joining import join
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.workers import Workers
from woodlot.search.compute import Compute, LocalCompute, OnProgress, Task, n_tasks_at_once

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 5.0
WAIT_FOR_WORKERS_SECONDS = 10.0
SILENT_SECONDS = 10.0  # Dask itself waits five minutes before it gives up on a silent worker
_POLL_SECONDS = 0.2
_MAX_ATTEMPTS = 3
_TABLES_KEPT = 2  # a job mostly works on one, and at times on a part of it or on other targets
_BATCHES_PER_THREAD = 4  # so that a slow or lost worker holds up little
_FAILED = "lost its scheduler or workers, or they run another release of Woodlot"


class ClusterError(Exception):
    """The cluster can't do the work. The message completes "The Dask cluster ..."."""


@contextmanager
def open_compute(scheduler: str | None, workers: Workers) -> Iterator[Compute]:
    """The cluster at `scheduler` for the length of one job, or this machine if there is none."""
    local = LocalCompute(workers)
    compute: Compute = local
    with ExitStack() as stack:
        try:
            if scheduler is not None:
                client = _connect(scheduler)
                stack.callback(client.close)  # frees the table, which stops the tasks that still run
                compute = ClusterCompute(client, local)
        except ClusterError as error:
            _note_fallback(local, error)
        yield compute


def _connect(scheduler: str) -> Any:
    with _as_cluster_error("needs the `dask` extra, which this server lacks"):
        from distributed import Client  # optional, and slow to import
    with _as_cluster_error("can't be reached"):
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]


def _note_fallback(local: LocalCompute, error: ClusterError) -> None:
    logger.warning("Falling back from the Dask cluster", extra={"reason": str(error)}, exc_info=error.__cause__)
    local.warnings.append(
        f"The Dask cluster (WOODLOT_DASK_SCHEDULER) {error}, so the server did the work itself. The model is the same."
    )


class _SentTable(NamedTuple):
    name: str
    ranked: Ranked  # held so that no other table gets its id
    copies: Any  # futures: the workers keep the table for as long as these live


class ClusterCompute:
    def __init__(self, client: Any, local: LocalCompute) -> None:
        self.warnings = local.warnings
        self._client = client
        self._local = local
        self._workers = self._await_workers(lambda _: None)  # threads by address
        self._tables: dict[int, _SentTable] = {}  # by the table's id, the last used last
        self._sending = threading.Lock()
        self._local_turn = threading.Lock()  # the server has memory for one of the cluster's tasks at a time
        self._has_given_up = False

    def task_threads(self, task_bytes: int) -> Workers:
        return Workers(sum(n_tasks_at_once(task_bytes, n_threads) for n_threads in self._workers.values()))

    def grow_trees(
        self,
        ranked: Ranked,
        params: ForestParams,
        trees: range,
        on_progress: OnProgress,
        features: Ints | None = None,
        earlier: Forest | None = None,
    ) -> Forest:
        threads = Workers(sum(self._workers.values()))
        largest = max(1, len(trees) // (threads.n_threads * _BATCHES_PER_THREAD))
        batches = [trees[start : start + largest] for start in range(0, len(trees), largest)]
        tasks = [functools.partial(_grow_trees, params, batch, features) for batch in batches]
        parts = threads.map(lambda task: from_arrays(self.run(task, ranked, on_progress)), tasks)
        return join([earlier, *parts] if earlier else parts)

    def run[Result](self, task: Task[Result], ranked: Ranked, on_progress: OnProgress) -> Result:
        failure = ClusterError(_FAILED)
        for _ in range(_MAX_ATTEMPTS):
            if self._has_given_up:
                break
            try:
                return self._run_remotely(task, ranked, on_progress)
            except ClusterError as error:
                failure = error
        with self._local_turn:
            if not self._has_given_up:
                self._has_given_up = True
                _note_fallback(self._local, failure)
            return self._local.run(task, ranked, on_progress)

    def _run_remotely[Result](self, task: Task[Result], ranked: Ranked, on_progress: OnProgress) -> Result:
        with self._sending:
            if not self._workers.keys() <= self._live_workers().keys():
                self._tables, self._workers = {}, self._await_workers(on_progress)
            table = self._tables.pop(id(ranked), None) or self._send(ranked, on_progress)
            self._tables = dict([*self._tables.items(), (id(ranked), table)][-_TABLES_KEPT:])
            addresses = list(self._workers)
        with _as_cluster_error(_FAILED):
            future = self._client.submit(_run_task, task, table.name, ENGINE_VERSION, workers=addresses, pure=False)
        outcome: tuple[Result, int] = self._wait(lambda: future, addresses, on_progress)
        result, n_trees = outcome
        on_progress(n_trees)
        return result

    def _send(self, ranked: Ranked, on_progress: OnProgress) -> _SentTable:
        """Each worker's copy has a key of its own. Under one key, Dask would drop the copies that sit idle."""
        name, addresses = f"table-{uuid.uuid4().hex}", list(self._workers)

        def scatter(address: str) -> Any:
            return self._client.scatter({f"{name}@{address}": _TableCopy(ranked)}, [address], asynchronous=True)

        copies = self._wait(lambda: asyncio.gather(*map(scatter, addresses)), addresses, on_progress)
        return _SentTable(name, ranked, copies)

    def _wait(self, start: Callable[[], Awaitable[Any]], addresses: list[str], on_progress: OnProgress) -> Any:
        """Await something on the client's event loop, unless the job is cancelled or one of these workers is lost."""

        async def result() -> Any:
            return await start()

        pending = asyncio.run_coroutine_threadsafe(result(), self._client.loop.asyncio_loop)
        try:
            while not wait([pending], _POLL_SECONDS).done:
                on_progress(0)
                if not self._live_workers().keys() >= set(addresses):
                    raise ClusterError(_FAILED)
        finally:
            pending.cancel()
        with _as_cluster_error(_FAILED):
            return pending.result()

    def _await_workers(self, on_progress: OnProgress) -> dict[str, int]:
        """Workers may be starting, or restarting."""
        deadline = time.monotonic() + WAIT_FOR_WORKERS_SECONDS
        while not (workers := self._live_workers()):
            if time.monotonic() > deadline:
                raise ClusterError("has no workers")
            time.sleep(_POLL_SECONDS)
            on_progress(0)
        return workers

    def _live_workers(self) -> dict[str, int]:
        silent_seconds = SILENT_SECONDS

        # Nested, so that it is sent whole and the scheduler need not import Woodlot to answer.
        def list_workers(dask_scheduler: Any) -> dict[str, int]:
            since = time.time() - silent_seconds
            return {worker.address: worker.nthreads for worker in dask_scheduler.running if worker.last_seen > since}

        with _as_cluster_error(_FAILED):
            return dict(self._client.run_on_scheduler(list_workers, callback_timeout=CONNECT_SECONDS))


@contextmanager
def _as_cluster_error(cause: str) -> Iterator[None]:
    """Dask's failures have no common class. A fault of our own among them shows again when the task runs locally."""
    try:
        yield
    except WoodlotError:
        raise
    except Exception as error:
        raise ClusterError(cause) from error


@dataclass(frozen=True, eq=False)
class _TableCopy:
    ranked: Ranked = field(repr=False)  # so that no log can hold its contents

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask would hand over the arrays as slices of one message, without the alignment that kernels need."""
        return _unpickle_table, (pickle.dumps(self.ranked, protocol=4),)


def _unpickle_table(ranked: bytes) -> _TableCopy:
    return _TableCopy(pickle.loads(ranked))


def _run_task[Result](task: Task[Result], table_name: str, engine_version: int) -> tuple[Result, int]:
    """On a worker. Gives the task's result, and the number of trees that it grew."""
    from distributed import get_worker

    if engine_version != ENGINE_VERSION:
        raise RuntimeError("This worker and the server run different releases of Woodlot.")
    worker = get_worker()
    key = f"{table_name}@{worker.address}"
    table: Any = worker.data[key]
    counts: list[int] = []

    def on_progress(n_trees: int) -> None:
        # Dask can't interrupt a task, but it does free the table when its job is cancelled or its server dies.
        if key not in worker.data:
            raise RuntimeError("The job has ended.")
        counts.append(n_trees)

    return task(table.ranked, _threads(worker.state.nthreads), on_progress), sum(counts)


def _grow_trees(
    params: ForestParams, trees: range, features: Ints | None, ranked: Ranked, workers: Workers, on_progress: OnProgress
) -> dict[str, Any]:
    return to_arrays(LocalCompute(workers).grow_trees(ranked, params, trees, on_progress, features))


_threads = functools.cache(Workers)
