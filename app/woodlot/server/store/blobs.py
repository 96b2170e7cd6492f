"""Files under keys. The database decides which of them count, so a store needs no locks and no transactions."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from woodlot.server.store.errors import disk_errors


class BlobStore(Protocol):
    """A key's content never changes: if two writers put one key, either's file stays."""

    def put(self, key: str, path: Path) -> None:
        """Store a copy of a synced file. It appears whole or not at all, and is durable on return."""

    def get(self, key: str) -> Path | None:
        """A local file to read, or None if there is no such key."""

    def drop_copy(self, key: str) -> bool:
        """Make the next `get` fetch the file again. False if `get` gives the original."""

    def delete(self, key: str) -> None:
        """Harmless if there is no such key."""

    def size(self, key: str) -> int | None:
        """The bytes under a key, if there is one."""

    def sizes(self) -> dict[str, int]:
        """The bytes under every key."""


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        with disk_errors():
            root.mkdir(exist_ok=True)

    def put(self, key: str, path: Path) -> None:
        target = self.root / key
        with disk_errors():
            with suppress(FileExistsError):
                target.parent.mkdir()
                _sync(self.root)
            try:
                target.hardlink_to(path)  # a copy that takes no time and no space
            except FileExistsError:
                pass
            except OSError:  # not every file system has hard links
                partial = Path(shutil.copyfile(path, target.with_suffix(f".{secrets.token_hex(8)}")))
                _sync(partial)
                partial.replace(target)
            _sync(target.parent)

    def get(self, key: str) -> Path | None:
        return None if self.size(key) is None else self.root / key

    def drop_copy(self, key: str) -> bool:
        return False

    def delete(self, key: str) -> None:
        path = self.root / key
        with disk_errors():
            path.unlink(missing_ok=True)
        if path.parent != self.root:
            with suppress(OSError):  # it holds other files
                path.parent.rmdir()

    def size(self, key: str) -> int | None:
        with disk_errors(), suppress(FileNotFoundError):
            return (self.root / key).stat().st_size
        return None

    def sizes(self) -> dict[str, int]:
        # Unlike `rglob`, `walk` passes over a folder that is deleted while it works.
        paths = [Path(folder, name) for folder, _, names in os.walk(self.root, followlinks=True) for name in names]
        keys = [path.relative_to(self.root).as_posix() for path in paths]
        return {key: size for key in keys if (size := self.size(key)) is not None}


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
