"""What runs on a Dask worker."""

import functools
from dataclasses import dataclass, field
from typing import Any

from distributed import get_worker
from numpy.typing import NDArray

from woodlot.forest.archive import ENGINE_VERSION, to_arrays
from woodlot.forest.arrays import Ints
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.forest.workers import Workers
from woodlot.search.compute import LocalCompute, OnProgress, Result, Task


@dataclass(frozen=True, eq=False)
class GrowTrees:
    params: ForestParams
    trees: range
    features: Ints | None

    def __call__(self, ranked: Ranked, workers: Workers, on_progress: OnProgress) -> dict[str, NDArray[Any]]:
        return to_arrays(LocalCompute(workers).grow_trees(ranked, self.params, self.trees, on_progress, self.features))


@dataclass(frozen=True, eq=False)
class TableCopy:
    key: str  # its name in the worker's memory
    ranked: Ranked = field(repr=False)  # so that no log of a failed task can hold its contents


def run_task(task: Task[Result], table: TableCopy, engine_version: int) -> tuple[Result, int]:
    """The task's result, and the number of trees that it grew."""
    if engine_version != ENGINE_VERSION:
        raise RuntimeError("This worker and the server run different releases of Woodlot.")
    worker = get_worker()
    counts: list[int] = []

    def on_progress(n_trees: int) -> None:
        # Dask can't interrupt a task, but it does free the table when its job is cancelled or its server dies.
        if table.key not in worker.data:
            raise RuntimeError("The job has ended.")
        counts.append(n_trees)

    return task(table.ranked, _threads(worker.state.nthreads), on_progress), sum(counts)


_threads = functools.cache(Workers)
