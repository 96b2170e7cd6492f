"""A real `woodlot serve` process on a free loopback port, for tests and benchmarks."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "examples" / "penguins.csv"

_SECONDS_TO_START = 600  # a cold kernel cache on a busy machine


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.02)
    return value


def post_table(client, path, table, headers=None, **options):
    """Send a path, bytes or a data frame as a file, and a list of rows or a dict of columns as JSON."""
    if isinstance(table, dict):
        columns = [values.tolist() if hasattr(values, "tolist") else values for values in table.values()]
        body = {"columns": list(table), "rows": list(zip(*columns, strict=True))}
        return client.post(path, json=body | options, headers=headers)
    if isinstance(table, list):
        return client.post(path, json={"rows": table, **options}, headers=headers)
    if isinstance(table, Path):
        file = (table.name, table.read_bytes())
    else:
        file = ("table", table if isinstance(table, bytes) else table.to_parquet(index=False))
    fields = {name: value if isinstance(value, str) else json.dumps(value) for name, value in options.items()}
    return client.post(path, files={"file": file}, data=fields, headers=headers)


class Server:
    """Settings are named in lower case and without their prefix: `Server(folder, api_key="secret")`."""

    def __init__(self, data_dir, args=(), ready=True, **settings):
        self.data_dir = Path(data_dir)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Authorization": f"Bearer {settings['api_key']}"} if settings.get("api_key") else {}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=300, trust_env=False, verify=False)
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._final_log = None
        # Workers need their own process group for kill(). A lone server stays in ours, and ends with us on Ctrl-C.
        self._has_workers = "--workers" in args
        self.process = subprocess.Popen(
            [sys.executable, "-m", "woodlot.cli", "serve", "--port", str(self.port), *args],
            cwd=ROOT,
            env=_environment({"data_dir": data_dir, **settings}),
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=self._has_workers,
        )
        try:
            wait_until(lambda: self.answers("/ready" if ready else "/health"), _SECONDS_TO_START)
        except BaseException:
            self.close()
            raise

    def answers(self, path):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server exited with {self.process.returncode}:\n{self.log()}")
        try:
            return self.client.get(path).is_success
        except httpx.TransportError:
            return False

    def train(self, table, **options):
        """The ready model. It is classic, unless `preset` is given; None leaves the preset to the server."""
        options = {"n_estimators": 30, "random_state": 0, "preset": "classic", **options}
        reply = post_table(self.client, "/models", table, **options)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def log(self):
        if self._log.closed:
            return self._final_log
        self._log.seek(0)
        return self._log.read()

    def stop(self):
        """Send SIGTERM, and give the exit code."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process.poll() is None:
            (os.killpg if self._has_workers else os.kill)(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        self.kill()
        self.client.close()
        self._final_log = self.log()
        self._log.close()


@contextlib.contextmanager
def running_server(args=(), **settings):
    """A server with a data folder of its own, which goes with it."""
    with (
        tempfile.TemporaryDirectory(prefix="woodlot-") as folder,
        contextlib.closing(Server(folder, args, **settings)) as server,
    ):
        yield server


def _environment(settings):
    """The caller's own settings stay out, so that no test reaches a real database or cluster."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("WOODLOT_") or name == "WOODLOT_KERNEL_CACHE"
    }
    return inherited | {f"WOODLOT_{name.upper()}": str(value) for name, value in settings.items()}
