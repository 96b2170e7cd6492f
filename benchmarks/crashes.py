"""Disturb an installation while clients train, grow, tune and delete models, then account for every job.

python -m benchmarks.crashes [kills | postgres | replicas | backups | cold] [--rounds N] [--seed 0]

kills     one server on a data folder is killed at random moments
postgres  the same, on PostgreSQL
replicas  two replicas on PostgreSQL and MinIO are killed by turns, and MinIO goes away in every fifth round
backups   a busy server is backed up at random moments, and each backup is restored
cold      the seconds from starting a replica with an empty disk to its first answer from an alias
"""

import argparse
import os
import random
import secrets
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import httpx
import psycopg
from obstore.store import S3Store

from benchmarks.harness import print_table
from benchmarks.server import Server, post_table, running_server, wait_until
from benchmarks.tables import classes
from tests.support.postgres import postgres_database
from tests.support.s3 import ObjectStore

SIZES = (5, 40, 150)  # trees: the small jobs put many kills in the moments of storing, the large ones in training
TUNING = {"grid": {"max_depth": [3, 6]}, "validation_folds": 0}
N_CLIENTS = 3
LONGEST_LIFE_SECONDS = 1.0

FRAME = classes(4_000, 12, 6).frame
TABLE, PROBE = FRAME.to_parquet(index=False), FRAME[:50].to_parquet(index=False)


@dataclass
class Ledger:
    """What clients were told, which the server must honour."""

    accepted: set[str] = field(default_factory=set)
    deletes_sent: set[str] = field(default_factory=set)
    deletes_confirmed: set[str] = field(default_factory=set)
    unexpected: list[str] = field(default_factory=list)
    n_retries: int = 0


@dataclass
class Client:
    servers: list[Server]
    ledger: Ledger
    chance: random.Random
    stop: threading.Event

    def work(self) -> None:
        ledger, chance = self.ledger, self.chance
        while not self.stop.is_set():
            n_trees = chance.choice(SIZES)
            options = recipe(n_trees) | {"wait": chance.choice((0, 5))}
            model = self.submit(partial(post_table, path="/models", table=TABLE), options)
            if model and model["status"] == "ready" and n_trees == SIZES[0]:
                route, options = chance.choice([("grow", {"n_estimators": SIZES[1]}), ("tune", TUNING)])
                self.submit(partial(post_json, path=f"/models/{model['id']}/{route}"), options | {"wait": 0})
            if model and chance.random() < 0.2:
                ledger.deletes_sent.add(model["id"])
                with suppress(httpx.TransportError):
                    if chance.choice(self.servers).client.delete(f"/models/{model['id']}").status_code == 204:
                        ledger.deletes_confirmed.add(model["id"])

    def submit(self, post: Callable[..., httpx.Response], options: dict[str, Any]) -> Any:
        """Try until a server answers or the round ends. The name shows if that makes two models."""
        key = secrets.token_hex(8)
        while not self.stop.is_set():
            with suppress(httpx.TransportError):
                client = self.chance.choice(self.servers).client
                reply = post(client, headers={"Idempotency-Key": key}, name=key, **options)
                if reply.status_code in (201, 202):
                    self.ledger.accepted.add(reply.json()["id"])
                    return reply.json()
                if reply.json()["code"] not in ("storage_unavailable", "queue_full"):
                    return self.ledger.unexpected.append(reply.text)
            self.ledger.n_retries += 1
            time.sleep(0.1)
        return None


def post_json(client: httpx.Client, path: str, headers: dict[str, str], **options: Any) -> httpx.Response:
    return client.post(path, json=options, headers=headers)


@contextmanager
def busy(servers: list[Server], ledger: Ledger, chance: random.Random) -> Iterator[None]:
    """The block starts at a random moment of the clients' work, and they stop when it ends."""
    n_before, stop = len(ledger.accepted), threading.Event()
    with ThreadPoolExecutor(N_CLIENTS) as pool:
        clients = [Client(servers, ledger, random.Random(chance.random()), stop) for _ in range(N_CLIENTS)]
        working = [pool.submit(client.work) for client in clients]
        try:
            # Counting from the first new jobs gives every round work to disturb, however slow the machine.
            wait_until(lambda: len(ledger.accepted) >= n_before + N_CLIENTS, 300)
            time.sleep(chance.uniform(0, LONGEST_LIFE_SECONDS))
            yield
        finally:
            stop.set()
    for client in working:
        client.result()


