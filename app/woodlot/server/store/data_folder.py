"""The data folder, which replicas share.

    models/ID/table.arrays     the training table, on disk before the job is accepted
    models/ID/parent.arrays    the parent's forest, until a job that starts from it ends
    models/ID/forest.arrays    the trees
    scratch/REPLICA/           one process's unfinished files, and a lock that it holds for as long as it lives

A file is written and synced in scratch, then renamed into place, so one under models/ is always whole.
"""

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

from woodlot.server.store.errors import DiskFullError, disk_errors
from woodlot.server.store.records import ID_PATTERN

TABLE_FILE = "table.arrays"
FOREST_FILE = "forest.arrays"
PARENT_FILE = "parent.arrays"

_ALIVE_FILE = "alive"
_BALLAST_BYTES = 1 << 20
_ABANDONED_AFTER_SECONDS = 3600
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class DataFolder:
    def __init__(self, root: Path, min_free_bytes: int) -> None:
        self.root = root.expanduser().absolute()
        self._min_free_bytes = min_free_bytes
        self._models = self.root / "models"
        self._ballast = self.root / "ballast"
        self._machine = xxh32_hexdigest(_BOOT_ID.read_bytes() if _BOOT_ID.exists() else socket.gethostname().encode())
        self.replica = f"{self._machine}-{secrets.token_hex(8)}"
        self.scratch = self.root / "scratch" / self.replica
        self._held = ExitStack()

    def open(self) -> None:
        with disk_errors():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._models.mkdir(exist_ok=True)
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
        """Keep other replicas from starting or sweeping."""
        with disk_errors(), (self.root / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def file(self, model_id: str, name: str) -> Path:
        return self._models / model_id / name

    @contextmanager
    def staging(self, model_id: str) -> Iterator[Path]:
        """An empty folder. Whatever has not been placed when the block ends is removed."""
        # The outer folder stays when the inner one is placed: after a crash, it names the model that was under way.
        folder = self.scratch / f"{model_id}.{secrets.token_hex(8)}"
        with disk_errors():
            (folder / "files").mkdir(parents=True)
        try:
            yield folder / "files"
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def stage_parent(self, parent_id: str, staged: Path) -> None:
        """Give a job its own names for the parent's files, so that the parent can be deleted meanwhile."""
        for source, name in ((TABLE_FILE, TABLE_FILE), (FOREST_FILE, PARENT_FILE)):
            with disk_errors():
                try:
                    (staged / name).hardlink_to(self.file(parent_id, source))
                except OSError:  # not every file system has hard links
                    _sync(Path(shutil.copyfile(self.file(parent_id, source), staged / name)))

    def place_folder(self, staged: Path, model_id: str) -> None:
        with disk_errors():
            _sync(staged)
            staged.rename(self._models / model_id)
            _sync(self._models)

    def place_file(self, staged: Path, model_id: str) -> None:
        """Harmless to repeat, as happens when the commit that follows has to be tried again."""
        with disk_errors():
            if staged.exists() or not self.file(model_id, staged.name).exists():
                staged.replace(self.file(model_id, staged.name))
            _sync(self._models / model_id)

    def remove(self, model_id: str) -> None:
        with disk_errors():
            # A replica's sweep may be removing the same files, so only what is left afterwards counts as a failure.
            shutil.rmtree(self._models / model_id, ignore_errors=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(self._models / model_id)

    def model_ids(self) -> list[str]:
        with disk_errors():
            return [folder.name for folder in self._models.iterdir() if ID_PATTERN.fullmatch(folder.name)]

    def free_bytes(self) -> int:
        with disk_errors():
            return shutil.disk_usage(self.root).free

    def check_room(self, n_bytes: int = 0) -> None:
        free = self.free_bytes()
        if free - n_bytes < self._min_free_bytes:
            raise DiskFullError(
                "disk_full",
                f"The server's disk has {free:,} bytes free. This needs {n_bytes:,}, and {self._min_free_bytes:,} must "
                "stay free (WOODLOT_MIN_FREE_DISK_BYTES). Delete models or give the server more space.",
            )

    def is_usable(self) -> bool:
        with suppress(OSError):
            return os.access(self._models, os.W_OK) and shutil.disk_usage(self.root).free >= self._min_free_bytes
        return False

    def keep_ballast(self) -> None:
        """Set some space aside: starting and deleting both write, which a full disk would otherwise refuse."""
        with suppress(OSError):
            spare = shutil.disk_usage(self.root).free - self._min_free_bytes
            if not self._ballast.exists() and spare > _BALLAST_BYTES:
                self._ballast.write_bytes(os.urandom(_BALLAST_BYTES))

    def drop_ballast(self) -> None:
        with disk_errors():
            self._ballast.unlink(missing_ok=True)

    def has_died(self, replica: str) -> bool:
        """True only if that is certain. Locks may not reach across machines, so there the lease has to run out."""
        if not replica.startswith(self._machine) or replica == self.replica:
            return False
        try:
            with (self.scratch.with_name(replica) / _ALIVE_FILE).open("rb") as alive:
                fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True

    def sweep_scratch(self) -> set[str]:
        """Remove what dead replicas left, and return the ids of the models that they were storing.

        Each call also shows other machines that this replica is alive.
        """
        interrupted = set[str]()
        with self.exclusive():
            self.scratch.mkdir(parents=True, exist_ok=True)
            os.utime(self.scratch)
            for folder in self.scratch.parent.iterdir():
                elsewhere = not folder.name.startswith(self._machine)
                if self.has_died(folder.name) or (elsewhere and age(folder) > _ABANDONED_AFTER_SECONDS):
                    interrupted.update(staged.stem for staged in folder.glob("*.*"))
                    shutil.rmtree(folder, ignore_errors=True)
        return interrupted


def age(path: Path) -> float:
    """Seconds since the last change; 0 for what is gone."""
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return 0.0


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
