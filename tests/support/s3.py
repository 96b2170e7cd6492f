"""A real S3 store for tests and benchmarks: MinIO on loopback, with made-up credentials."""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.server import free_port, wait_until


class ObjectStore:
    def __init__(self, folder):
        if shutil.which("minio") is None:
            give_up = pytest.fail if os.environ.get("WOODLOT_TEST_REQUIRE_ALL") else pytest.skip
            give_up("`minio` is not on PATH (conda-forge has it as minio-server)")
        self._folder = Path(folder)
        self._address = f"127.0.0.1:{free_port()}"
        # With all of these set, no client looks for credentials anywhere else.
        self.variables = {
            "AWS_ACCESS_KEY_ID": "woodlot-test",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{self._address}",
        }
        (self._folder / "drive" / "woodlot").mkdir(parents=True)  # MinIO takes a folder for a bucket
        self.start()

    def new_url(self):
        return f"s3://woodlot/{secrets.token_hex(4)}"

    def start(self):
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": self.variables["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.variables["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
        }
        command = ["minio", "server", "--quiet", "--address", self._address, self._folder / "drive"]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            wait_until(self._answers)
        except BaseException:
            self.close()
            raise

    def close(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def outage(self):
        self.close()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def silence(self):
        """Connections are accepted, and never answered."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _answers(self):
        try:
            return httpx.get(f"http://{self._address}/minio/health/cluster", trust_env=False).is_success
        except httpx.TransportError:
            return False
