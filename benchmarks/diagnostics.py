"""Training plus diagnostics through HTTP, against ranger and R's randomForest.

    python -m benchmarks.diagnostics [speed] [ranks]

Needs R with both packages, and kernlab for its spam table (Debian: r-cran-ranger, r-cran-randomforest, r-cran-kernlab).
R is started, and has read the table, before the clock starts; Woodlot's time includes the upload.
"""

import os
import sys

from scipy.stats import spearmanr

from benchmarks import tables
from benchmarks.harness import in_turns, print_table
from benchmarks.r import r_session
from benchmarks.server import Server, running_server

N_TREES = 500


def speed(server: Server) -> None:
    table = tables.load("spam")
    upload = table.frame.to_csv(index=False).encode()

    def woodlot(*routes: str) -> None:
        model = server.train(upload, target=table.target, n_estimators=N_TREES)
        for route in routes:
            server.client.get(f"/models/{model['id']}/{route}").raise_for_status()

    n_threads = os.process_cpu_count() or 1
    ranger = f'fit <- ranger(x=x, y=y, num.trees={N_TREES}, importance="permutation", num.threads={n_threads})'
    classic = f"fit <- randomForest(x, y, ntree={N_TREES}, importance=TRUE, proximity=TRUE); scores <- outlier(fit)"
    jobs = [
        ("train, permutation importance", "ranger", ranger, ["importance"], 5),
        ("train, importance, outliers", "randomForest", classic, ["importance", "proximity/outliers?limit=9999"], 1),
    ]
    with r_session(table) as run:

        def race(job: str, peer: str, code: str, routes: list[str], repeats: int) -> list[object]:
            seconds = in_turns({"woodlot": lambda: woodlot(*routes), peer: lambda: run(code)}, repeats)
            return [job, peer, seconds["woodlot"], seconds[peer], seconds[peer] / seconds["woodlot"]]

        woodlot()
        header = [f"spam, {N_TREES} trees", "peer", "Woodlot (s)", "peer (s)", "times as fast"]
        print_table(header, (race(*job) for job in jobs))


def ranks(server: Server) -> None:
    """How well the importances agree with R's, beside how well R's agree with themselves under another seed."""
    table = tables.load("spam")
    model = server.train(table.frame, target=table.target, n_estimators=N_TREES)
    columns = {"permutation": "MeanDecreaseAccuracy", "impurity": "MeanDecreaseGini"}
    rows = []
    with r_session(table) as run:
        run(f"fits <- lapply(1:2, function(s) {{ set.seed(s); randomForest(x, y, ntree={N_TREES}, importance=TRUE) }})")
        for method, column in columns.items():
            reply = server.client.get(f"/models/{model['id']}/importance", params={"method": method}).json()
            by_name = {feature["name"]: feature["importance"] for feature in reply["features"]}
            ours = [by_name[name] for name in table.frame if name != table.target]
            first, second = ([*map(float, run(f'cat(fits[[{fit}]]$importance[, "{column}"])'))] for fit in (1, 2))
            shared = len(_top_ten(ours) & _top_ten(first))
            sums = sum(ours) / sum(first) if method == "permutation" else "-"
            rows.append([method, spearmanr(ours, first).statistic, spearmanr(first, second).statistic, shared, sums])
    print_table(["spam", "Spearman with R", "R with R", "top ten shared", "sum over R's"], rows)


def _top_ten(scores: list[float]) -> set[int]:
    return set(sorted(range(len(scores)), key=scores.__getitem__)[-10:])


if __name__ == "__main__":
    with running_server() as running:
        for part in sys.argv[1:] or ["speed", "ranks"]:
            {"speed": speed, "ranks": ranks}[part](running)
