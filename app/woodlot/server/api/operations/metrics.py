"""Prometheus metrics, summed over the server's worker processes, which share theirs through a folder.

The client library's multiprocess mode would do the summing, but it takes no collectors and can't drop a series.
"""

import contextlib
import os
import pickle
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import Counter, Histogram, ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from woodlot.server.api.usage import Usage
from woodlot.server.jobs.services import Services
from woodlot.server.jobs.threads import Periodic

SHARED_FOLDER_VARIABLE = "_WOODLOT_METRICS_FOLDER"

_BUCKET_SECONDS = (0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0)
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_SHARING_SECONDS = 0.5
_SILENCE_OF_A_DEAD_WORKER_SECONDS = 10
_PROCESS_METRICS = {"process_cpu_seconds", "process_resident_memory_bytes", "process_open_fds"}
_SAME_IN_EVERY_WORKER = {"woodlot_jobs_queued", "woodlot_free_disk_bytes"}


class Metrics(Collector):
    def __init__(self, services: Services, usage: Usage) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._services, self._usage = services, usage
        self._process = ProcessCollector(registry=None)
        labels = ("method", "route")
        self._requests = Counter("woodlot_http_requests", "Requests.", (*labels, "status"), registry=None)
        self._durations = Histogram(
            "woodlot_http_request_duration_seconds", "Time to answer.", labels, registry=None, buckets=_BUCKET_SECONDS
        )
        folder = os.environ.get(SHARED_FOLDER_VARIABLE)  # which only this user can write to
        self._file = Path(folder, f"{secrets.token_hex(8)}.metrics") if folder else None
        self._lock = threading.Lock()
        if self._file:
            Periodic("metrics", _SHARING_SECONDS, self._share).start()

    def observe(self, method: str, route: str, status: int, durations: list[float]) -> None:
        """`route` is a template and odd methods are pooled, so clients can't add series without bound."""
        method = method if method in _METHODS else "other"
        self._requests.labels(method, route, status).inc(len(durations))
        histogram = self._durations.labels(method, route)
        for seconds in durations:
            histogram.observe(seconds)

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        """Counts keep what dead workers counted. Gauges are of the living."""
        by_name: defaultdict[str, list[Metric]] = defaultdict(list)
        for family in self._families_of_all_workers():
            by_name[family.name].append(family)
        for name, families in by_name.items():
            values: defaultdict[tuple[str, tuple[tuple[str, str], ...]], float] = defaultdict(float)
            for family in families[:1] if name in _SAME_IN_EVERY_WORKER else families:
                for sample in family.samples:
                    values[sample.name, tuple(sample.labels.items())] += sample.value
            total = Metric(name, families[0].documentation, families[0].type)
            for (sample_name, labels), value in values.items():
                total.add_sample(sample_name, dict(labels), value)
            yield total

    def _families_of_all_workers(self) -> Iterator[Metric]:
        yield from self._share()  # shared first, so that no other worker can later report less than this one does now
        for path in set(self._file.parent.glob("*.metrics")) - {self._file} if self._file else ():
            is_alive = time.time() - path.stat().st_mtime < _SILENCE_OF_A_DEAD_WORKER_SECONDS
            yield from (family for family in pickle.loads(path.read_bytes()) if is_alive or family.type != "gauge")

    def _share(self) -> list[Metric]:
        with self._lock, contextlib.suppress(OSError):  # on a full disk, the other workers keep the last figures
            families = self._own_families()
            if self._file:
                self._file.with_suffix(".draft").write_bytes(pickle.dumps(families))
                self._file.with_suffix(".draft").replace(self._file)
        return families

    def _own_families(self) -> list[Metric]:
        now, counter, gauge = self._services.counters(), CounterMetricFamily, GaugeMetricFamily
        budget = self._services.pool.budget
        jobs = counter("woodlot_jobs_finished", "Jobs that ended.", labels=["outcome"])
        for outcome, count in now.jobs_finished.items():
            jobs.add_metric([outcome], count)
        checks = gauge("woodlot_check_failing", "Server processes in which a check of /ready fails.", labels=["check"])
        for check, has_passed in self._services.checks().items():
            checks.add_metric([check], not has_passed)
        return [
            *self._requests.collect(),
            *self._durations.collect(),
            *(family for family in self._process.collect() if family.name in _PROCESS_METRICS),
            *self._usage.families(self._services.known_aliases),
            jobs,
            checks,
            counter("woodlot_job_seconds", "Time spent on finished jobs.", now.job_seconds),
            counter("woodlot_model_loads", "Models read from disk.", now.cache_loads),
            counter("woodlot_model_evictions", "Models dropped from memory to make room.", now.cache_evictions),
            gauge("woodlot_jobs_running", "Jobs running on this server.", now.jobs_running),
            gauge("woodlot_jobs_queued", "Jobs waiting, across all servers that share the database.", now.jobs_queued),
            gauge("woodlot_models_loaded", "Models in memory.", now.models_loaded),
            gauge("woodlot_cache_bytes", "Memory held by loaded models and their diagnostics.", now.cache_bytes),
            gauge("woodlot_work_bytes", "Memory that running requests and jobs have claimed.", budget.n_taken),
            gauge("woodlot_work_budget_bytes", "Memory that they may claim.", budget.n_bytes),
            gauge("woodlot_computations", "Diagnostics running or waiting.", now.computations),
            gauge("woodlot_free_disk_bytes", "Free space in the data folder.", now.free_disk_bytes),
            gauge("woodlot_workers", "Server processes.", 1),
        ]
