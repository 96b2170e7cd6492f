"""A job as the replica that runs it holds it."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from woodlot.errors import InvalidInputError
from woodlot.limits import MIB
from woodlot.server.settings import Settings
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset

MAX_ATTEMPTS = 3

_SHARE_BEFORE_SAVING = 0.95


class JobCancelled(BaseException):
    """The model was deleted, the lease was lost or the server is stopping. `except Exception` lets it through."""


@dataclass(eq=False)
class Job:
    """A crash can make a job run again, so all that it depends on, seeds included, is in its record and request."""

    record: ModelRecord
    memory_bytes: int
    # To improve a model: the plan, as `options`, and a copy of the `parent`'s record, since that may be deleted.
    request: Mapping[str, Any] = field(default_factory=lambda: {"parent": None})
    dataset: Dataset | None = None  # at hand only for a job that starts the moment it is submitted
    attempt: int = 1
    progress: float = 0.0
    started_at: float = field(default_factory=time.monotonic)
    # Such a job runs while it is being stored. This is set when that has succeeded, or has failed and cancelled it.
    stored: threading.Event = field(default_factory=threading.Event)
    cancelled: threading.Event = field(default_factory=threading.Event)

    def report(self, share_done: float = 0.0) -> None:
        if self.cancelled.is_set():
            raise JobCancelled
        self.progress = max(self.progress, round(min(share_done, 1.0) * _SHARE_BEFORE_SAVING, 4))

    def wait_until_stored(self) -> None:
        self.stored.wait()
        self.report()


def check_training_bytes(n_bytes: int, settings: Settings) -> None:
    if n_bytes > settings.max_training_bytes:
        raise InvalidInputError(
            "training_too_large",
            f"This training needs an estimated {n_bytes / MIB:,.1f} MiB of memory, and the limit is "
            f"{settings.max_training_bytes / MIB:,.1f} MiB (WOODLOT_MAX_TRAINING_BYTES). "
            "Lower n_estimators, max_samples or max_depth, raise min_samples_leaf, or send fewer rows.",
        )
