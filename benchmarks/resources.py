"""What training costs besides time, and how its time scales.

python -m benchmarks.resources [size] [scaling]
"""

import functools
import math
import pickle
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import sklearn.ensemble

from benchmarks import tables
from benchmarks.engine import N_THREADS, N_TREES, fit, peer_like
from benchmarks.harness import in_turns, print_table
from tests.support.examples import grow as train
from woodlot.forest.archive import to_arrays
from woodlot.forest.workers import SERIAL, Workers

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
    stump = fit(table, SERIAL, n_estimators=1, max_depth=1)
    if ours:
        params = replace(stump.params, n_estimators=N_TREES, max_depth=None)
        model, peak = _peak_of(lambda: train(stump.dataset, params, Workers(N_THREADS)))
        return sum(array.nbytes for array in to_arrays(model.forest).values()), peak
    x, y = tables.as_numbers(table)
    forest, peak = _peak_of(lambda: peer_like(stump, sklearn.ensemble).set_params(n_estimators=N_TREES).fit(x, y))
    return len(pickle.dumps(forest)), peak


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
        model = fit(tables.classes(n_rows, 28, 14), Workers(2), n_estimators=24)
        for n_threads in (1, 2):
            runs[n_rows, n_threads] = functools.partial(train, model.dataset, model.params, Workers(n_threads))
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
