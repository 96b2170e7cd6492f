"""Training and batch prediction beside oneDAL, scikit-learn and ONNX Runtime, at equal settings and threads.

    python -m benchmarks.engine [--quick] [TABLE ...]

A table is a name from `benchmarks.tables`, or ROWSxFEATURES for a generated one. --quick takes only the small ones.
On a large table, ONNX Runtime sits out, and scikit-learn's times are those of a tenth of the trees, times ten.
"""

import argparse
import io
import os
import re
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet
import skl2onnx
import sklearn.ensemble
import sklearnex.ensemble

import woodlot.sklearn
from benchmarks import tables
from benchmarks.harness import in_turns, print_table
from benchmarks.posting import PARQUET, Connection
from benchmarks.server import Server, running_server

N_TREES = 100
N_THREADS = os.process_cpu_count() or 1
TUNED_ON = ["500x5000", "1000x20", "3186x180", "12000x400", "150000x12", "diamonds", "flights"]
TUNED_ON += ["genes", "email", "caravan", "weather", "films", "voters", "fertility"]
HELD_OUT = ["600x4000", "6000x40", "many-classes", "many-gaps", "many-levels"]
QUICK = ["1000x20", "genes", "caravan"]
_MOST_SMALL_ROWS = 5_000
_FEWEST_ROWS_TUNED = 20_000  # below this, the default preset spends its time on accuracy
_MOST_REPEATED_CELLS = 1_000_000

Row = dict[str, Any]


