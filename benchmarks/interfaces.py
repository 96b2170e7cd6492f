"""Each feature through each interface, on tables of one size and of ten times that.

    python -m benchmarks.interfaces [ROWSxFEATURES ...]

Every interface trains a default model of its own, so each call is a first one and pays for what it caches.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import woodlot
from benchmarks.harness import in_turns, print_table
from benchmarks.server import Server, post_table, running_server
from benchmarks.tables import classes

SIZES = ["2000x12", "20000x12", "200000x12", "300x500", "300x5000"]
N_TREES = 100
ROWS_EXPLAINED = 10
_ON_NEW_ROWS = ("predict", "evaluate", "drift")

Calls = dict[str, Callable[[], object]]


def make_frame(n_rows: int, n_features: int) -> pd.DataFrame:
    """Rounded numbers, two categories, a count and some gaps."""
    frame, random = classes(n_rows, n_features, 8).frame.round(4), np.random.default_rng(0)
    shops = np.char.add("shop ", np.array(list("abcdefghijklmnopqrst"))[frame.x0.rank(pct=True).mul(19).astype(int)])
    gappy = frame.x3.mask(random.random(n_rows) < 0.1)
    return frame.assign(x0=shops, x1=np.where(frame.x1 > 0, "yes", "no"), x2=frame.x2.abs().astype(int), x3=gappy)


def python_calls(library: Any, frames: dict[str, pd.DataFrame], folder: Path) -> Calls:
    """`library` is the package or a client."""
    models: list[Any] = []
    load = woodlot.load if library is woodlot else library.import_model
    return {
        "train": lambda: models.append(library.train(frames["training"], target="y", n_estimators=N_TREES)),
        **{name: lambda name=name: getattr(models[0], name)(frames["new"]) for name in _ON_NEW_ROWS},
        "explain": lambda: models[0].explain(frames["few"]),
        "report": lambda: models[0].report(),
        "retrain": lambda: models.append(models[0].retrain(frames["new"], append=True)),
        "compare": lambda: models[0].compare(frames["new"], against=models[1]),
        "export": lambda: models[0].save(folder / "bundle"),
        "import": lambda: load(folder / "bundle"),
    }


def http_calls(server: Server, folder: Path, suffix: str) -> Calls:
    """Files in a form, as `curl -F` and the pages send them."""
    ids, bundles = [], []

    def post(path: str, name: str, **options: Any) -> Any:
        return post_table(server.client, path, folder / f"{name}.{suffix}", **options).raise_for_status()

    def get(route: str) -> bytes:
        return server.client.get(f"/models/{ids[0]}/{route}").raise_for_status().content

    def make(path: str, name: str, **options: Any) -> None:
        ids.append(post(path, name, wait=3600, **options).json()["id"])

    return {
        "columns": lambda: post("/columns", "training"),
        "train": lambda: make("/models", "training", target="y", n_estimators=N_TREES),
        **{name: lambda name=name: post(f"/models/{ids[0]}/{name}", "new") for name in _ON_NEW_ROWS},
        "explain": lambda: post(f"/models/{ids[0]}/explain", "few"),
        "report": lambda: get("report"),
        "retrain": lambda: make(f"/models/{ids[0]}/retrain", "new", append=True),
        "compare": lambda: post(f"/models/{ids[0]}/compare", "new", against=ids[1]),
        "export": lambda: bundles.append(get("export?format=woodlot")),
        "import": lambda: server.client.post("/models/import", content=bundles[0]).raise_for_status(),
        "model's page": lambda: server.client.get("/", params={"model": ids[1]}).raise_for_status(),
        "page's download": lambda: post(f"/pages/{ids[0]}/predictions.csv", "new"),
    }


def command_calls(server: Server, folder: Path) -> Calls:
    def run(*arguments: str) -> Callable[[], object]:
        command = [sys.executable, "-m", "woodlot.cli", *arguments, "--url", server.url]
        return lambda: subprocess.run(command, check=True, cwd=folder, capture_output=True)

    return {
        "train": run("train", "training.csv", "--target", "y", "--trees", str(N_TREES), "--alias", "first"),
        **{name: run(name, "first", "new.csv") for name in _ON_NEW_ROWS},
        "explain": run("explain", "first", "few.csv"),
        "report": run("report", "first"),
        "retrain": run("retrain", "first", "new.csv", "--append", "--alias", "second"),
        "compare": run("compare", "first", "new.csv", "--against", "second"),
        "export": run("export", "first", "--format", "woodlot", "-o", "exported"),
        "import": run("import", "exported"),
    }


def time_all(server: Server, size: str) -> dict[str, dict[str, float]]:
    """Seconds by interface and feature. A quarter as many rows again are new ones."""
    n_rows, n_features = map(int, size.split("x"))
    frame = make_frame(n_rows * 5 // 4, n_features)
    frames = {"training": frame[:n_rows], "new": frame[n_rows:], "few": frame[-ROWS_EXPLAINED:]}
    with tempfile.TemporaryDirectory() as name, woodlot.Client(server.url) as client:
        folder = Path(name)
        for part, rows in frames.items():
            rows.to_csv(folder / f"{part}.csv", index=False)
            rows.to_json(folder / f"{part}.json", orient="records")
        interfaces = {
            "Python": python_calls(woodlot, frames, folder),
            "Client": python_calls(client, frames, folder),
            "HTTP, CSV": http_calls(server, folder, "csv"),
            "HTTP, JSON": http_calls(server, folder, "json"),
            "Command": command_calls(server, folder),
        }
        return {interface: in_turns(calls, 1) for interface, calls in interfaces.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    with running_server() as running:
        time_all(running, "200x12")  # so that no library's first call is timed
        for each in parser.parse_args().sizes:
            seconds = time_all(running, each)
            rows = ([name, *(own.get(name, "") for own in seconds.values())] for name in seconds["HTTP, CSV"])
            print_table([each, *seconds], rows)
