"""What training costs besides time, and how its time scales.

python -m benchmarks.resources [size] [scaling]
"""

import functools
import math
import pickle
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import sklearn.ensemble

import woodlot.sklearn
from benchmarks import tables
from benchmarks.engine import N_TREES, estimator
from benchmarks.harness import in_turns, print_table
from woodlot.forest.archive import to_arrays

_MB = 1e6


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def _peak_of(run: Callable[[], object]) -> tuple[object, int]:
    """The result, and the most resident memory that getting it added. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_bytes("VmRSS")
    return run(), _status_bytes("VmHWM") - before


def _measure(name: str, ours: bool) -> tuple[int, int]:
    """Bytes on disk, and at the peak. It needs a process of its own, as freed memory gets used again."""
    table = tables.with_categories(tables.load(name))
    x, y = tables.as_numbers(table)
    forest = estimator(woodlot.sklearn if ours else sklearn.ensemble, table, 1).fit(x[:100], y[:100])
    _, peak = _peak_of(lambda: forest.set_params(n_estimators=N_TREES).fit(x, y))
    if not ours:
        return len(pickle.dumps(forest)), peak
    model = woodlot.train(table.frame, target=table.target, task=table.task, preset="classic", n_estimators=N_TREES)
    return sum(array.nbytes for array in to_arrays(model.trained.forest).values()), peak


def size() -> None:
    def rows() -> Iterator[list[object]]:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            for name in ("email", "diamonds", "many-classes", "voters", "flights"):
                (disk, peak), (peer_disk, peer_peak) = pool.map(_measure, [name, name], [True, False])
                yield [
                    name,
                    disk / _MB,
                    peer_disk / _MB,
                    disk / peer_disk,
                    peak / _MB,
                    peer_peak / _MB,
                    peak / peer_peak,
                ]

    print_table(["Table", "Trees MB", "Pickle MB", "Share", "Peak MB", "scikit-learn's", "Share"], rows())


def scaling() -> None:
    runs = {}
    for n_rows in (100_000, 1_000_000):
        table = tables.classes(n_rows, 28, 14)
        for n_threads in (1, 2):
            forest = estimator(woodlot.sklearn, table, 24).set_params(n_jobs=n_threads)
            runs[n_rows, n_threads] = functools.partial(forest.fit, *tables.as_numbers(table))
    seconds = in_turns(runs)
    print_table(
        ["Rows x 28, 24 trees", "One thread s", "Two threads s", "Speed-up", "ns per n log2 n, a tree"],
        [
            [n, seconds[n, 1], seconds[n, 2], seconds[n, 1] / seconds[n, 2], seconds[n, 1] / 24e-9 / n / math.log2(n)]
            for n in (100_000, 1_000_000)
        ],
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["size", "scaling"]:
        {"size": size, "scaling": scaling}[part]()
