"""Whether the figures and warnings hold up on real tables.

    python -m benchmarks.simulations [--short] [--preset P] [warnings errors later importance drift tuning cost]

A table is shuffled, and at most 2,000 of its rows are trained on. Nothing is timed but `cost`, which counts CPU time.
"""

import argparse
import time
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import woodlot
from benchmarks import accuracy_tables, tables
from benchmarks.harness import print_table
from benchmarks.tables import Table
from woodlot.model import checks, training

MOST_ROWS = 2_000
WARNINGS = {
    "leak": "gives the answer away",
    "copies": "are duplicates",
    "later rows": "later by",
    "guess": "does not beat",
}
# Package, item, target, task, the columns to leave out; and the column of dates.
DATED = {
    "hotels": (("modeldata", "hotel_rates", "avg_price_per_room", "regression"), "arrival_date"),
    "weather": (("nycflights13", "weather", "temp", "regression", ("year", "month", "day", "dewp")), "time_hour"),
    "trains": (("modeldata", "Chicago", "ridership", "regression"), "date"),
    "email": (("openintro", "email", "spam", "classification"), "time"),
    "economy": (("ggplot2", "economics", "psavert", "regression"), "date"),
    "births": (("mosaicData", "Births", "births", "regression", ("year",)), "date"),
}
arguments = argparse.Namespace(short=False, preset="tuned")


def fit(table: Table, seed: int = 0, **options: Any) -> Any:
    options = {"target": table.target, "task": table.task, "preset": arguments.preset, "random_state": seed, **options}
    return woodlot.train(table.frame, **options)


