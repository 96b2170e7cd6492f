"""What a model works with outside a server."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from woodlot.container import available_threads
from woodlot.forest.workers import Workers
from woodlot.limits import Limits
from woodlot.model.training import Run
from woodlot.progress import ProgressBar
from woodlot.search.compute import LocalCompute

_STRUCTURAL_LIMITS = {"max_rows": 1 << 30, "max_columns": 65_535, "max_classes": 2_000}
# Limits protect a server from its clients. In the caller's own process, only the engine's own hold.
LIMITS = Limits(**dict.fromkeys(Limits.model_fields, 1 << 62) | _STRUCTURAL_LIMITS)


@functools.cache
def workers() -> Workers:
    return Workers(int(os.environ.get("WOODLOT_THREADS") or available_threads()))


@contextmanager
def run_here(stage: str) -> Iterator[Run]:
    with ProgressBar() as bar:
        yield Run(workers(), LIMITS, LocalCompute(workers()), functools.partial(bar.show, stage))
