"""Run one job's tasks on a Dask cluster.

Each worker gets a copy of the table under a key of its own, and tasks are pinned to the worker whose copy they read.
Under one shared key, the scheduler would drop the copies that sit idle between two steps and send them again.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from distributed import Client

from woodlot.errors import WoodlotError
from woodlot.forest.archive import ENGINE_VERSION, from_arrays
from woodlot.forest.arrays import Ints
from woodlot.forest.forest import Forest
from woodlot.forest.joining import join
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.workers import Workers
from woodlot.search.compute import LocalCompute, OnProgress, Result, Task, n_lanes
from woodlot.server.jobs.cluster import ClusterError, note_fallback
from woodlot.server.jobs.cluster_tasks import GrowTrees, TableCopy, run_task

CONNECT_SECONDS = 5.0
WAIT_FOR_WORKERS_SECONDS = 10.0
_POLL_SECONDS = 0.2
_MAX_ATTEMPTS = 3
_BATCHES_PER_THREAD = 4  # so that a slow or lost worker holds up little
_FAILED = "lost its scheduler or workers, or they run another release of Woodlot"


@contextmanager
def connect(scheduler: str, local: LocalCompute) -> Iterator["ClusterCompute"]:
    with _as_cluster_error("can't be reached"):
        client: Any = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    try:
        yield ClusterCompute(client, local)
    finally:
        client.close()  # frees the tables, which stops the tasks that still run


@dataclass
class _Member:
    """A worker, as one job sees it."""

    address: str
    n_threads: int
    n_tasks: int = 0
    has_failed: bool = False
    table: Any = None  # the future of its copy
    sending: threading.Lock = field(default_factory=threading.Lock)


class ClusterCompute:
    """All tasks must be given the same table."""

    def __init__(self, client: Any, local: LocalCompute) -> None:
        self.warnings = local.warnings
        self._client = client
        self._local = local
        self._lock = threading.RLock()
        self._members: dict[str, _Member] = {}
        self._listed_at = float("-inf")
        self._local_turn = threading.Lock()  # the server has memory for one of the cluster's tasks at a time
        self._has_given_up = False
        self._thread_counts = [member.n_threads for member in self._await_members(lambda _: None)]

    def lanes(self, task_bytes: int) -> Workers:
        return Workers(sum(n_lanes(task_bytes, n_threads) for n_threads in self._thread_counts))

    def grow_trees(
        self, ranked: Ranked, params: ForestParams, trees: range, on_progress: OnProgress, features: Ints | None = None
    ) -> Forest:
        lanes = Workers(sum(self._thread_counts))
        largest = max(1, len(trees) // (lanes.n_threads * _BATCHES_PER_THREAD))
        batches = [trees[start : start + largest] for start in range(0, len(trees), largest)]

        def grow(batch: range) -> Forest:
            return from_arrays(self.run(GrowTrees(params, batch, features), ranked, on_progress))

        return join(lanes.map(grow, batches))

    def run(self, task: Task[Result], ranked: Ranked, on_progress: OnProgress) -> Result:
        failure = ClusterError(_FAILED)
        for _ in range(_MAX_ATTEMPTS):
            if self._has_given_up:
                break
            try:
                with self._least_busy(on_progress) as member:
                    return self._run_on(member, task, ranked, on_progress)
            except ClusterError as error:
                failure = error
        with self._local_turn:
            if not self._has_given_up:
                self._has_given_up = True
                note_fallback(self._local, failure)
            return self._local.run(task, ranked, on_progress)

    def _run_on(self, member: _Member, task: Task[Result], ranked: Ranked, on_progress: OnProgress) -> Result:
        pinned = [member.address]
        with _as_cluster_error(_FAILED):
            with member.sending:
                if member.table is None:
                    key = f"table-{uuid.uuid4().hex}"
                    member.table = self._client.scatter({key: TableCopy(key, ranked)}, workers=pinned)[key]
            future = self._client.submit(run_task, task, member.table, ENGINE_VERSION, workers=pinned, pure=False)
        while not _finishes_soon(future):
            on_progress(0)
            if member not in self._usable_members():
                raise ClusterError(_FAILED)
        with _as_cluster_error(_FAILED):
            outcome: tuple[Result, int] = future.result()
        result, n_trees = outcome
        on_progress(n_trees)
        return result

    @contextmanager
    def _least_busy(self, on_progress: OnProgress) -> Iterator[_Member]:
        members = self._await_members(on_progress)
        with self._lock:
            member = min(members, key=lambda member: member.n_tasks / member.n_threads)
            member.n_tasks += 1
        try:
            yield member
        except ClusterError:
            member.has_failed = True
            raise
        finally:
            with self._lock:
                member.n_tasks -= 1

    def _await_members(self, on_progress: OnProgress) -> list[_Member]:
        """Workers may be starting, or restarting."""
        deadline = time.monotonic() + WAIT_FOR_WORKERS_SECONDS
        while not (members := self._usable_members()):
            if time.monotonic() > deadline:
                raise ClusterError(_FAILED if self._members else "has no workers")
            time.sleep(_POLL_SECONDS)
            on_progress(0)
        return members

    def _usable_members(self) -> list[_Member]:
        with self._lock:
            if time.monotonic() > self._listed_at + _POLL_SECONDS:
                with _as_cluster_error(_FAILED):
                    # A worker that has paused for lack of memory, or is retiring, starts no task.
                    running = self._client.sync(self._client.scheduler.ncores_running, callback_timeout=CONNECT_SECONDS)
                for address, n_threads in running.items():
                    self._members.setdefault(address, _Member(address, n_threads))
                for address in self._members.keys() - running.keys():
                    self._members[address].has_failed = True
                self._listed_at = time.monotonic()
            return [member for member in self._members.values() if not member.has_failed]


def _finishes_soon(future: Any) -> bool:
    with _as_cluster_error(_FAILED):
        try:
            future.exception(timeout=_POLL_SECONDS)
        except TimeoutError:
            return False
    return True


@contextmanager
def _as_cluster_error(cause: str) -> Iterator[None]:
    """Dask's failures have no common class. A fault of our own among them shows again when the task runs locally."""
    try:
        yield
    except WoodlotError:
        raise
    except Exception as error:
        raise ClusterError(cause) from error
