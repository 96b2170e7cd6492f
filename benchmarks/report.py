"""How long a model's report takes through HTTP, beside the time to train the model."""

import sys
import time

from benchmarks.harness import print_table
from benchmarks.server import running_server
from benchmarks.tables import classes, load

PRESETS = ("tuned", "best")
TABLES = {
    "penguins": lambda: load("penguins"),
    "6,000 features": lambda: classes(200, 6_000, 20),
    "26 classes": lambda: load("many-classes"),
    "diamonds": lambda: load("diamonds"),
    "flights": lambda: load("flights"),
}


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def measure(server, name, preset):
    frame, target, task = TABLES[name]()
    options = {"target": target, "task": task, "preset": preset, "n_estimators": 300, "wait": 280}
    model, training = timed(lambda: server.train(frame, **options))

    def fetch():
        return server.client.get(f"/models/{model['id']}/report").raise_for_status()

    (page, first), (_, again) = timed(fetch), timed(fetch)
    return name, preset, len(frame), training, first, first / training, 1000 * again, len(page.content) // 1000


def main():
    header = [
        "Table",
        "Preset",
        "Rows",
        "Training (s)",
        "First report (s)",
        "Report / training",
        "Again (ms)",
        "Size (kB)",
    ]
    with running_server() as server:
        print_table(header, (measure(server, name, preset) for name in sys.argv[1:] or TABLES for preset in PRESETS))


if __name__ == "__main__":
    main()