def recipe(n_trees: int) -> dict[str, Any]:
    return {"target": "y", "n_estimators": n_trees, "random_state": 0, "min_samples_leaf": 1}


def shares(server: Server, model_id: str) -> object:
    return post_table(server.client, f"/models/{model_id}/predict", PROBE).json().get("probabilities")


@cache
def undisturbed_shares() -> dict[object, object]:
    """By number of trees, and for "tune"."""
    with running_server() as server:
        ids: dict[object, str] = {size: server.train(TABLE, **recipe(size))["id"] for size in SIZES}
        ids["tune"] = server.client.post(f"/models/{ids[SIZES[0]]}/tune", json=TUNING | {"wait": 600}).json()["id"]
        return {kind: shares(server, model_id) for kind, model_id in ids.items()}


def settled_models(server: Server) -> dict[str, Any]:
    pending = ("queued", "training", "queued")  # a job can go back to the queue
    while any(server.client.get(f"/models?limit=1&status={status}").json()["total"] for status in pending):
        time.sleep(0.5)
    return {model["id"]: model for model in server.client.get("/models?limit=100000").json()["items"]}


def account(server: Server, ledger: Ledger, list_files: Callable[[], list[str]] | None = None) -> Counter[str]:
    stored, expected = settled_models(server), undisturbed_shares()
    owed = [stored.get(model_id) for model_id in ledger.accepted - ledger.deletes_sent]
    endings = Counter(model and (model["error_code"] or "ready") for model in owed)
    ready = {model_id: model for model_id, model in stored.items() if model["status"] == "ready"}
    totals = {
        "Jobs accepted": len(ledger.accepted),
        "Deleted by their client": len(ledger.accepted & ledger.deletes_sent),
        "Finished": endings["ready"],
        "Failed after three kills": endings["too_many_attempts"],
        "Lost, or failed otherwise": len(owed) - endings["ready"] - endings["too_many_attempts"],
        "Ready models that predict differently from an undisturbed one": sum(
            shares(server, model_id) != expected["tune" if model["kind"] == "tune" else model["params"]["n_estimators"]]
            for model_id, model in ready.items()
        ),
        "Deleted models that came back": len(ledger.deletes_confirmed & stored.keys()),
        "Requests tried again": ledger.n_retries,
        "Models made twice": len(stored) - len({model["name"] for model in stored.values()}),
        "Unexpected replies": len(ledger.unexpected),
    }
    if list_files is not None:
        owners = [key.partition("/")[0] for key in list_files() if "/" in key]
        totals["Files that belong to no ready model"] = sum(owner not in ready for owner in owners)
    print(*ledger.unexpected[:5], sep="\n", end="")
    return Counter(totals)


def kills(folder: Path, n_rounds: int, chance: random.Random, postgres: bool = False) -> dict[str, Any]:
    ledger = Ledger()
    with ExitStack() as stack:
        start = partial(Server, folder, database_url=stack.enter_context(postgres_database()).url if postgres else "")
        for _ in range(n_rounds):
            with closing(start()) as server, busy([server], ledger, chance):
                server.kill()
        files = partial((folder / "models").glob, "*/*")
        with closing(start()) as server:
            totals = account(server, ledger, lambda: [f"{path.parent.name}/{path.name}" for path in files()])
    return {"Kills": n_rounds, **totals}


@contextmanager
def shared_storage(folder: Path) -> Iterator[tuple[ObjectStore, dict[str, Any]]]:
    with closing(ObjectStore(folder)) as store, postgres_database() as database:
        os.environ.update(store.variables)
        yield store, {"database_url": database.url, "storage_url": store.new_url()}


