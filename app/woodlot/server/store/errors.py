"""Failures that are the server's condition rather than the request's fault."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from woodlot.errors import (
    ConflictError,
    DiskFullError,
    InvalidInputError,
    JobFailedError,
    UnavailableError,
    WoodlotError,
)

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_JOB_FAULTS: dict[str, type[WoodlotError]] = {
    "training_failed": JobFailedError,
    "too_many_attempts": JobFailedError,
    "out_of_memory": UnavailableError,
    "disk_full": DiskFullError,
    "model_damaged": ConflictError,
    "model_too_new": ConflictError,
}


def job_error(code: str, detail: str) -> WoodlotError:
    """A failed model's stored error. Unless the fault is the server's, it is in the table or the options."""
    return _JOB_FAULTS.get(code, InvalidInputError)(code, detail)


def disk_full() -> DiskFullError:
    return DiskFullError("disk_full", "The server's disk is full. Delete models or give it more space, then try again.")


@contextmanager
def disk_errors() -> Iterator[None]:
    """Turn the operating system's errors into ones for the client, which name no path."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise disk_full() from error
        raise UnavailableError(
            "storage_unavailable", f"The server can't use its data folder (WOODLOT_DATA_DIR): {error.strerror}."
        ) from error
