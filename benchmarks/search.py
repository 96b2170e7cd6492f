"""Feature selection and tuning through HTTP, beside the same schedule on scikit-learn.

    python -m benchmarks.search [nci60] [selection] [tuning]

Woodlot's time covers the upload, the parent's training, the search and storing the winner. Both sides use every core.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFECV
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

from benchmarks import tables
from benchmarks.harness import in_turns, print_table
from benchmarks.server import Server, running_server
from benchmarks.tables import Table

N_TREES = 100
N_FOLDS = 5
GRID = {"max_features": [0.2, 0.5], "min_samples_leaf": [1, 3, 10]}
TABLES: dict[str, Callable[[], Table]] = {
    "fgl": lambda: tables.public("MASS", "fgl", "type", "classification"),
    "Boston": lambda: tables.public("MASS", "Boston", "medv", "regression"),
    "generated": lambda: tables.classes(3_000, 12, 6),
}
_COLUMNS = ["Table", "Rows x features", "scikit-learn, s", "Woodlot, s", "Ratio"]


def improve(server: Server, table: Table, n_trees: int, route: str, **options: Any) -> dict[str, Any]:
    parent = server.train(table.frame, target=table.target, task=table.task, n_estimators=n_trees)
    reply = server.client.post(f"/models/{parent['id']}/{route}", json={"wait": 300, **options})
    assert reply.status_code == 201, reply.text
    return dict(reply.json())


def nci60(server: Server) -> None:
    table = tables.public("ISLR", "NCI60", "labs", "classification")
    start = time.perf_counter()
    model = improve(server, table, 300, "select-features")
    seconds, search = time.perf_counter() - start, model["search"]
    figures = [len(search["steps"]), len(model["features"]), model["oob"]["error"], search["validated_error"]]
    header = ["Table", "Rows x features", "Seconds", "Steps", "Features kept", "OOB error", "Validated error"]
    print_table(header, [["NCI60", _shape(table), seconds, *figures]])


def selection(server: Server) -> None:
    """RFECV can only drop a fixed number at each step, so both drop one, down to two, in each fold and on all rows.

    RFECV does less: it ranks by impurity, which is free, and stops its last elimination at the best size.
    """

    def theirs(forest: Any, folds: Any, scoring: str) -> Any:
        return RFECV(forest, step=1, min_features_to_select=2, cv=folds, scoring=scoring, n_jobs=-1)

    rows = _compare(server, theirs, "select-features", drop_fraction=1e-6, validation_folds=N_FOLDS)
    print_table(
        [*_COLUMNS, "Features kept, scikit-learn", "Features kept, Woodlot"],
        ([*timing, int(fitted.n_features_), len(model["features"])] for timing, fitted, model in rows),
    )


def tuning(server: Server) -> None:
    def theirs(forest: Any, folds: Any, scoring: str) -> Any:
        return GridSearchCV(forest, GRID, cv=folds, scoring=scoring, n_jobs=-1)

    rows = _compare(server, theirs, "tune", grid=GRID, scoring="error", folds=N_FOLDS, validation_folds=0)
    print_table(
        [*_COLUMNS, "Best error, scikit-learn", "Best error, Woodlot"],
        (
            [
                *timing,
                float((fitted.scoring == "accuracy") - fitted.best_score_),
                min(step["score"] for step in model["search"]["steps"]),
            ]
            for timing, fitted, model in rows
        ),
    )


def _compare(server: Server, make_search: Callable[..., Any], route: str, **options: Any) -> Iterator[Any]:
    for name, load in TABLES.items():
        yield _time_both(server, name, load(), make_search, route, options)


def _time_both(
    server: Server, name: str, table: Table, make_search: Callable[..., Any], route: str, options: dict[str, Any]
) -> tuple[list[object], Any, dict[str, Any]]:
    x, y = table.frame.drop(columns=table.target).to_numpy(), table.frame[table.target].to_numpy()
    if table.task == "classification":
        forest = RandomForestClassifier(N_TREES, random_state=0)
        search = make_search(forest, StratifiedKFold(N_FOLDS, shuffle=True, random_state=0), "accuracy")
    else:
        forest = RandomForestRegressor(N_TREES, max_features=1 / 3, min_samples_split=5, random_state=0)
        search = make_search(forest, KFold(N_FOLDS, shuffle=True, random_state=0), "neg_mean_squared_error")
    # Start scikit-learn's worker processes before the clock does.
    GridSearchCV(forest, {"n_estimators": [1]}, n_jobs=-1).fit(x, y)
    model: dict[str, Any] = {}
    contenders = {
        "theirs": lambda: search.fit(x, y),
        "ours": lambda: model.update(improve(server, table, N_TREES, route, **options)),
    }
    theirs, ours = in_turns(contenders).values()
    return [name, _shape(table), theirs, ours, theirs / ours], search, model


def _shape(table: Table) -> str:
    return f"{len(table.frame):,} x {table.frame.shape[1] - 1:,}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nci60, selection, tuning)}
    with running_server() as running:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](running)
