"""What HTTP adds to a large prediction, in each format."""

import argparse
import gc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import woodlot
from benchmarks.harness import in_turns, print_table
from benchmarks.posting import CSV, JSON, PARQUET, Connection
from benchmarks.server import Server, running_server
from benchmarks.tables import load
from woodlot.tables.options import ReadOptions

N_ROWS = 100_000
MOST_TRAINING_ROWS = 50_000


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
    trained = server.train(training, target=target, preset="classic", n_estimators=n_trees, wait=600)
    path, post = f"/models/{trained['id']}", Connection(server).post
    model = woodlot.load(server.client.get(f"{path}/export?format=woodlot").content)
    x = model.encoder.read(batch.to_parquet(index=False), ReadOptions(), model.limits).x
    engine = partial(model.forest.predict, x, model.workers)
    for form, media_type, body, parse in bodies(batch):
        calls = {
            "http": partial(post, f"{path}/predict", body, media_type),
            "engine": engine,
            "parse": partial(parse, body),
        }
        gc.freeze()  # or the bare parse would pay for collections that walk this process's tables
        seconds = in_turns(calls, repeats)
        ratio = seconds["http"] / (seconds["engine"] + seconds["parse"])
        yield [name, form, len(body) / 1e6, *seconds.values(), ratio]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="*", default=["caravan", "diamonds", "flights"])
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    with running_server() as server:
        print_table(
            [f"{N_ROWS:,} rows", "Format", "MB", "HTTP s", "Engine s", "Parse s", "HTTP / (engine + parse)"],
            (row for name in arguments.tables for row in batch_rows(server, name, arguments.trees, arguments.repeats)),
        )


if __name__ == "__main__":
    main()
