"""What HTTP adds to a large prediction, and how long a large model's first prediction takes after a restart."""

import argparse
import gc
import http.client
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import in_turns, print_table
from benchmarks.server import Server, running_server
from benchmarks.tables import load
from woodlot.container import available_threads
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits
from woodlot.model.training import train
from woodlot.server.api.formats import CSV, PARQUET
from woodlot.server.store.model_store import FOREST_FILE
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.reading import read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions, ReadOptions

N_ROWS = 100_000
MOST_TRAINING_ROWS = 50_000
JSON = "application/json"


def post(server: Server, path: str, body: bytes, media_type: str) -> None:
    """With the standard library's client, which adds the least time of its own. The reply is in the same format."""
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", path, body, {"Content-Type": media_type, "Accept": media_type})
        reply = connection.getresponse()
        content = reply.read()
    if reply.status != 200:
        raise RuntimeError(content)


def engine_alone(training: pd.DataFrame, target: str, batch: pd.DataFrame, n_trees: int) -> Callable[[], Any]:
    """The server's very model, called in this process on rows that are already encoded."""
    limits, workers = Limits(), Workers(available_threads())
    training_table, batch_table = (
        read_table(frame.to_parquet(index=False), ReadOptions(), limits) for frame in (training, batch)
    )
    dataset, _ = build_dataset(training_table, ColumnOptions(target=target), limits)
    model = train(dataset, resolve(ForestOptions(n_estimators=n_trees, random_state=0), dataset, limits), workers)
    return partial(model.forest.predict, Encoder(dataset.spec).encode(batch_table).x, workers)


def bodies(batch: pd.DataFrame) -> Iterator[tuple[str, str, bytes, Callable[[bytes], Any]]]:
    """Each format's name, media type, body and bare parser."""
    yield "Parquet", PARQUET, batch.to_parquet(index=False), lambda body: pa.parquet.read_table(pa.BufferReader(body))
    yield "CSV", CSV, batch.to_csv(index=False).encode(), lambda body: pa.csv.read_csv(pa.BufferReader(body))
    yield "JSON objects", JSON, orjson.dumps({"rows": batch.to_dict("records")}), orjson.loads
    lists = {"columns": list(batch), "rows": batch.to_dict("split")["data"]}
    yield "JSON lists", JSON, orjson.dumps(lists), orjson.loads


def batch_rows(server: Server, name: str, n_trees: int, repeats: int) -> Iterator[list[Any]]:
    frame, target, _ = load(name)
    training = frame.sample(min(len(frame), MOST_TRAINING_ROWS), random_state=0)
    batch = frame.drop(columns=target).sample(N_ROWS, replace=len(frame) < N_ROWS, random_state=1)
    path = f"/models/{server.train(training, target=target, n_estimators=n_trees, wait=600)['id']}/predict"
    engine = engine_alone(training, target, batch, n_trees)
    for form, media_type, body, parse in bodies(batch):
        calls = {"http": partial(post, server, path, body, media_type), "engine": engine, "parse": partial(parse, body)}
        gc.freeze()  # or the bare parse would pay for collections that walk this process's tables
        seconds = in_turns(calls, repeats)
        ratio = seconds["http"] / (seconds["engine"] + seconds["parse"])
        yield [name, form, len(body) / 1e6, *seconds.values(), ratio]


def first_prediction_row(name: str, n_trees: int) -> list[Any]:
    frame, target, _ = load(name)
    body = orjson.dumps({"rows": frame[:1].to_dict("records")})
    with tempfile.TemporaryDirectory() as folder:
        with closing(Server(folder)) as server:
            model = server.train(frame, target=target, n_estimators=n_trees, wait=600)
        seconds = []
        for from_disk in (False, True):
            if from_disk:
                _drop_from_page_cache(Path(folder))
            with closing(Server(folder)) as server:
                started = time.perf_counter()
                post(server, f"/models/{model['id']}/predict", body, JSON)
                seconds.append(time.perf_counter() - started)
        _drop_from_page_cache(Path(folder))
        bare_read = in_turns({"read": next(Path(folder).rglob(FOREST_FILE)).read_bytes}, 1)["read"]
    return [name, n_trees, model["tree_bytes"] / 1e6, *seconds, bare_read]


def _drop_from_page_cache(folder: Path) -> None:
    if hasattr(os, "posix_fadvise"):
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="*", default=["spam", "diamonds", "flights"])
    parser.add_argument("--large", nargs="*", default=["flights"], help="tables for the first prediction")
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    with running_server() as server:
        print_table(
            [f"{N_ROWS:,} rows", "Format", "MB", "HTTP s", "Engine s", "Parse s", "HTTP / (engine + parse)"],
            (row for name in arguments.tables for row in batch_rows(server, name, arguments.trees, arguments.repeats)),
        )
    print_table(
        ["First prediction", "Trees", "MB on disk", "File cached s", "From disk s", "Bare read from disk s"],
        (first_prediction_row(name, arguments.trees) for name in arguments.large),
    )


if __name__ == "__main__":
    main()