def replicas(folder: Path, n_rounds: int, chance: random.Random) -> dict[str, Any]:
    ledger, n_outages = Ledger(), 0
    with shared_storage(folder) as (store, settings), ExitStack() as stack:

        def start(number: int) -> Server:
            return stack.enter_context(closing(Server(folder / f"replica-{number}", **settings)))

        servers = [start(0), start(1)]
        for round_number in range(n_rounds):
            victim, has_outage = chance.randrange(2), round_number % 5 == 4
            with busy(servers, ledger, chance), ExitStack() as outage:
                if has_outage:
                    outage.enter_context(chance.choice((store.outage, store.silence))())
                    n_outages += 1
                    time.sleep(chance.uniform(1, 12))
                servers[victim].kill()
                time.sleep(0.3)
            if chance.random() < 0.5:  # its disk goes with it, as a pod's does
                shutil.rmtree(servers[victim].data_dir)
            servers[victim] = start(victim)
        settled_models(servers[0])
        bucket = S3Store.from_url(f"{settings['storage_url']}/models", client_options={"allow_http": True})
        server = start(2)
        # A replica that vanished with its disk can't be known dead, so what it was storing is swept after an hour.
        with psycopg.connect(settings["database_url"]) as connection:
            unswept = tuple(model_id for (model_id,) in connection.execute("SELECT model_id FROM uploads"))
        keys = (entry["path"] for chunk in bucket.list() for entry in chunk)
        totals = account(server, ledger, lambda: [key for key in keys if not key.startswith(unswept)])
    return {"Kills": n_rounds, "Outages of the store": n_outages, **totals, "Uploads left to expire": len(unswept)}


def backups(folder: Path, n_rounds: int, chance: random.Random) -> dict[str, Any]:
    totals = Counter[str]()
    with closing(Server(folder / "live")) as server:
        for _ in range(n_rounds):
            ledger, backup = Ledger(), Path(tempfile.mkdtemp(dir=folder))
            with busy([server], ledger, chance):
                promised = Ledger(set(ledger.accepted), ledger.deletes_sent, set(ledger.deletes_confirmed))
                live, copy = (sqlite3.connect(each / "woodlot.db") for each in (server.data_dir, backup))
                with closing(live), closing(copy):
                    live.backup(copy)
                time.sleep(chance.uniform(0, LONGEST_LIFE_SECONDS))
                # It complains of the files that go while it works.
                subprocess.run(["cp", "-a", server.data_dir / "models", backup], stderr=subprocess.DEVNULL)
            for model_id in settled_models(server):
                server.client.delete(f"/models/{model_id}")
            with closing(Server(backup)) as restored:
                totals.update(account(restored, promised))
    return {"Backups restored": n_rounds, **totals}


def cold(folder: Path, n_rounds: int, chance: random.Random) -> dict[str, Any]:
    with shared_storage(folder) as (_, settings):
        with closing(Server(folder / "trainer", **settings)) as server:
            model = server.train(classes(50_000, 12, 6).frame, wait=600, **recipe(500))
            server.client.put("/aliases/live", json={"model_id": model["id"]}).raise_for_status()
        to_ready, to_answer = [], []
        for number in range(n_rounds):
            began = time.perf_counter()
            with closing(Server(folder / f"replica-{number}", role="serve", **settings)) as server:
                to_ready.append(time.perf_counter() - began)
                post_table(server.client, "/models/live/predict", FRAME[:1]).raise_for_status()
                to_answer.append(time.perf_counter() - began)
    medians = {"Seconds to ready": statistics.median(to_ready), "Seconds to an answer": statistics.median(to_answer)}
    return {"Starts": n_rounds, "Forest, MB": model["tree_bytes"] / 1e6, **medians}


SCENARIOS = {
    "kills": (kills, 50),
    "postgres": (partial(kills, postgres=True), 50),
    "replicas": (replicas, 50),
    "backups": (backups, 20),
    "cold": (cold, 5),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", nargs="?", choices=SCENARIOS, default="kills")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    scenario, n_rounds = SCENARIOS[arguments.scenario]
    with tempfile.TemporaryDirectory(prefix="woodlot-") as folder:
        totals = scenario(Path(folder), arguments.rounds or n_rounds, random.Random(arguments.seed))
    print_table(["", arguments.scenario], totals.items())


if __name__ == "__main__":
    main()
