"""One-row predictions per second on loopback, beside other servers. Needs `wrk`.

MLServer's pins clash with ours, so it lives in an environment of its own, with `mlserver-sklearn` and our version of
scikit-learn. Name its program with --mlserver; without that, /v2 is measured alone.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.ensemble import RandomForestClassifier

from benchmarks.harness import print_table
from benchmarks.server import running_server
from benchmarks.serving_peers import MLSERVER_PATH, fastapi_over_onnx, mlserver
from benchmarks.tables import load

_SCRIPT = """
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = [==[%s]==]
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
        errors.status + errors.connect + errors.read + errors.write + errors.timeout)
end
"""


class Load(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float


def run_wrk(url: str, body: Any, seconds: int) -> Load:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(_SCRIPT % json.dumps(body), file=script, flush=True)
        output = subprocess.check_output(["wrk", "-t1", "-c8", f"-d{seconds}", "-s", script.name, url], text=True)
    *figures, n_errors = map(float, output.splitlines()[-1].split())
    if n_errors:
        raise RuntimeError(f"{n_errors:.0f} requests to {url} failed")
    return Load(*figures)


def measure(calls: dict[str, tuple[str, Any]], seconds: int, repeats: int) -> dict[str, Load]:
    turns = [{name: run_wrk(*call, seconds) for name, call in calls.items()} for _ in range(repeats)]
    return {name: Load(*map(statistics.median, zip(*(turn[name] for turn in turns), strict=True))) for name in calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default="caravan", help="one with classes, and numbers for features")
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--mlserver", metavar="PROGRAM")
    arguments = parser.parse_args()

    frame, target, _ = load(arguments.table)
    x = frame.drop(columns=target)
    forest = RandomForestClassifier(arguments.trees, random_state=0).fit(x.to_numpy(), frame[target].factorize()[0])
    rows = {"rows": x[:1].to_dict("records")}
    matrix = {"name": "input", "datatype": "FP64", "shape": [1, x.shape[1]], "data": x.iloc[0].tolist()}
    tensors = {"inputs": [matrix]}

    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        server = running.enter_context(running_server())
        model = server.train(frame, target=target, features=list(x), n_estimators=arguments.trees)
        calls = {
            "FastAPI over ONNX Runtime": (
                running.enter_context(fastapi_over_onnx(forest, list(x), folder)) + "/predict",
                rows,
            ),
            "Woodlot /predict": (f"{server.url}/models/{model['id']}/predict", rows),
            "Woodlot /v2": (f"{server.url}/v2/models/{model['id']}/infer", tensors),
        }
        if arguments.mlserver:
            url = running.enter_context(mlserver(arguments.mlserver, forest, folder))
            calls["MLServer over scikit-learn"] = (f"{url}{MLSERVER_PATH}/infer", tensors)
        loads = measure(calls, arguments.seconds, arguments.repeats)

    peers = {"Woodlot /predict": "FastAPI over ONNX Runtime", "Woodlot /v2": "MLServer over scikit-learn"}
    ratios = {ours: loads[ours].per_second / loads[peer].per_second for ours, peer in peers.items() if peer in loads}
    print_table(
        [f"One row of {arguments.table}, {arguments.trees} trees", "Requests/s", "p50 ms", "p99 ms", "Times its peer"],
        ([name, *figures, ratios.get(name, "")] for name, figures in loads.items()),
    )


if __name__ == "__main__":
    main()
