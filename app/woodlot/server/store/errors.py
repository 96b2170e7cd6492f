"""Failures that are the server's condition rather than the request's fault."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from woodlot.errors import WoodlotError

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class BusyError(WoodlotError):
    """The queue of jobs is full. The same request can succeed later."""


class UnavailableError(WoodlotError):
    """Something that the server needs is out of reach or in use. The same request can succeed later."""


class DiskFullError(WoodlotError):
    """There is no room to store anything more."""


class JobFailedError(WoodlotError):
    """A job met a fault of the server's."""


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
