"""Seconds from launch to a ready server, with an empty and with a filled kernel cache: python -m benchmarks.startup"""

import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import print_table
from benchmarks.server import running_server
from tests.support.server import PENGUINS, post_table

WARM_REPEATS = 3
HELP_REPEATS = 9


def time_start(kernel_cache: str) -> tuple[float, float, float]:
    """Seconds to /health and to /ready, then for the first training and prediction, which must not compile."""
    launched = time.perf_counter()
    with running_server(ready=False, kernel_cache=kernel_cache) as server:
        live = time.perf_counter()
        while not server.answers("/ready"):
            time.sleep(0.05)
        ready = time.perf_counter()
        model = server.train(PENGUINS, target="species", n_estimators=300)
        post_table(server.client, f"/models/{model['id']}/predict", PENGUINS).raise_for_status()
        return live - launched, ready - launched, time.perf_counter() - ready


def time_help() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "woodlot.cli", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as kernel_cache:
        cold = time_start(kernel_cache)
        warm = map(statistics.median, zip(*(time_start(kernel_cache) for _ in range(WARM_REPEATS)), strict=True))
    print_table(
        ["Kernel cache", "To /health (s)", "To /ready (s)", "First training and prediction (s)"],
        [[name, *(f"{seconds:.2f}" for seconds in times)] for name, times in (("cold", cold), ("warm", warm))],
    )
    print(f"woodlot --help: {statistics.median(time_help() for _ in range(HELP_REPEATS)):.2f} s")


if __name__ == "__main__":
    main()
