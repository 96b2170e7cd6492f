"""The time and the server memory that each diagnostic route takes, through HTTP.

    python -m benchmarks.routes [TABLE ...]

A table is a name with an optional number of rows, such as `flights:30000`. Each gets a default model and then a fresh
server, so that memory left over from training hides nothing. The routes run in the order shown, and one that comes
later uses what an earlier one cached: the first proximity route pays for the leaf index, unless the model is
small enough for the report to have built it, along with the outlier scores.
"""

import argparse
import contextlib
import tempfile
import threading
import time
from collections.abc import Callable, Iterator

import httpx
import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import print_table
from benchmarks.server import Server, post_table
from benchmarks.tables import Table, load

DEFAULT_TABLES = ["penguins", "diamonds", "flights:30000", "flights:300000", "easy:30000", "easy:300000"]
N_TREES = 300
ROWS_POSTED = 100
ROWS_EXPLAINED = 10
MEGABYTE = 1e6


def easy(n_rows: int) -> Table:
    """Two classes far apart, so that a leaf holds much of its class. One cell in a hundred is a gap."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=n_rows)
    x = random.normal(size=(n_rows, 8))
    x[:, :4] += 6 * y[:, None]
    x[random.random(x.shape) < 0.01] = np.nan
    return Table(pd.DataFrame(x).add_prefix("x").assign(y=y), "y", "classification")


def choose(name: str) -> Table:
    name, _, n_rows = name.partition(":")
    if name == "easy":
        return easy(int(n_rows or 300_000))
    table = load(name)
    return table._replace(frame=table.frame.sample(int(n_rows), random_state=0)) if n_rows else table


def requests(table: Table, feature: str) -> list[tuple[str, pd.DataFrame | None]]:
    """Each route, with the table that is posted to it, if any."""
    posted = table.frame.head(ROWS_POSTED)
    square = ",".join(map(str, range(100)))
    only_for_task = {
        "classification": [("oob/thresholds", None), ("proximity/prototypes", None)],
        "regression": [("oob/predictions?quantiles=0.05,0.95", None), ("predict?quantiles=0.05,0.95", posted)],
    }
    return [
        ("report", None),
        ("oob", None),
        ("oob/predictions?sort=worst", None),
        ("importance?method=permutation", None),
        ("importance?method=impurity", None),
        (f"partial-dependence?feature={feature}", None),
        ("trees/0", None),
        ("evaluate", posted),
        ("explain", posted.head(ROWS_EXPLAINED)),
        ("export?format=onnx", None),
        ("proximity?kind=all", None),
        ("proximity?kind=oob", None),
        ("proximity?kind=gap", None),
        (f"proximity?kind=gap&rows={square}", None),
        ("proximity/neighbors", None),
        ("proximity/neighbors", posted),
        ("proximity/outliers", None),
        ("proximity/outliers", posted),
        ("proximity/embedding", None),
        ("proximity/clusters?n_clusters=5", None),
        *only_for_task[table.task],
        ("impute", posted.assign(**{feature: None})),
        ("imputed", None),
    ]


def measure(process: psutil.Process, send: Callable[[], httpx.Response]) -> tuple[httpx.Response, float, int]:
    """The reply, its seconds, and the most memory that the process held meanwhile."""
    peak, done = process.memory_info().rss, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        start = time.perf_counter()
        reply = send()
        seconds = time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    return reply, seconds, max(peak, process.memory_info().rss)


def run_routes(server: Server, url: str, table: Table, feature: str, only: list[str]) -> Iterator[list[object]]:
    process = psutil.Process(server.process.pid)
    post_table(server.client, f"{url}/predict", table.frame.head(10_000)).raise_for_status()  # loads the forest
    loaded = process.memory_info().rss
    for route, posted in requests(table, feature):
        if only and not route.startswith(tuple(only)):
            continue

        def send(route: str = route, posted: pd.DataFrame | None = posted) -> httpx.Response:
            path = f"{url}/{route}"
            return server.client.get(path) if posted is None else post_table(server.client, path, posted)

        before = process.memory_info().rss
        reply, seconds, peak = measure(process, send)
        name = f"{'GET' if posted is None else 'POST'} /{route[:36]}"
        outcome = "" if reply.is_success else f" ({reply.status_code} `{reply.json()['code']}`)"
        sizes = [round(n_bytes / MEGABYTE) for n_bytes in (peak - before, peak - loaded)]
        yield [f"`{name}`{outcome}", seconds, *sizes, len(reply.content) / MEGABYTE]


def run_table(name: str, only: list[str]) -> None:
    table = choose(name)
    with tempfile.TemporaryDirectory(prefix="woodlot-") as folder:
        with contextlib.closing(Server(folder)) as server:
            model = server.train(table.frame, target=table.target, task=table.task, n_estimators=N_TREES, wait=300)
        print(f"{name}: {model['n_rows']:,} rows, {N_TREES} trees, {model['size_bytes'] / MEGABYTE:,.0f} MB stored\n")
        feature = next(feature["name"] for feature in model["features"] if feature["type"] == "number")
        with contextlib.closing(Server(folder)) as server:
            header = ["Route", "Seconds", "MB added", "MB above the loaded model", "MB in the reply"]
            print_table(header, run_routes(server, f"/models/{model['id']}", table, feature, only))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=DEFAULT_TABLES)
    parser.add_argument("--only", nargs="+", default=[], metavar="PREFIX", help="just the routes that start so")
    arguments = parser.parse_args()
    for name in arguments.tables:
        run_table(name, arguments.only)


if __name__ == "__main__":
    main()
