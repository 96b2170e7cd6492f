"""A real Dask scheduler and workers, each a process of its own, on loopback."""

import socket
import subprocess
import sys
from pathlib import Path

from distributed import Client

from tests.support.server import ROOT, free_port, wait_until

_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder)
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.workers = []
        self.scheduler = self._start("scheduler", "--port", str(port))
        self.client = None
        try:
            wait_until(lambda: _listens(port))
            self.client = Client(self.address, set_as_default=False)
        except BaseException:
            self.close()
            raise

    def add_workers(self, count):
        wanted = len(self.client.nthreads()) + count
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", str(self.folder)]
        self.workers += [self._start("worker", self.address, *options) for _ in range(count)]
        wait_until(lambda: len(self.client.nthreads()) >= wanted)

    def close(self):
        if self.client is not None:
            self.client.close()
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()

    def _start(self, role, *options):
        with (self.folder / f"{role}.log").open("a") as log:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *_QUIET]
            return subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
