"""Choose where a job's forests are grown."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from woodlot.forest.workers import Workers
from woodlot.search.compute import Compute, LocalCompute

logger = logging.getLogger(__name__)


class ClusterError(Exception):
    """The cluster can't do the work. The message completes "The Dask cluster ..."."""


@contextmanager
def open_compute(scheduler: str | None, workers: Workers) -> Iterator[Compute]:
    """The Dask cluster at `scheduler` for the length of one job, or this machine if there is none.

    A model is the same wherever it is grown, so a cluster that fails costs time and a warning, never the job.
    """
    local = LocalCompute(workers)
    compute: Compute = local
    with ExitStack() as stack:
        if scheduler is not None:
            try:
                # Dask is an optional dependency, and slow to import.
                from woodlot.server.jobs.cluster_compute import connect

                compute = stack.enter_context(connect(scheduler, local))
            except ImportError:
                note_fallback(local, ClusterError("needs the `dask` extra, which this server lacks"))
            except ClusterError as error:
                note_fallback(local, error)
        yield compute


def note_fallback(local: LocalCompute, error: ClusterError) -> None:
    logger.warning("Falling back from the Dask cluster", extra={"reason": str(error)}, exc_info=error.__cause__)
    local.warnings.append(
        f"The Dask cluster (WOODLOT_DASK_SCHEDULER) {error}, so the server did the work itself. The model is the same."
    )
