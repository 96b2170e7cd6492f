"""Kill the server at random moments while clients submit, grow and delete models, then account for every job.

python -m benchmarks.crashes [--kills 50] [--seed 0] [--database-url URL of an empty database]
"""

import argparse
import random
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from benchmarks.harness import print_table
from benchmarks.server import Server, post_table, running_server, wait_until
from benchmarks.tables import classes

SIZES = (5, 40, 150)  # trees: the small jobs put many kills in the moments of storing, the large ones in training
N_CLIENTS = 3
LONGEST_LIFE_SECONDS = 1.5

FRAME = classes(8_000, 12, 6).frame
TABLE, PROBE = FRAME.to_parquet(index=False), FRAME[:50].to_parquet(index=False)


@dataclass
class Ledger:
    """What clients were told, which the server must honour."""

    accepted: dict[str, int] = field(default_factory=dict)  # each model's number of trees
    deletes_sent: set[str] = field(default_factory=set)
    deletes_confirmed: set[str] = field(default_factory=set)
    unexpected: list[str] = field(default_factory=list)

    def accept(self, reply: httpx.Response, n_trees: int) -> str | None:
        if reply.status_code not in (201, 202):
            self.unexpected.append(reply.text)
            return None
        self.accepted[reply.json()["id"]] = n_trees
        return str(reply.json()["id"])


def act(client: httpx.Client, ledger: Ledger, chance: random.Random) -> None:
    """Keep at it until the server dies."""
    with suppress(httpx.TransportError):
        while True:
            n_trees = chance.choice(SIZES)
            reply = post_table(client, "/models", TABLE, wait=chance.choice((0, 30)), **recipe(n_trees))
            model_id = ledger.accept(reply, n_trees)
            if reply.status_code == 201 and n_trees == SIZES[0]:
                growth = {"n_estimators": SIZES[1], "wait": 0}
                ledger.accept(client.post(f"/models/{model_id}/grow", json=growth), SIZES[1])
            if model_id and chance.random() < 0.2:
                ledger.deletes_sent.add(model_id)
                if client.delete(f"/models/{model_id}").status_code == 204:
                    ledger.deletes_confirmed.add(model_id)


def work_and_kill(server: Server, ledger: Ledger, chance: random.Random) -> None:
    n_before = len(ledger.accepted)
    with ThreadPoolExecutor(N_CLIENTS) as pool:
        clients = [pool.submit(act, server.client, ledger, random.Random(chance.random())) for _ in range(N_CLIENTS)]
        try:
            # Counting from the first new job gives every kill work to interrupt, however slow the machine.
            wait_until(lambda: len(ledger.accepted) > n_before)
            time.sleep(chance.uniform(0, LONGEST_LIFE_SECONDS))
        finally:
            server.kill()
    for client in clients:
        client.result()


def recipe(n_trees: int) -> dict[str, Any]:
    return {"target": "y", "n_estimators": n_trees, "random_state": 0}


def shares(server: Server, model_id: str) -> object:
    return post_table(server.client, f"/models/{model_id}/predict", PROBE).json().get("probabilities")


def models(server: Server) -> dict[str, Any]:
    return {model["id"]: model for model in server.client.get("/models?limit=100000").json()["items"]}


def account(server: Server, ledger: Ledger) -> dict[str, int]:
    wait_until(lambda: all(model["status"] in ("ready", "failed") for model in models(server).values()), 600)
    stored = models(server)
    with running_server() as undisturbed:
        expected = {size: shares(undisturbed, undisturbed.train(TABLE, **recipe(size))["id"]) for size in SIZES}
    owed = [stored.get(model_id) for model_id in ledger.accepted.keys() - ledger.deletes_sent]
    endings = Counter(model and (model["error_code"] or "ready") for model in owed)
    ready = {model_id: model for model_id, model in stored.items() if model["status"] == "ready"}
    files = {path for path in server.data_dir.glob("[ms]*/*/**/*") if path.name != "alive"}
    return {
        "Jobs accepted": len(ledger.accepted),
        "Deleted by their client": len(ledger.deletes_sent),
        "Finished": endings["ready"],
        "Failed after three kills": endings["too_many_attempts"],
        "Lost, or failed otherwise": len(owed) - endings["ready"] - endings["too_many_attempts"],
        "Ready models that predict differently from an undisturbed one": sum(
            shares(server, model_id) != expected[model["params"]["n_estimators"]] for model_id, model in ready.items()
        ),
        "Deleted models that came back": len(ledger.deletes_confirmed & stored.keys()),
        "Error replies": len(ledger.unexpected),
        "Files that belong to no ready model": sum(path.parent.name not in ready for path in files),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--database-url", default="")
    arguments = parser.parse_args()
    chance, ledger, n_unfinished = random.Random(arguments.seed), Ledger(), []
    with tempfile.TemporaryDirectory(prefix="woodlot-") as folder:
        for _ in range(arguments.kills):
            with closing(Server(folder, database_url=arguments.database_url)) as server:
                work_and_kill(server, ledger, chance)
            n_unfinished.append(sum(not (path / "forest.arrays").exists() for path in Path(folder).glob("models/*")))
        with closing(Server(folder, database_url=arguments.database_url)) as server:
            totals = account(server, ledger)
    kills = {"Kills": arguments.kills, "Unfinished jobs at a kill, on average": statistics.fmean(n_unfinished)}
    print_table(["", "Count"], (kills | totals).items())
    print(*ledger.unexpected[:5], sep="\n")


if __name__ == "__main__":
    main()
