"""Test error and log loss of each preset, beside CatBoost's and LightGBM's defaults, on real tables.

    python -m benchmarks.accuracy [TABLE ...]    errors, and CPU time on one thread
    python -m benchmarks.accuracy --timing       whole requests on all threads, and one-row speed

The peers take about 20 minutes the first time, and their scores are then kept in ~/.cache.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

import woodlot
from benchmarks.accuracy_peers import Score, fit_peer, peer_score, score
from benchmarks.accuracy_tables import HELD_OUT, LARGE, NAMES, splits
from benchmarks.harness import in_turns, print_table
from benchmarks.server import running_server
from benchmarks.tables import Table
from woodlot.container import available_threads
from woodlot.tables.formats.writing import write_parquet

PRESETS = ("classic", "tuned", "best")
MODELS = (*PRESETS, "LightGBM", "CatBoost")
_TIMED = ("boston", "cancer", "credit", "churn", "computers", "hpc", "taxi", "visits", "diamonds", "voters")
_LONG = 3000  # training rows, above which `tuned` is timed against `classic`


class Row:
    """One table's means over its splits."""

    def __init__(self, name: str) -> None:
        self.name, self.scores, self.sizes, self.expected = name, {}, {}, {}
        for preset in PRESETS:
            found = [_score_split(preset, *split) for split in splits(name)]
            *means, self.sizes[preset], self.expected[preset], self.n_rows = np.mean(found, axis=0).tolist()
            self.scores[preset] = Score(*means)
        self.scores |= {peer: peer_score(peer, name) for peer in MODELS[len(PRESETS) :]}

    def ratio(self, figure: str, model: str, to: str = "CatBoost") -> float:
        return getattr(self.scores[model], figure) / getattr(self.scores[to], figure)


def _parquet(table: Table) -> bytes:
    return write_parquet(pa.Table.from_pandas(table.frame, preserve_index=False))


def _score_split(preset: str, training: Table, test: Table) -> tuple[float, ...]:
    """The score, the trees' bytes, the error that the model expects, and the training rows."""
    content, start = _parquet(training), time.process_time()
    model = woodlot.train(content, target=training.target, task=training.task, preset=preset, random_state=0)
    seconds, found = time.process_time() - start, model.predict(_parquet(test))
    outputs = np.array(found.probabilities if model.spec.classes else found.predictions)
    expected = model.info.expected_error.value ** (1 if model.spec.classes else 0.5)
    return *score(test, outputs, list(model.spec.classes), seconds), model.ensemble.nbytes, expected, model.info.n_rows


def _mean(rows: Sequence[Row], figure: Callable[[Row], float]) -> str:
    ratios = [ratio for ratio in map(figure, rows) if not np.isnan(ratio)]
    return f"{statistics.geometric_mean(ratios):.3f}" if ratios else "-"


def _summary(rows: Sequence[Row]) -> Iterator[list[object]]:
    groups = {
        "All": rows,
        "Held out": [row for row in rows if row.name in HELD_OUT],
        "Large": [row for row in rows if row.name in LARGE],
        f"Above {_LONG:,} rows": [row for row in rows if row.n_rows > _LONG],
    }
    for title, own in groups.items():
        for figure in ("error", "log_loss", "seconds"):
            means = [_mean(own, lambda row, m=model, f=figure: row.ratio(f, m)) for model in MODELS[:-1]]
            yield [f"{title} ({len(own)})", figure, *means]


def _against_classic(rows: Sequence[Row]) -> Iterator[list[object]]:
    long, short = [row for row in rows if row.n_rows > _LONG], [row for row in rows if row.n_rows <= _LONG]
    for preset in PRESETS:
        worst = max(rows, key=lambda row, own=preset: row.ratio("error", own, "classic"))
        yield [
            preset,
            f"{worst.ratio('error', preset, 'classic'):.3f} ({worst.name})",
            *(_mean(own, lambda row, own=preset: row.ratio("seconds", own, "classic")) for own in (long, short)),
            _mean(rows, lambda row, own=preset: row.sizes[own] / row.sizes["classic"]),
            _mean(rows, lambda row, own=preset: row.expected[own] / row.scores[own].error),
        ]


def measure_errors(names: Sequence[str]) -> None:
    os.environ["WOODLOT_THREADS"] = "1"
    for name in ("glass", "auto"):  # load the kernels
        _score_split("best", *next(splits(name)))
    print_errors([Row(name) for name in names])


def print_errors(rows: Sequence[Row]) -> None:
    print("Geometric means over CatBoost's. The error is the share wrong, or the RMSE; seconds are of CPU.\n")
    print_table(["Tables", "Figure", *MODELS[:-1]], _summary(rows))
    header = ["Preset", "Worst error over classic's", f"CPU over classic's, above {_LONG:,} rows", "Below"]
    print_table([*header, "Size over classic's", "expected_error over test error"], _against_classic(rows))
    for figure in ("error", "log_loss", "seconds"):
        cells = (
            [
                row.name + "*" * (row.name in HELD_OUT),
                round(row.n_rows),
                *(f"{getattr(row.scores[model], figure):.4g}" for model in MODELS),
            ]
            for row in rows
        )
        print_table([f"Table (* held out): {figure}", "Rows", *MODELS], (own for own in cells if own[-1] != "nan"))


def _time_table(server, name: str) -> list[object]:
    training, test = next(splits(name))
    content, ids = _parquet(training), {}

    def request(preset: str) -> None:
        options = {"target": training.target, "task": training.task, "preset": preset, "wait": 600}
        ids[preset] = server.client.post("/models", params=options, content=content).raise_for_status().json()["id"]

    seconds = in_turns({preset: lambda own=preset: request(own) for preset in PRESETS})
    seconds |= in_turns({"CatBoost": lambda: fit_peer("CatBoost", training, available_threads())}, repeats=1)
    body = f'{{"rows": {test.frame[:1].to_json(orient="records")}}}'

    def predict(preset: str) -> None:
        server.client.post(
            f"/models/{ids[preset]}/predict", content=body, headers={"Content-Type": "application/json"}
        ).raise_for_status()

    one_row = in_turns({preset: lambda own=preset: predict(own) for preset in PRESETS}, repeats=300)
    ratios = seconds["CatBoost"] / seconds["best"], seconds["tuned"] / seconds["classic"]
    return [name, len(training.frame), *seconds.values(), *ratios, *(1000 * each for each in one_row.values())]


def measure_times() -> None:
    header = [
        "Table",
        "Rows",
        *(f"{model}, s" for model in (*PRESETS, "CatBoost")),
        "CatBoost / best",
        "tuned / classic",
    ]
    with running_server() as server:
        rows = [_time_table(server, name) for name in _TIMED]
    print_table([*header, *(f"One row of {preset}, ms" for preset in PRESETS)], rows)
    slowdown = statistics.geometric_mean(row[7] for row in rows if row[1] > _LONG)
    print(f"CatBoost / best: {statistics.geometric_mean(row[6] for row in rows):.1f}")
    print(f"tuned / classic, above {_LONG:,} rows: {slowdown:.2f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--timing"]:
        measure_times()
    else:
        measure_errors(sys.argv[1:] or NAMES)
