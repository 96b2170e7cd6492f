"""Training and batch prediction beside oneDAL, scikit-learn and ONNX Runtime, at equal settings and threads.

    python -m benchmarks.engine [--quick] [TABLE ...]

--quick leaves out scikit-learn and ONNX Runtime, which take most of the time.
"""

import argparse
import os
from statistics import geometric_mean
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
import skl2onnx
import sklearn.ensemble
import sklearnex.ensemble

from benchmarks import tables
from benchmarks.harness import in_turns, print_table
from benchmarks.server import Server, running_server
from tests.support.examples import grow as train
from woodlot.diagnostics.trained_forest import TrainedForest as Model
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.table import Table, table_from_columns

N_TREES = 100
N_THREADS = len(os.sched_getaffinity(0))
TUNED_ON = ["genes", "email", "diamonds", "flights"]
TUNED_ON += ["friedman", "dense", "wide", "many-classes", "many-levels", "many-gaps"]
HELD_OUT = ["caravan", "weather", "films", "voters", "fertility"]
_MOST_ONNX_NODES = 4_000_000  # converting a larger forest takes minutes and gigabytes


def parsed(table: tables.Table) -> Table:
    columns = pa.Table.from_pandas(table.frame, preserve_index=False)
    return table_from_columns(dict(zip(columns.column_names, columns.columns, strict=True)), ReadOptions(), Limits())


def fit(table: tables.Table, workers: Workers, **options: Any) -> Model:
    features = [name for name in table.frame if name != table.target]
    columns = ColumnOptions(target=table.target, task=table.task, features=features)
    dataset, _ = build_dataset(parsed(table), columns, Limits())
    forest_options = ForestOptions(**{"n_estimators": N_TREES, "random_state": 0} | options)
    return train(dataset, resolve(forest_options, dataset, Limits()), workers)


def peer_like(model: Model, library: Any) -> Any:
    kind = library.RandomForestClassifier if model.spec.classes else library.RandomForestRegressor
    settings = {name: getattr(model.params, name) for name in ("n_estimators", "max_features", "min_samples_split")}
    return kind(**settings, n_jobs=N_THREADS, random_state=0)


def _onnx_session(forest: Any, x: np.ndarray) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = N_THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next in turn
    graph = skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False} if hasattr(forest, "classes_") else None)
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def compare(name: str, server: Server, quick: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """A row of the training table, and one of the prediction table."""
    training, test = tables.split(tables.with_categories(tables.load(name)))
    (x, y), (test_x, test_y) = tables.as_numbers(training), tables.as_numbers(test)
    workers, parquet = Workers(N_THREADS), training.frame.to_parquet(index=False)
    model = fit(training, workers)
    dal, learn = peer_like(model, sklearnex.ensemble), peer_like(model, sklearn.ensemble)
    options = {"target": training.target, "task": training.task, "n_estimators": N_TREES, "wait": 300}
    fits = in_turns(
        {
            "post": lambda: server.client.post("/models", params=options, content=parquet).raise_for_status(),
            "engine": lambda: train(model.dataset, model.params, workers),
            "oneDAL": lambda: dal.fit(x, y),
        },
        3 if len(x) > 50_000 else 7,
    )
    fits |= {} if quick else in_turns({"scikit-learn": lambda: learn.fit(x, y)}, 1)
    for stored in server.client.get("/models").json()["items"]:
        assert (stored["status"], len(stored["features"])) == ("ready", x.shape[1])
        server.client.delete(f"/models/{stored['id']}")

    encoder, test_table, narrow_x = Encoder(model.spec), parsed(test), test_x.astype(np.float32)
    predictors = {
        "engine": lambda: model.forest.predict(encoder.encode(test_table).x, workers),
        "oneDAL": lambda: dal.predict(test_x),
    }
    if not quick and sum(tree.tree_.node_count for tree in learn) <= _MOST_ONNX_NODES:
        session = _onnx_session(learn, narrow_x)
        predictors["ONNX"] = lambda: session.run(None, {"X": narrow_x})
    predictions = in_turns(predictors, 7)

    def error(predicted: np.ndarray) -> float:
        return float(np.mean(predicted != test_y) if model.spec.classes else np.mean((predicted - test_y) ** 2) ** 0.5)

    outputs = predictors["engine"]()
    training_row = {
        "Table": f"{name} {len(x):,} x {x.shape[1]:,}",
        "POST s": fits["post"],
        "Engine s": fits["engine"],
        "oneDAL s": fits["oneDAL"],
        "scikit-learn s": fits.get("scikit-learn", "-"),
        "POST ratio": fits["oneDAL"] / fits["post"],
        "Engine ratio": fits["oneDAL"] / fits["engine"],
        "Our error": error(outputs.argmax(axis=1) if model.spec.classes else outputs[:, 0]),
        "oneDAL's": error(dal.predict(test_x)),
        "scikit-learn's": "-" if quick else error(learn.predict(test_x)),
    }
    prediction_row = {
        "Table": f"{name} {len(test_x):,} x {x.shape[1]:,}",
        "Ours ms": 1000 * predictions["engine"],
        "oneDAL ms": 1000 * predictions["oneDAL"],
        "ONNX Runtime ms": 1000 * predictions["ONNX"] if "ONNX" in predictions else "-",
        "Best peer ratio": min(predictions["oneDAL"], predictions.get("ONNX", np.inf)) / predictions["engine"],
    }
    return training_row, prediction_row


def _print_with_means(rows: tuple[dict[str, Any], ...]) -> None:
    means = [geometric_mean(row[column] for row in rows) if "ratio" in column else "" for column in rows[0]]
    print_table(list(rows[0]), [*(row.values() for row in rows), ["Geometric mean", *means[1:]]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    groups = {"Chosen": arguments.tables} if arguments.tables else {"Tuned on": TUNED_ON, "Held out": HELD_OUT}
    with running_server(threads=N_THREADS) as server:
        for title, names in groups.items():
            print(f"{title}: {N_TREES} trees, {N_THREADS} threads\n", flush=True)
            for rows in zip(*(compare(name, server, arguments.quick) for name in names), strict=True):
                _print_with_means(rows)


if __name__ == "__main__":
    main()
