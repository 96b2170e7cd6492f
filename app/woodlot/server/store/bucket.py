"""A blob store in an S3 bucket, with copies on the local disk."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from woodlot.errors import UnavailableError
from woodlot.server.store.blobs import FolderStore
from woodlot.server.store.data_folder import DataFolder
from woodlot.server.store.errors import disk_errors

SILENT_SECONDS = 10.0  # short, like the retries: a client or a job is waiting, and will try again
_RETRY_SECONDS = 2.0
_PARTS_AT_ONCE = 4  # of 5 MiB each
_IN_USE_SECONDS = 10  # a copy that was asked for this recently may be about to be opened
_FAULTS = {
    FileNotFoundError: "it does not exist",
    PermissionDeniedError: "the credentials may not use it",
    UnauthenticatedError: "the credentials are not accepted",
}


class BucketStore:
    """A key's content never changes, so a copy is never stale."""

    def __init__(self, url: str, folder: DataFolder, max_cache_bytes: int) -> None:
        self._folder = folder
        self._max_cache_bytes = max_cache_bytes
        self._cache = FolderStore(folder.root / "cache")
        with _bucket_errors():
            self._bucket = S3Store.from_url(
                f"{url.rstrip('/')}/models",
                # Plain HTTP is used only if AWS_ENDPOINT_URL asks for it.
                client_options={"read_timeout": timedelta(seconds=SILENT_SECONDS), "timeout": "1h", "allow_http": True},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=_RETRY_SECONDS)},
            )

    def put(self, key: str, path: Path) -> None:
        with _bucket_errors():
            self._bucket.put(key, path, max_concurrency=_PARTS_AT_ONCE)

    def get(self, key: str) -> Path | None:
        path = self._cache.root / key
        with disk_errors(), suppress(FileNotFoundError):
            os.utime(path, (time.time(), time.time()))  # the file system's own clock is too coarse to order uses
            return path
        with self._folder.scratch_file() as copy, _bucket_errors():
            try:
                reply = self._bucket.get(key)
            except FileNotFoundError:
                return None
            self._make_room(reply.meta["size"])
            with copy.open("wb") as file:
                file.writelines(reply.stream())
            self._cache.put(key, copy)
        return path

    def size(self, key: str) -> int | None:
        with _bucket_errors(), suppress(FileNotFoundError):
            return self._bucket.head(key)["size"]
        return None

    def delete(self, key: str) -> None:
        with _bucket_errors():
            self._bucket.delete(key)
        self._cache.delete(key)

    def sizes(self) -> dict[str, int]:
        """It also drops the copies of what other replicas have deleted."""
        copied = self._cache.sizes()
        with _bucket_errors():
            sizes = {entry["path"]: entry["size"] for entry in self._bucket.list().collect()}
        for key in copied.keys() - sizes.keys():
            self._cache.delete(key)
        return sizes

    def drop_copy(self, key: str) -> bool:
        self._cache.delete(key)
        return True

    def _make_room(self, n_bytes: int) -> None:
        """Drop the least recently used copies. They leave at least half of the disk's room to uploads."""
        sizes = self._cache.sizes()
        total = sum(sizes.values())
        excess = total + n_bytes - min(self._max_cache_bytes, (total + self._folder.free_bytes()) // 2)
        for used_at, key in sorted((self._used_at(key), key) for key in sizes):
            if excess > 0 and used_at < time.time() - _IN_USE_SECONDS:
                self._cache.delete(key)
                excess -= sizes[key]
        self._folder.check_room(n_bytes)

    def _used_at(self, key: str) -> float:
        with suppress(FileNotFoundError):
            return (self._cache.root / key).stat().st_mtime
        return 0.0


@contextmanager
def _bucket_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        fault = _FAULTS.get(type(error), "it does not answer, or answers with an error")
        detail = f"The server can't use its bucket (WOODLOT_STORAGE_URL): {fault}. Loaded models still predict."
        raise UnavailableError("storage_unavailable", detail) from error
