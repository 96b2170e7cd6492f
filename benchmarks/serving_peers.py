"""The servers that one-row predictions are compared with, each holding a scikit-learn forest in one process."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.server import free_port, wait_until

MLSERVER_PATH = "/v2/models/forest"


class Rows(BaseModel):
    rows: list[dict[str, float]]


def onnx_app() -> FastAPI:
    """What one would write by hand, at its best: the route stays on the event loop, and the runtime on one thread."""
    folder = Path(os.environ["PEER_FOLDER"])
    names = json.loads((folder / "names.json").read_text())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "forest.onnx", options)
    app = FastAPI()

    @app.post("/predict")
    async def predict(body: Rows) -> dict[str, Any]:
        x = np.array([[row[name] for name in names] for row in body.rows], np.float32)
        labels, shares = session.run(None, {"X": x})
        return {"predictions": labels.tolist(), "probabilities": shares.tolist()}

    return app


@contextmanager
def fastapi_over_onnx(forest: Any, names: list[str], folder: Path) -> Iterator[str]:
    from skl2onnx import to_onnx

    model = to_onnx(forest, np.zeros((1, len(names)), np.float32), options={"zipmap": False})
    (folder / "forest.onnx").write_bytes(model.SerializeToString())
    (folder / "names.json").write_text(json.dumps(names))
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "--factory",
        f"{__name__}:onnx_app",
        f"--port={port}",
        "--no-access-log",
    ]
    with _serving(command, port, "/openapi.json", {"PEER_FOLDER": str(folder)}) as url:
        yield url


@contextmanager
def mlserver(program: str, forest: Any, folder: Path) -> Iterator[str]:
    import joblib

    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_dir": str(folder), "environments_dir": str(folder)}
    model = {"name": "forest", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    joblib.dump(forest, folder / "model.joblib")
    with _serving([program, "start", str(folder)], port, f"{MLSERVER_PATH}/ready", {}) as url:
        yield url


@contextmanager
def _serving(command: list[str], port: int, probe: str, environment: dict[str, str]) -> Iterator[str]:
    url = f"http://127.0.0.1:{port}"

    def is_up() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"exited with {process.returncode}: {' '.join(command)}")
        with suppress(httpx.TransportError):
            return httpx.get(url + probe, trust_env=False).is_success
        return False

    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=os.environ | environment, stdout=quiet, stderr=quiet) as process:
        try:
            wait_until(is_up)
            yield url
        finally:
            process.kill()
