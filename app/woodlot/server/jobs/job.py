"""What a kind of job is given, and what it gives back. A kind is a function from `Job` to `Outcome`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from woodlot.errors import InvalidInputError
from woodlot.forest.params import ForestParams
from woodlot.forest.workers import Workers
from woodlot.limits import MIB
from woodlot.model.model import Model
from woodlot.search.report import SearchReport
from woodlot.server.settings import Settings
from woodlot.server.store.records import ModelRecord
from woodlot.tables.dataset import Dataset


class JobCancelled(BaseException):
    """The model was deleted, the lease was lost or the server is stopping. `except Exception` lets it through."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """A crash can make a job run again, so all that it depends on, seeds included, is in here."""

    dataset: Dataset
    full_dataset: Callable[[], Dataset]  # with the features that a selection has dropped
    params: ForestParams
    options: dict[str, Any]
    parent: Model | None
    parent_record: ModelRecord | None
    workers: Workers
    settings: Settings
    report: Callable[[float], None]  # takes the share done, from any thread, and raises JobCancelled
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timings[stage] = time.perf_counter() - start


@dataclass(frozen=True)
class Outcome:
    model: Model  # on the job's rows, and on all or some of its features
    options: dict[str, Any]  # the training options that were given rather than left to their defaults
    search: SearchReport | None = None
    warnings: Sequence[str] = ()


JobKind = Callable[[Job], Outcome]


def check_training_bytes(n_bytes: int, settings: Settings) -> None:
    if n_bytes > settings.max_training_bytes:
        raise InvalidInputError(
            "training_too_large",
            f"This training needs an estimated {n_bytes / MIB:,.1f} MiB of memory, and the limit is "
            f"{settings.max_training_bytes / MIB:,.1f} MiB (WOODLOT_MAX_TRAINING_BYTES). "
            "Lower n_estimators, max_samples or max_depth, raise min_samples_leaf, or send fewer rows.",
        )
