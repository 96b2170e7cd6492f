"""How long a large model's first prediction takes after a restart, beside reading its file once."""

import argparse
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from benchmarks.harness import in_turns, print_table
from benchmarks.posting import JSON, Connection
from benchmarks.server import Server
from benchmarks.tables import load

_N_TURNS = 5


def _drop_from_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _time_first_answer(folder: str, path: str, body: bytes) -> float:
    with closing(Server(folder)) as server:
        connection = Connection(server)
        return in_turns({"answer": lambda: connection.post(path, body, JSON)}, 1)["answer"]


def rows(name: str, n_trees: int) -> Iterator[list[Any]]:
    frame, target, _ = load(name)
    body = orjson.dumps({"rows": frame[:1].to_dict("records")})
    with tempfile.TemporaryDirectory() as folder:
        with closing(Server(folder)) as server:
            model = server.train(frame, target=target, preset="classic", n_estimators=n_trees, wait=600)
        file = max(Path(folder).rglob("*forest*"), key=lambda path: path.stat().st_size)
        for place, prepare in (("in the page cache", Path.read_bytes), ("on disk", _drop_from_page_cache)):
            turns = []
            for _ in range(_N_TURNS):
                prepare(file)
                answer = _time_first_answer(folder, f"/models/{model['id']}/predict", body)
                prepare(file)
                turns.append((answer, in_turns({"read": file.read_bytes}, 1)["read"]))
            answer, read = map(statistics.median, zip(*turns, strict=True))
            yield [f"{name}, {n_trees} trees, {place}", file.stat().st_size / 1e6, answer, read, answer / read]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default="flights")
    parser.add_argument("--trees", type=int, default=270)
    arguments = parser.parse_args()
    header = ["Model", "File MB", "First answer s", "Reading the file s", "Times as long"]
    print_table(header, rows(arguments.table, arguments.trees))
