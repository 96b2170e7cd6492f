"""Where a job's forests are grown. Work is cut into tasks that give the same result wherever they run."""

import threading
from collections.abc import Callable
from typing import Protocol

from woodlot.forest.arrays import Ints
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.training import grow_trees
from woodlot.forest.workers import SERIAL, Workers

# Told how many trees were just finished, which may be 0. It cancels the work by raising.
OnProgress = Callable[[int], None]
# It must be picklable, and small: the table is not part of it.
type Task[Result] = Callable[[Ranked, Workers, OnProgress], Result]


class Compute(Protocol):
    @property
    def warnings(self) -> list[str]: ...

    def task_threads(self, task_bytes: int) -> Workers:
        """Threads from which to `run` tasks side by side, if each task takes this much memory."""

    def run[Result](self, task: Task[Result], ranked: Ranked, on_progress: OnProgress) -> Result: ...

    def grow_trees(
        self,
        ranked: Ranked,
        params: ForestParams,
        trees: range,
        on_progress: OnProgress,
        features: Ints | None = None,
        earlier: Forest | None = None,
    ) -> Forest: ...


# Small forests spend much of their time in Python, so only running several at once keeps the threads busy.
# Past this much memory, one forest does that alone.
SIDE_BY_SIDE_BYTES = 256 << 20


def n_tasks_at_once(task_bytes: int, n_threads: int) -> int:
    """How many tasks one machine runs at once."""
    return n_threads if task_bytes * n_threads <= SIDE_BY_SIDE_BYTES else 1


class LocalCompute:
    def __init__(self, workers: Workers) -> None:
        self.warnings: list[str] = []
        self._workers = workers

    def task_threads(self, task_bytes: int) -> Workers:
        return self._workers if n_tasks_at_once(task_bytes, self._workers.n_threads) > 1 else SERIAL

    def run[Result](self, task: Task[Result], ranked: Ranked, on_progress: OnProgress) -> Result:
        return task(ranked, self._workers, on_progress)

    def grow_trees(
        self,
        ranked: Ranked,
        params: ForestParams,
        trees: range,
        on_progress: OnProgress,
        features: Ints | None = None,
        earlier: Forest | None = None,
    ) -> Forest:
        return grow_trees(narrow(ranked, features), params, trees, self._workers, on_progress, earlier)


def narrow(ranked: Ranked, features: Ints | None) -> Ranked:
    """The table with only these features, given in ascending order. None is all of them."""
    if features is None or len(features) == ranked.examples.n_features:
        return ranked
    return ranked.take_features(features)


class Progress:
    """Adds up the amounts that it is called with, and reports the sum as a share of `total`."""

    def __init__(self, total: int, on_progress: Callable[[float], None]) -> None:
        self._total = total
        self._on_progress = on_progress
        self._done = 0.0
        self._lock = threading.Lock()

    def __call__(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            self._on_progress(min(1.0, self._done / self._total))