def load(name: str) -> tables.Table:
    """A generated table's name gives the size of its training part."""
    if size := re.fullmatch(r"(\d+)x(\d+)", name):
        n_rows, n_features = map(int, size.groups())
        return tables.with_categories(tables.classes(-(-n_rows * 5 // 4), n_features, min(n_features // 2, 30)))
    return tables.with_categories(tables.load(name))


def estimator(library: Any, table: tables.Table, n_trees: int = N_TREES) -> Any:
    """With the settings of the classic preset."""
    same = {"n_estimators": n_trees, "n_jobs": N_THREADS, "random_state": 0}
    if table.task == "classification":
        return library.RandomForestClassifier(**same)
    return library.RandomForestRegressor(max_features=1 / 3, min_samples_split=5, **same)


def _outputs(forest: Any) -> Callable[[np.ndarray], np.ndarray]:
    return getattr(forest, "predict_proba", forest.predict)


def _onnx_session(forest: Any, x: np.ndarray) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = N_THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next in turn
    graph = skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False} if hasattr(forest, "classes_") else None)
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def _read_matrix(parquet: bytes) -> np.ndarray:
    """The least that a peer must do with a file: levels become numbers, and gaps 0."""
    columns = [column.combine_chunks() for column in pa.parquet.ParquetFile(io.BytesIO(parquet)).read().columns]
    numbers = [column.indices if pa.types.is_dictionary(column.type) else column for column in columns]
    return np.nan_to_num(np.array([column.to_numpy(zero_copy_only=False) for column in numbers], float).T, copy=False)


def compare(name: str, server: Server) -> tuple[Row, Row, Row, Row]:
    """A row each for training over HTTP and in process, and for predicting in those two ways."""
    training, test = tables.split(load(name))
    (x, y), (test_x, test_y) = tables.as_numbers(training), tables.as_numbers(test)
    is_small, connection = len(x) <= _MOST_SMALL_ROWS, Connection(server)
    scale = 1 if is_small else 10
    ours, dal = estimator(woodlot.sklearn, training), estimator(sklearnex.ensemble, training)
    learn = estimator(sklearn.ensemble, training, N_TREES // scale)

    upload, replies = training.frame.to_parquet(index=False), []
    path = f"/models?target={training.target}&task={training.task}&n_estimators={N_TREES}&wait=300"
    trainers = {
        "classic": lambda: replies.append(connection.post_for_json(f"{path}&preset=classic", upload, PARQUET)),
        "estimator": lambda: ours.fit(x, y),
        "oneDAL": lambda: dal.fit(x, y),
    }
    if len(x) > _FEWEST_ROWS_TUNED:
        trainers["default"] = lambda: connection.post_for_json(path, upload, PARQUET)
    fits = in_turns(trainers, 5 if is_small else 3 if x.size <= _MOST_REPEATED_CELLS else 1)
    fits["scikit-learn"] = scale * in_turns({"fit": lambda: learn.fit(x, y)}, 1)["fit"]
    assert (replies[-1]["status"], len(replies[-1]["features"])) == ("ready", x.shape[1])

    batch, narrow_x = test.frame.drop(columns=test.target).to_parquet(index=False), test_x.astype(np.float32)
    predictors = {
        "request": lambda: connection.post(f"/models/{replies[-1]['id']}/predict", batch, PARQUET),
        "estimator": lambda: _outputs(ours)(test_x),
        "oneDAL with file": lambda: _outputs(dal)(_read_matrix(batch)),
        "oneDAL": lambda: _outputs(dal)(test_x),
        "scikit-learn": lambda: _outputs(learn)(test_x),
    }
    if is_small:
        session = _onnx_session(learn, narrow_x)
        predictors["ONNX"] = lambda: session.run(None, {"X": narrow_x})
    calls = {who: 1000 * seconds for who, seconds in in_turns(predictors, 9 if is_small else 3).items()}
    for model in server.client.get("/models").json()["items"]:
        server.client.delete(f"/models/{model['id']}")

    def error(forest: Any) -> float:
        predicted, is_classes = forest.predict(test_x), test.task == "classification"
        return float(np.mean(predicted != test_y) if is_classes else np.mean((predicted - test_y) ** 2) ** 0.5)

    label = "generated" if name[0].isdigit() else name
    trained, predicted = (f"{label} {len(m):,} x {x.shape[1]:,}" for m in (x, test_x))
    return (
        {
            "POST /models": trained,
            "classic s": fits["classic"],
            "Default s": fits.get("default", "-"),
            "oneDAL's fit s": fits["oneDAL"],
            "classic ratio": fits["oneDAL"] / fits["classic"],
            "Default ratio": fits["oneDAL"] / fits["default"] if "default" in fits else "-",
        },
        {
            "woodlot.sklearn fit": trained,
            "Ours s": fits["estimator"],
            "oneDAL s": fits["oneDAL"],
            "scikit-learn s": fits["scikit-learn"],
            "oneDAL ratio": fits["oneDAL"] / fits["estimator"],
            "scikit-learn ratio": fits["scikit-learn"] / fits["estimator"],
            "Our error": error(ours),
            "oneDAL's": error(dal),
        },
        {
            "POST /predict": predicted,
            "Ours ms": calls["request"],
            "oneDAL with the file ms": calls["oneDAL with file"],
            "ratio": calls["oneDAL with file"] / calls["request"],
        },
        {
            "woodlot.sklearn predict": predicted,
            "Ours ms": calls["estimator"],
            "oneDAL ms": calls["oneDAL"],
            "ONNX Runtime ms": calls.get("ONNX", "-"),
            "scikit-learn ms": scale * calls["scikit-learn"],
            "Best peer ratio": min(calls["oneDAL"], calls.get("ONNX", np.inf)) / calls["estimator"],
        },
    )


def _summary(title: str, summarise: Callable[[list[float]], float], rows: tuple[Row, ...]) -> list[Any]:
    ratios = [[row[name] for row in rows if "ratio" in name and row[name] != "-"] for name in rows[0]]
    return [title, *(summarise(column) if column else "" for column in ratios[1:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    chosen = arguments.tables or (QUICK if arguments.quick else None)
    groups = {"Chosen": chosen} if chosen else {"Tuned on": TUNED_ON, "Held out": HELD_OUT}
    with running_server(threads=N_THREADS) as server:
        compare("200x10", server)  # so that no library's first call is timed
        for title, names in groups.items():
            print(f"{title}: {N_TREES} trees, {N_THREADS} threads. A ratio is the peer's time over ours.\n", flush=True)
            for rows in zip(*(compare(name, server) for name in names), strict=True):
                summaries = _summary("Geometric mean", geometric_mean, rows), _summary("Worst", min, rows)
                print_table(list(rows[0]), [*(row.values() for row in rows), *summaries])


if __name__ == "__main__":
    main()
