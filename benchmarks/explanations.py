"""TreeSHAP beside the `shap` package, on the very same trees.

    python -m benchmarks.explanations [TABLE ...]

`shap` runs in this process, on one thread, so the server is given one too. Each side's set-up for the model is done
before the clock starts.
"""

import sys
from typing import Any

import numpy as np
import orjson
import shap

import woodlot
from benchmarks import tables
from benchmarks.harness import in_turns, print_table
from benchmarks.posting import JSON, Connection
from benchmarks.server import Server, running_server

# Trees, and rows in a batch: as many as `shap` explains in about a second.
SIZES = {"penguins": (300, 300), "diamonds": (10, 32), "many-classes": (5, 32), "caravan": (50, 32)}


def explainer_of(model: woodlot.Model) -> shap.TreeExplainer:
    """For a classic forest of numbers. Given trees in this form, `shap` does not round the rows to float32."""
    forest, covers, trees = model.forest, model.covers()[0], []
    for start, stop in zip(forest.trees.roots, forest.trees.roots[1:], strict=False):
        nodes = forest.trees.nodes[start:stop]
        is_split = nodes["step"] > 0
        left, leaves = np.arange(len(nodes)) + nodes["step"], np.where(is_split, 0, nodes["value"])
        values = np.eye(forest.n_classes)[leaves.astype(int)] if forest.n_classes else leaves[:, None]
        splits = {
            "children_left": left,
            "children_right": left + 1,
            "children_default": left + nodes["missing_right"],
            "features": nodes["feature"].astype(int),
            "thresholds": nodes["value"],
        }
        tree = {name: np.where(is_split, column, -1) for name, column in splits.items()}
        trees.append(tree | {"values": values / forest.n_trees, "node_sample_weight": covers[start:stop]})
    return shap.TreeExplainer({"trees": trees})


def compare(server: Server, name: str) -> list[object]:
    table, connection = tables.load(name), Connection(server)
    n_trees, batch_size = SIZES.get(name, (100, 32))
    frame = table.frame.dropna()
    x, y = frame.drop(columns=table.target), frame[table.target]
    # `shap` has no category splits, so both get the levels' numbers.
    x = x.assign(**{column: x[column].factorize(sort=True)[0] for column in x.select_dtypes(exclude="number")})
    options = {"target": "target", "features": list(x), "task": table.task, "preset": "classic"}
    path = f"/models/{server.train(x.assign(target=y), n_estimators=n_trees, **options)['id']}"
    model = woodlot.load(server.client.get(f"{path}/export?format=woodlot").content)
    explainer = explainer_of(model)

    def time_rows(n_rows: int, repeats: int) -> tuple[dict[str, float], float]:
        """Milliseconds a row, and the largest difference as a share of the largest value."""
        rows = x.sample(n_rows, random_state=0)
        records, matrix = rows.to_dict("records"), np.asarray(rows, float)
        body = orjson.dumps({"rows": records})
        contenders: dict[str, Any] = {
            "request": lambda: connection.post(f"{path}/explain", body, JSON),
            "method": lambda: model.explain(records),
            "shap": lambda: explainer.shap_values(matrix, check_additivity=False),
        }
        ours, theirs = orjson.loads(contenders["request"]())["contributions"], contenders["shap"]()
        times = {who: 1000 * seconds / n_rows for who, seconds in in_turns(contenders, repeats).items()}
        return times, float(np.abs(ours - theirs).max() / np.abs(theirs).max())

    (batch, difference), (one, _) = time_rows(batch_size, 1), time_rows(1, 15)
    figures = [name, n_trees, len(model.forest.trees.nodes), difference]
    figures += [batch["request"], batch["shap"], batch["shap"] / batch["request"]]
    return [*figures, one["request"], one["method"], one["shap"], one["shap"] / one["request"]]


if __name__ == "__main__":
    header = ["Table", "Trees", "Nodes", "Largest difference", "Batch: ms a row", "shap", "Times as fast"]
    header += ["One row: ms", "In process", "shap", "Times as fast"]
    with running_server(threads=1) as running:
        print_table(header, (compare(running, name) for name in sys.argv[1:] or SIZES))
