"""The server under sustained load.

python -m benchmarks.soak mixed [--seconds 300]   errors and memory while every kind of request runs at once
python -m benchmarks.soak latency                 one-row predictions beside a large training, and a first prediction
"""

import argparse
import http.client
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import psutil

from benchmarks.harness import print_table
from benchmarks.server import Server, post_table, running_server
from benchmarks.tables import classes
from woodlot.limits import MIB

CACHE_BYTES = 100 * MIB  # small enough for models to be evicted and loaded again all along
N_MODELS_KEPT = 20
DIAGNOSTICS = (
    *("oob", "oob/predictions", "importance", "partial-dependence?feature=x0", "trees/0"),
    *("proximity?limit=20", "proximity/neighbors?limit=100", "proximity/outliers", "report"),
)


class MixedLoad:
    """Each public method is one client's turn."""

    def __init__(self, server: Server) -> None:
        self.replies: list[tuple[str, int]] = []
        self._client = server.client
        self._chance = random.Random(0)
        frame = classes(5_000, 12, 6).frame
        self._table, self._row = frame.to_parquet(index=False), frame[:1].to_dict("records")
        self._models: list[str] = []  # oldest first
        self._in_use = threading.Lock()  # keeps the oldest model from being deleted under a client that named it
        self.replace_model()

    def predict_one_row(self) -> None:
        self._note("one row", post_table(self._client, "/models/live/predict", self._row))

    def predict_table(self) -> None:
        self._note("5,000 rows", post_table(self._client, "/models/live/predict", self._table))
        self._note("list", self._client.get("/models?limit=10"))

    def diagnose(self) -> None:
        with self._in_use:
            path = f"/models/{self._chance.choice(self._models)}/{self._chance.choice(DIAGNOSTICS)}"
            self._note("diagnostic", self._client.get(path))
        time.sleep(0.01)

    def replace_model(self) -> None:
        reply = self._note("train", post_table(self._client, "/models?wait=300", self._table, target="y"))
        if reply.status_code == 201:
            self._models.append(reply.json()["id"])
            self._note("alias", self._client.put("/aliases/live", json={"model_id": self._models[-1]}))
        if len(self._models) > N_MODELS_KEPT:
            with self._in_use:
                self._note("delete", self._client.delete(f"/models/{self._models.pop(0)}"))

    def start_and_cancel(self) -> None:
        reply = self._note("train", post_table(self._client, "/models?wait=0", self._table, target="y"))
        time.sleep(self._chance.uniform(0, 0.5))
        if reply.is_success:
            self._note("delete", self._client.delete(reply.headers["Location"]))
        time.sleep(1)

    def _note(self, kind: str, reply: httpx.Response) -> httpx.Response:
        self.replies.append((kind, reply.status_code))
        return reply


def mixed(seconds: float) -> None:
    with running_server(max_cache_bytes=CACHE_BYTES) as server, ThreadPoolExecutor(6) as pool:
        load, process, start = MixedLoad(server), psutil.Process(server.process.pid), time.monotonic()

        def repeat(turn: Callable[[], None]) -> None:
            while time.monotonic() < start + seconds:
                try:
                    turn()
                except httpx.TransportError:
                    load.replies.append(("no reply", 599))

        def samples() -> Iterator[list[object]]:
            for tenth in range(1, 11):
                time.sleep(max(0, start + seconds * tenth / 10 - time.monotonic()))
                n_errors = sum(status >= 400 for _, status in load.replies)
                resources = [process.memory_info().rss // MIB, process.num_threads(), process.num_fds()]
                yield [round(seconds * tenth / 10), len(load.replies), n_errors, *resources]

        turns = (load.predict_one_row, load.predict_table, load.diagnose, load.replace_model, load.start_and_cancel)
        clients = [pool.submit(repeat, turn) for turn in (*turns, load.predict_one_row)]
        print_table(["Seconds", "Requests", "Errors", "Resident MiB", "Threads", "Open files"], samples())
        for client in clients:
            client.result()
    print_table(["Request", "Status", "Count"], ([*key, n] for key, n in sorted(Counter(load.replies).items())))


def one_row_milliseconds(server: Server, model_id: str, body: str, go_on: Callable[[], bool]) -> list[float]:
    """One request every 2 ms or so, by the lightest client at hand, since it shares the server's processors."""
    times = []
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        while go_on():
            start = time.perf_counter()
            connection.request(
                "POST", f"/models/{model_id}/predict", body.encode(), {"Content-Type": "application/json"}
            )
            reply = connection.getresponse()
            text = reply.read()
            times.append(1000 * (time.perf_counter() - start))
            if reply.status != 200:
                raise RuntimeError(text)
            time.sleep(0.002)
    return times


def latency() -> None:
    frame = classes(250_000, 28, 14).frame
    table, body = frame.to_parquet(index=False), json.dumps({"rows": frame[:1].to_dict("records")})
    with running_server() as server, ThreadPoolExecutor(1) as pool:
        small = server.train(frame[:5_000], target="y", n_estimators=300)["id"]
        end = time.monotonic() + 3
        phases = {"Idle": one_row_milliseconds(server, small, body, lambda: time.monotonic() < end)}
        training = pool.submit(server.train, table, target="y", n_estimators=300, wait=600)
        phases["From the upload of a large table until its model is ready"] = one_row_milliseconds(
            server, small, body, lambda: not training.done()
        )
        print_table(
            ["One-row predictions", "Requests", "p50 ms", "p99 ms", "Slowest ms"],
            ([name, len(times), *np.percentile(times, [50, 99, 100]).tolist()] for name, times in phases.items()),
        )
        large = training.result()
        server.stop()
        with closing(Server(server.data_dir)) as restarted:
            start = time.perf_counter()
            restarted.client.post(f"/models/{large['id']}/predict", content=body).raise_for_status()
            first_seconds = time.perf_counter() - start
    print_table(
        ["Large model: rows", "Seconds growing", "Trees on disk, MiB", "First prediction after a restart, seconds"],
        [[large["n_rows"], large["timings"]["grow"], large["tree_bytes"] // MIB, first_seconds]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["mixed", "latency"])
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    if arguments.part == "mixed":
        mixed(arguments.seconds)
    else:
        latency()


if __name__ == "__main__":
    main()
