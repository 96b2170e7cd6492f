"""TreeSHAP through HTTP against the `shap` package, on forests of equal size.

    python -m benchmarks.explanations [TABLE ...]

`shap` explains a scikit-learn forest with the same settings, in this process. It uses one thread, so the server is
given one too. Each side's set-up for the model is done before the clock starts. The spam table needs R's kernlab.
"""

import sys

import numpy as np
import shap
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks import tables
from benchmarks.harness import in_turns, print_table
from benchmarks.server import Server, post_table, running_server

# Trees, and rows in a batch: as many as `shap` explains in a few seconds.
SIZES = {"penguins": (300, 300), "spam": (100, 128), "diamonds": (20, 128), "many-classes": (10, 64)}


def compare(server: Server, name: str) -> list[object]:
    table = tables.load(name)
    n_trees, batch_size = SIZES.get(name, (20, 64))
    frame = table.frame.dropna()
    x, y = frame.drop(columns=table.target), frame[table.target]
    # scikit-learn has no category splits, so both get the levels' numbers.
    x = x.assign(**{column: x[column].factorize(sort=True)[0] for column in x.select_dtypes(exclude="number")})
    model = server.train(x.assign(target=y), target="target", task=table.task, n_estimators=n_trees)
    path = f"/models/{model['id']}"
    kind = RandomForestRegressor if table.task == "regression" else RandomForestClassifier
    settings = {option: model["params"][option] for option in ("n_estimators", "max_features", "min_samples_split")}
    peer = kind(**settings, n_jobs=-1, random_state=0).fit(x, y)
    explainer = shap.TreeExplainer(peer)
    n_nodes = sum(server.client.get(f"{path}/trees/{n}?max_depth=0").json()["n_nodes"] for n in range(n_trees))
    figures: list[object] = [name, n_trees, n_nodes, sum(tree.tree_.node_count for tree in peer.estimators_)]
    for n_rows, repeats in ((batch_size, 3), (1, 15)):
        rows = x.sample(n_rows, random_state=0)
        upload, matrix = rows.to_dict("records"), np.asarray(rows, float)
        contenders = {
            "woodlot": lambda upload=upload: post_table(server.client, f"{path}/explain", upload).raise_for_status(),
            "shap": lambda matrix=matrix: explainer.shap_values(matrix, check_additivity=False),
        }
        contenders["woodlot"]()
        ours, theirs = (1000 * seconds / n_rows for seconds in in_turns(contenders, repeats).values())
        figures += [ours, theirs, theirs / ours]
    return figures


if __name__ == "__main__":
    header = ["table", "trees", "nodes", "shap's nodes"]
    header += ["batch: ms a row", "shap", "times as fast", "one row: ms", "shap", "times as fast"]
    with running_server(threads=1) as running:
        print_table(header, (compare(running, name) for name in sys.argv[1:] or SIZES))
