"""What the Python client and the command line add to a bare HTTP request, in the caller's CPU seconds.

python -m benchmarks.client [--quick]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import woodlot
from tests.support.server import running_server

SHAPES = [(1, 10), (1000, 10), (500, 5000), (1_000_000, 10)]


def cpu_seconds(work, n_runs):
    """The least of several runs, with any child process's time."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once():
        start = now()
        work()
        return now() - start

    return min(once() for _ in range(n_runs))


def make_frame(n_rows, n_columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_columns))).add_prefix("x")


def ways_to_predict(server, model, frame, path):
    command = [sys.executable, "-m", "woodlot.cli", "predict", model.id, path, "--url", server.url]
    route, polars_frame = f"/models/{model.id}/predict", pl.from_pandas(frame)
    return {
        "httpx, to_parquet and JSON": lambda: server.client.post(route, content=frame.to_parquet()).json(),
        "client, pandas to a list": lambda: model.predict(frame).predictions,
        "client, pandas to pandas": lambda: model.predict(frame).to_pandas(),
        "client, Polars to Polars": lambda: model.predict(polars_frame).to_polars(),
        "client, a path to Arrow": lambda: model.predict(path).to_arrow(),
        "command line": lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL),
    }


def main():
    shapes = SHAPES[:2] if "--quick" in sys.argv else SHAPES
    columns = {}
    with running_server() as server, woodlot.Client(server.url) as client, tempfile.TemporaryDirectory() as folder:
        for n_rows, n_columns in shapes:
            training = make_frame(500, n_columns).assign(y=lambda frame: np.where(frame.x0 > 0, "high", "low"))
            model = client.train(training, target="y", max_depth=4, n_estimators=10)
            frame, path = make_frame(n_rows, n_columns), Path(folder) / "table.parquet"
            frame.to_parquet(path)
            ways = ways_to_predict(server, model, frame, path)
            columns[f"{n_rows:,} x {n_columns:,}"] = {name: cpu_seconds(way, 3) for name, way in ways.items()}
    print(pd.DataFrame(columns).round(4).to_string())


if __name__ == "__main__":
    main()
