"""Prometheus metrics, summed over the server's worker processes.

Each worker counts in plain lists, without the locks of the client library, and shares a snapshot through a folder.
"""

import asyncio
import contextlib
import itertools
import os
import secrets
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import orjson
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from woodlot.server.jobs.services import Counters

SHARED_FOLDER_VARIABLE = "_WOODLOT_METRICS_FOLDER"

_BUCKET_SECONDS = (0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0)
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_SHARING_SECONDS = 0.5
_SILENCE_OF_A_DEAD_WORKER_SECONDS = 10

# Field of a snapshot: metric name, help.
_TOTALS = {
    "job_seconds": ("woodlot_job_seconds", "Time spent on finished jobs."),
    "cache_loads": ("woodlot_model_loads", "Models read from disk."),
    "cache_evictions": ("woodlot_model_evictions", "Models dropped from memory to make room."),
    "process_cpu_seconds_total": ("process_cpu_seconds", "CPU time used."),
}
_WORKER_GAUGES = {
    "jobs_running": ("woodlot_jobs_running", "Jobs running on this server."),
    "models_loaded": ("woodlot_models_loaded", "Models in memory."),
    "cache_bytes": ("woodlot_cache_bytes", "Memory held by loaded models and their diagnostics."),
    "computations": ("woodlot_computations", "Diagnostics running or waiting."),
    "process_resident_memory_bytes": ("process_resident_memory_bytes", "Resident memory."),
    "process_open_fds": ("process_open_fds", "Open file descriptors."),
}
_COMMON_GAUGES = {
    "jobs_queued": ("woodlot_jobs_queued", "Jobs waiting, across all servers that share the database."),
    "free_disk_bytes": ("woodlot_free_disk_bytes", "Free space in the data folder."),
}

Snapshot = dict[str, Any]


class Metrics:
    def __init__(self, read_counters: Callable[[], Counters]) -> None:
        self._read_counters = read_counters
        self._process = ProcessCollector(registry=None)
        # By method, route and status: the count in each bucket and beyond the last, then the total seconds.
        self._requests: defaultdict[tuple[str, str, int], list[float]] = defaultdict(_empty_histogram)
        folder = os.environ.get(SHARED_FOLDER_VARIABLE)
        self._file = Path(folder, f"{secrets.token_hex(8)}.json") if folder else None

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        """`route` is a template and odd methods are pooled, so clients can't add series without bound."""
        histogram = self._requests[method if method in _METHODS else "other", route, status]
        histogram[bisect_left(_BUCKET_SECONDS, seconds)] += 1
        histogram[-1] += seconds

    async def keep_sharing(self) -> None:
        while self._file:
            await asyncio.sleep(_SHARING_SECONDS)
            self._share(self._snapshot())

    def exposition(self) -> bytes:
        # Sharing first means that no other worker can later report less than this one does now.
        own = self._snapshot()
        self._share(own)
        others = [path for path in self._file.parent.glob("*.json") if path != self._file] if self._file else []
        return generate_latest(_Sum([own, *(orjson.loads(path.read_bytes()) for path in others)]))

    def _snapshot(self) -> Snapshot:
        return {
            **asdict(self._read_counters()),
            **{sample.name: sample.value for family in self._process.collect() for sample in family.samples},
            "requests": list(self._requests.items()),
            "time": time.time(),
        }

    def _share(self, snapshot: Snapshot) -> None:
        if self._file:
            draft = self._file.with_suffix(".draft")
            with contextlib.suppress(OSError):  # on a full disk, the other workers keep the last snapshot
                draft.write_bytes(orjson.dumps(snapshot))
                draft.replace(self._file)


@dataclass
class _Sum(Collector):
    """Totals keep what dead workers counted. Gauges are of the living."""

    snapshots: list[Snapshot]  # this worker's first

    def collect(self) -> Iterator[Metric]:
        own = self.snapshots[0]
        living = [other for other in self.snapshots if own["time"] - other["time"] < _SILENCE_OF_A_DEAD_WORKER_SECONDS]
        yield from self._requests()
        yield self._finished_jobs()
        for family, fields, snapshots in (
            (CounterMetricFamily, _TOTALS, self.snapshots),
            (GaugeMetricFamily, _WORKER_GAUGES, living),
            (GaugeMetricFamily, _COMMON_GAUGES, [own]),
        ):
            for field, (name, description) in fields.items():
                if field in own:  # the process fields exist on Linux only
                    yield family(name, description, sum(snapshot[field] for snapshot in snapshots))
        yield GaugeMetricFamily("woodlot_workers", "Server processes.", len(living))

    def _finished_jobs(self) -> Metric:
        outcomes: Counter[str] = Counter()
        for snapshot in self.snapshots:
            outcomes.update(snapshot["jobs_finished"])
        jobs = CounterMetricFamily("woodlot_jobs_finished", "Jobs that ended.", labels=["outcome"])
        for outcome, count in sorted(outcomes.items()):
            jobs.add_metric([outcome], count)
        return jobs

    def _requests(self) -> Iterator[Metric]:
        counts: defaultdict[tuple[str, ...], float] = defaultdict(float)
        histograms: defaultdict[tuple[str, str], list[float]] = defaultdict(_empty_histogram)
        for snapshot in self.snapshots:
            for (method, route, status), histogram in snapshot["requests"]:
                counts[method, route, str(status)] += sum(histogram[:-1])
                histograms[method, route] = [a + b for a, b in zip(histograms[method, route], histogram, strict=True)]

        requests = CounterMetricFamily("woodlot_http_requests", "Requests.", labels=["method", "route", "status"])
        for labels, count in sorted(counts.items()):
            requests.add_metric(labels, count)
        yield requests

        durations = HistogramMetricFamily(
            "woodlot_http_request_duration_seconds", "Time to answer a request.", labels=["method", "route"]
        )
        bounds = [*map(str, _BUCKET_SECONDS), "+Inf"]
        for labels, (*buckets, seconds) in sorted(histograms.items()):
            durations.add_metric(labels, list(zip(bounds, itertools.accumulate(buckets), strict=True)), seconds)
        yield durations


def _empty_histogram() -> list[float]:
    return [0] * (len(_BUCKET_SECONDS) + 2)
