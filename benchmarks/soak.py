"""The server under sustained load.

python -m benchmarks.soak mixed [--seconds 300]   errors and memory while every kind of request runs at once
python -m benchmarks.soak latency                 one-row predictions beside a large training, and a first prediction
python -m benchmarks.soak pressure [--seconds 300] [--gib 2]
    one-row predictions beside requests that unpack to gigabytes, stall or are abandoned. The server is told its
    memory, and is killed, as a container would be, if it and its helpers ever take more. Exits with 1 on a miss.
"""

import argparse
import gzip
import http.client
import json
import math
import multiprocessing
import random
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import closing, suppress

import httpx
import numpy as np
import psutil

from benchmarks.harness import print_table
from benchmarks.server import Server, post_table, running_server
from benchmarks.tables import classes
from tests.support.sockets import read_reply, send
from woodlot.limits import GIB, MIB

CACHE_BYTES = 100 * MIB  # small enough for models to be evicted and loaded again all along
N_MODELS_KEPT = 20
STALL_SECONDS = 30  # the server's default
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


def one_row_milliseconds(port: int, model_id: str, body: str, go_on: Callable[[], bool]) -> list[float]:
    """One request every 2 ms or so, by the lightest client at hand, since it shares the server's processors."""
    times = []
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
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
        phases = {"Idle": one_row_milliseconds(server.port, small, body, lambda: time.monotonic() < end)}
        training = pool.submit(server.train, table, target="y", n_estimators=300, wait=600)
        phases["From the upload of a large table until its model is ready"] = one_row_milliseconds(
            server.port, small, body, lambda: not training.done()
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


class HeavyLoad:
    """Each public method is one client's turn. All that they send is within the limits on a single request."""

    def __init__(self, server: Server) -> None:
        self.replies: list[tuple[str, object]] = []
        self._server = server
        frame = classes(20_000, 12, 6).frame
        self.model = server.train(frame, target="y", n_estimators=100, min_samples_leaf=1)["id"]
        self.row = json.dumps({"rows": frame[:1].to_dict("records")})
        self._path, self._table = f"/models/{self.model}/predict", frame[:5_000].to_parquet()
        self._rows = frame.to_json(orient="records").encode()[1:-1]
        header = ",".join(frame.columns.drop("y")).encode()
        line = b"\n" + b",".join([b"1"] * (frame.shape[1] - 1))
        self._gzipped = [gzip.compress(header + line * (size // len(line))) for size in (230 * MIB, 20 * MIB)]
        self._wordy = server.train({"x": range(40), "y": ["a" * 10_000, "b" * 10_000] * 20}, target="y")["id"]

    def twelve_gzipped_files(self) -> None:
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda body: self._post("gzipped CSV", self._path, body), self._gzipped * 6))

    def huge_json(self) -> None:
        for size in (234_000_000, 30_000_000):
            rows = b",".join([self._rows] * (size // len(self._rows)))
            self._post(f"{size // 10**6} MB of JSON", self._path, b'{"rows": [%b]}' % rows)

    def long_labels(self) -> None:
        self._post("long labels", f"/models/{self._wordy}/predict", b"x\n" + b"1\n" * 500_000)
        time.sleep(1)

    def hundred_stalled_uploads(self) -> None:
        sent = b"x,y\n" + b"1,2\n" * 1_800_000
        self._wait_until_dropped(
            "stalled upload", [send(self._server, "POST /models?target=y", sent, 50 * MIB) for _ in range(100)]
        )

    def twelve_unread_replies(self) -> None:
        head, body = f"POST /models/{self._wordy}/predict", b"x\n" + b"1\n" * 7_000
        connections = [send(self._server, head, body) for _ in range(12)]
        time.sleep(STALL_SECONDS * 1.5)
        self._wait_until_dropped("unread reply", connections)

    def four_abandoned_explanations(self) -> None:
        connections = [send(self._server, f"POST /models/{self.model}/explain", self._table) for _ in range(4)]
        time.sleep(1)
        for connection in connections:
            connection.close()
        time.sleep(4)

    def _post(self, kind: str, path: str, body: bytes) -> None:
        reply = self._server.client.post(path, content=body)
        self.replies.append((kind, reply.status_code))

    def _wait_until_dropped(self, kind: str, connections: list[socket.socket]) -> None:
        for connection in connections:
            with connection:
                try:
                    self.replies.append((kind, read_reply(connection)[0]))
                except http.client.HTTPException, ConnectionError:
                    self.replies.append((kind, "dropped"))


def one_row_until(port: int, model_id: str, body: str, end: float) -> list[float]:
    return one_row_milliseconds(port, model_id, body, lambda: time.monotonic() < end)


def private_bytes(process: psutil.Process) -> int:
    """With its children's, and without mapped files, which the system can drop."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            memory = each.memory_info()
            total += memory.rss - memory.shared
    return total


def pressure(seconds: float, cap: int) -> bool:
    spawning = multiprocessing.get_context("spawn")  # the timed client must not share this process's GIL
    with (
        running_server(max_memory_bytes=cap) as server,
        ProcessPoolExecutor(1, spawning) as apart,
        ThreadPoolExecutor(6) as pool,
    ):
        load, process = HeavyLoad(server), psutil.Process(server.process.pid)
        apart.submit(one_row_until, server.port, load.model, load.row, 0).result()
        end = time.monotonic() + seconds

        def repeat(turn: Callable[[], None]) -> None:
            while time.monotonic() < end and server.process.poll() is None:
                try:
                    turn()
                except httpx.TransportError, OSError:
                    load.replies.append((turn.__name__, "no reply"))

        timed = apart.submit(one_row_until, server.port, load.model, load.row, end)
        turns = [getattr(load, name) for name in vars(HeavyLoad) if not name.startswith("_")]
        clients, peak = [pool.submit(repeat, turn) for turn in turns], 0
        while wait(clients, timeout=0.05).not_done and server.process.poll() is None:
            if (peak := max(peak, private_bytes(process))) > cap:
                server.kill()
        survived = server.process.poll() is None
        times = timed.result() if survived else [math.inf]
    for client in clients:
        client.result()
    counts = Counter((kind, str(status)) for kind, status in load.replies)
    print_table(["Request", "Status", "Count"], ([*key, n] for key, n in sorted(counts.items())))
    median, p99, slowest = np.percentile(times, [50, 99, 100]).tolist()
    print_table(
        ["Survived", "Peak MiB", "One-row requests", "p50 ms", "p99 ms", "Slowest ms"],
        [[str(survived), peak // MIB, len(times), median, p99, slowest]],
    )
    return survived and p99 < 50 and not {"500", "no reply"} & {status for _, status in counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["mixed", "latency", "pressure"])
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--gib", type=float, default=2)
    arguments = parser.parse_args()
    if arguments.part == "mixed":
        mixed(arguments.seconds)
    elif arguments.part == "latency":
        latency()
    else:
        sys.exit(not pressure(arguments.seconds, int(arguments.gib * GIB)))


if __name__ == "__main__":
    main()