def real_tables(most_rows: int = MOST_ROWS) -> Iterator[tuple[str, Table, pd.DataFrame]]:
    """Each table's name, rows to train on, and the others."""
    names = [name for name in accuracy_tables.NAMES if name not in accuracy_tables.LARGE]
    for name in names[:: 5 if arguments.short else 1]:
        known, rest = next(accuracy_tables.splits(name))
        frame = pd.concat([known.frame, rest.frame], ignore_index=True)
        size = min(most_rows, len(frame) * 2 // 3)
        if known.task == "classification":
            frame = frame[frame[known.target].isin(frame[known.target][:size])]
        yield name, known._replace(frame=frame[:size]), frame[size : size + 5_000]


def warnings() -> None:
    """On each table as it is, and with each fault planted in it."""
    raised: dict[str, list[str]] = {kind: [] for kind in WARNINGS}
    found = dict.fromkeys(WARNINGS, 0)
    names = []
    for name, table, _ in real_tables():
        frame, random = table.frame, np.random.default_rng(0)
        dated = frame.assign(when=pd.Timestamp("2020") + pd.to_timedelta(random.integers(900, size=len(frame)), "D"))
        names.append(name)
        for kind in _kinds(fit(table._replace(frame=dated))):
            raised[kind].append(name)
        planted = {
            "leak": frame.assign(outcome=frame[table.target]),
            "copies": pd.concat([frame, frame[: len(frame) // 3]]),
            "guess": frame.assign(**{table.target: random.permutation(frame[table.target])}),
        }
        for kind, faulty in planted.items():
            found[kind] += kind in _kinds(fit(table._replace(frame=faulty), n_estimators=100))
    rows = (
        [kind, len(own), ", ".join(own), "" if kind == "later rows" else found[kind]] for kind, own in raised.items()
    )
    print_table(["Warning", f"Raised on {len(names)} tables, with a random date added", "Which", "When planted"], rows)


def _kinds(model: Any) -> list[str]:
    return [kind for kind, words in WARNINGS.items() if any(words in warning for warning in model.warnings)]


def errors() -> None:
    """The expected error, and 90% intervals, against held-out rows."""
    ratios, scores, rows = [], [], []
    for name, table, new in real_tables():
        model, is_regression = fit(table), table.task == "regression"
        expected, found = model.expected_error, model.evaluate(new, **({"interval": 0.9} if is_regression else {}))
        ratios.append(expected.value / found.error)
        scores.append(abs(expected.value - found.error) / np.hypot(expected.std_error, found.std_error))
        if is_regression:
            low, high = np.transpose(model.predict(new, quantiles=[0.05, 0.95]).quantiles)
            covered = float(np.mean((low <= new[table.target]) & (new[table.target] <= high)))
            rows.append([name, len(new), found.coverage, covered, found.mean_width / float(np.mean(high - low))])
    print_table(
        ["Tables", "Expected over held-out error, geometric mean", "Within two standard errors"],
        [[len(ratios), geometric_mean(ratios), int(np.sum(np.less(scores, 2)))]],
    )
    means = ["mean", "", *(float(np.mean([row[column] for row in rows])) for column in (2, 3, 4))]
    print_table(
        ["Table", "Test rows", "Coverage of 90% intervals", "Of quantiles", "Width over theirs"], [*rows, means]
    )


def later() -> None:
    """Trained on the first four fifths in time, and tested on the rest."""
    rows = []
    for name, (source, column) in DATED.items():
        table = tables.public(*source)
        frame = table.frame.assign(**{column: pd.to_datetime(table.frame[column])})
        frame = frame.sample(min(len(frame), 3 * MOST_ROWS), random_state=0).sort_values(column)
        past, future = frame[: len(frame) * 4 // 5], frame[len(frame) * 4 // 5 :]
        model = fit(table._replace(frame=past))
        found = model.evaluate(future, **({"interval": 0.9} if table.task == "regression" else {}))
        ratios = [error / found.error for error in (model.oob().error, model.expected_error.value)]
        rows.append([name, model.expected_error.basis, *ratios, found.fields.get("coverage", "")])
    print_table(["Table", "Basis", "OOB over later error", "Expected over later error", "Coverage of 90%"], rows)


def importance() -> None:
    """Shuffled labels; then five columns of noise and one real one added to each table."""
    false_runs, noise, weak = [], [], []
    for _, table, _ in real_tables(1_000):
        frame, target = table.frame, table.frame[table.target]
        for seed in range(3):
            shuffled = frame.assign(**{table.target: np.random.default_rng(seed).permutation(target)})
            features = fit(table._replace(frame=shuffled), seed).importance().features
            false_runs.append(any(feature.significant for feature in features))
        random = np.random.default_rng(0)
        columns = {f"noise {number}": random.normal(size=len(frame)) for number in range(5)}
        signal = (target == target.mode()[0] if table.task == "classification" else target.rank()).to_numpy(float)
        columns["planted"] = signal / signal.std() + random.normal(size=len(frame))
        passed = {
            each.name: each.significant
            for each in fit(table._replace(frame=frame.assign(**columns))).importance().features
        }
        weak.append(passed.pop("planted"))
        noise += [is_significant for name, is_significant in passed.items() if name.startswith("noise ")]
    cases = {
        "Shuffled labels: any feature": false_runs,
        "A column of noise": noise,
        "The target plus as much noise": weak,
    }
    _print_shares("Significant", cases)


def drift() -> None:
    """Held-out rows as they are, and with one number changed."""
    cases: dict[str, list[bool]] = {}
    for _, table, new in real_tables():
        model, random = fit(table, n_estimators=100), np.random.default_rng(0)
        numbers = [each.name for each in model.features if each.type == "number" and new[each.name].nunique() > 10]
        for size in (20, 100, 500, 2_000):
            for start in range(0, min(len(new) - size + 1, 4 * size), size):
                batch = new[start : start + size]
                cases.setdefault(f"No change, {size:,} rows", []).append(model.drift(batch).drifted)
                if not numbers or size not in (100, 500):
                    continue
                column = batch[name := random.choice(numbers)].astype(float)
                changes = {
                    "Shifted by 0.3 standard deviations": column + 0.3 * column.std(),
                    "Spread 1.5 times as wide": 1.5 * column - column.mean() / 2,
                    "A tenth more gaps": column.mask(random.random(size) < 0.1),
                }
                for change, values in changes.items():
                    features = model.drift(batch.assign(**{name: values}).drop(columns=table.target)).features
                    is_found = any(feature.drifted and feature.name == name for feature in features)
                    cases.setdefault(f"{change}, {size} rows", []).append(is_found)
    _print_shares("Drifted", dict(sorted(cases.items())))


def tuning() -> None:
    """The default search, judged on held-out rows."""
    verdicts, ratios, n_kept = [], [], 0
    for _, table, new in real_tables(1_000):
        parent = fit(table, n_estimators=150)
        child = parent.tune(validation_folds=0)
        found = child.compare(new, parent)
        loss = next(metric for metric in found.metrics[::-1] if metric.name in ("log_loss", "error"))
        n_kept += child.search.kept_parent
        verdicts.append(found.verdict)
        ratios.append(loss.value / loss.against)
    header = ["Tables", "Parent kept", "Better", "Worse", "Log loss or MSE over the parent's", "At worst"]
    counts = [len(ratios), n_kept, verdicts.count("better"), verdicts.count("worse")]
    print_table(header, [[*counts, geometric_mean(ratios), max(ratios)]])


def cost() -> None:
    """The checks' CPU time over that of the rest of a training. The out-of-bag pass is no check."""
    shares: dict[str, list[float]] = {"As it is": [], "With a date": []}
    for _, table, _ in real_tables(5_000):
        dated = table.frame.assign(when=pd.date_range("2000", periods=len(table.frame)))
        for own, frame in zip(shares.values(), (table.frame, dated), strict=True):
            own.append(_share_of_checks(table._replace(frame=frame)))
    rows = ([case, float(np.median(own)), float(np.quantile(own, 0.9))] for case, own in shares.items())
    print_table(["Table", "Median", "Ninth decile"], rows)


def _share_of_checks(table: Table) -> float:
    spent = []

    def timing(module: Any, name: str) -> Any:
        check = getattr(module, name)

        def timed(*given: Any) -> Any:
            start, result = time.process_time(), check(*given)
            spent.append(time.process_time() - start)
            return result

        return mock.patch.object(module, name, timed)

    with (
        timing(training, "keep_copies_together"),
        timing(training, "try_later_rows"),
        timing(checks, "leak_warnings"),
        timing(checks, "expected_error"),
    ):
        start = time.process_time()
        fit(table)
    return sum(spent) / (time.process_time() - start - sum(spent))


def _print_shares(outcome: str, cases: dict[str, list[bool]]) -> None:
    print_table(["Case", "Runs", outcome], ([case, len(own), f"{np.mean(own):.1%}"] for case, own in cases.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (warnings, errors, later, importance, drift, tuning, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--short", action="store_true", help="every fifth table")
    parser.add_argument("--preset", default=arguments.preset)
    for chosen in parser.parse_args(namespace=arguments).parts or parts:
        print(f"{chosen}: {parts[chosen].__doc__}\n")
        parts[chosen]()
