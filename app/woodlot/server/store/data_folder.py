"""The local disk: its free space, and a scratch folder that tells other processes whether this one lives."""

import fcntl
import os
import secrets
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from xxhash import xxh32_hexdigest

from woodlot.errors import DiskFullError
from woodlot.server.store.errors import disk_errors

SWEEP_SECONDS = 60

_ALIVE_FILE = "alive"  # locked for as long as its process lives
_BALLAST_BYTES = 1 << 20
_ABANDONED_AFTER_SECONDS = 3600
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class DataFolder:
    def __init__(self, root: Path, min_free_bytes: int) -> None:
        self.root = root.expanduser().absolute()
        self.min_free_bytes = min_free_bytes
        self._ballast = self.root / "ballast"
        with disk_errors():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self.root.stat()
        # Replicas see each other's locks only if they have both the machine and the folder in common.
        machine = _BOOT_ID.read_text() if _BOOT_ID.exists() else socket.gethostname()
        self._place = xxh32_hexdigest(f"{machine} {status.st_dev} {status.st_ino}".encode())
        self.replica = f"{self._place}-{secrets.token_hex(8)}"
        self.scratch = self.root / "scratch" / self.replica
        self._held = ExitStack()

    def open(self) -> None:
        if self.free_bytes() < _BALLAST_BYTES:
            self.drop_ballast()
        with self.exclusive():
            self.scratch.mkdir(parents=True)
            self._held.callback(shutil.rmtree, self.scratch, ignore_errors=True)
            fcntl.flock(self._held.enter_context((self.scratch / _ALIVE_FILE).open("wb")), fcntl.LOCK_EX)

    def close(self) -> None:
        self._held.close()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other processes from starting or sweeping."""
        with disk_errors(), (self.root / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """An unused name. Its file is removed when the block ends."""
        path = self.scratch / secrets.token_hex(8)
        with disk_errors():
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def free_bytes(self) -> int:
        with disk_errors():
            return shutil.disk_usage(self.root).free

    def check_room(self, n_bytes: int = 0) -> None:
        free = self.free_bytes()
        if free - n_bytes < self.min_free_bytes:
            raise DiskFullError(
                "disk_full",
                f"The server's disk has {free:,} bytes free. This needs {n_bytes:,}, and {self.min_free_bytes:,} must "
                "stay free (WOODLOT_MIN_FREE_DISK_BYTES). Delete models or give the server more space.",
            )

    def drop_ballast(self) -> None:
        with disk_errors():
            self._ballast.unlink(missing_ok=True)

    def has_died(self, replica: str) -> bool:
        """True only if that is certain. Elsewhere, a replica's lease has to run out."""
        if not replica.startswith(self._place) or replica == self.replica:
            return False
        try:
            with (self.scratch.with_name(replica) / _ALIVE_FILE).open("rb") as alive:
                fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True

    def is_shared(self) -> bool:
        """Whether another process has been here since it would last have swept, and is not known to have died."""
        since = time.time() - 2 * SWEEP_SECONDS
        with disk_errors():
            others = [folder for folder in self.scratch.parent.iterdir() if folder != self.scratch]
            return any(folder.stat().st_mtime > since and not self.has_died(folder.name) for folder in others)

    def sweep(self) -> None:
        """Remove dead replicas' scratch folders, show other machines that this one lives, and renew the ballast."""
        with self.exclusive():
            self.scratch.mkdir(parents=True, exist_ok=True)
            os.utime(self.scratch)
            for folder in self.scratch.parent.iterdir():
                with suppress(FileNotFoundError):
                    is_silent = time.time() - folder.stat().st_mtime > _ABANDONED_AFTER_SECONDS
                    if self.has_died(folder.name) or (is_silent and not folder.name.startswith(self._place)):
                        shutil.rmtree(folder, ignore_errors=True)
        # Starting and deleting both write, which a full disk would refuse if no space were set aside.
        with suppress(OSError):
            if not self._ballast.exists() and self.free_bytes() - self.min_free_bytes > _BALLAST_BYTES:
                self._ballast.write_bytes(os.urandom(_BALLAST_BYTES))
