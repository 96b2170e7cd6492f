"""The threads that keep slow work off the event loop."""

import asyncio
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from woodlot.errors import WoodlotError

logger = logging.getLogger(__name__)


# Enough for requests to go first. Much more, and any other busy process on the machine starves training.
_BACKGROUND_NICENESS = 5


def lower_priority() -> None:
    """Make the calling thread give way to those that answer requests. Only Linux has a priority per thread."""
    if sys.platform == "linux":
        with suppress(OSError):  # some sandboxes forbid it
            niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + _BACKGROUND_NICENESS
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)


class BoundedPool:
    """Threads with a queue of limited length. Callers wait on the event loop, holding no thread."""

    def __init__(self, name: str, n_threads: int, max_queued: int, refusal: Callable[[], WoodlotError]) -> None:
        self._pool = ThreadPoolExecutor(n_threads, name)
        self._capacity = n_threads + max_queued
        self._refusal = refusal
        self._lock = threading.Lock()
        self._tasks: dict[Hashable, Future[Any]] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    async def run[Result](self, function: Callable[[], Result]) -> Result:
        """If the caller is cancelled while the function is still queued, it never runs."""
        return await asyncio.wrap_future(self._submit(object(), function))

    async def run_shared[Result](self, key: Hashable, function: Callable[[], Result]) -> Result:
        """Callers that overlap in time with the same key share one run, and one place in the queue."""
        return await asyncio.shield(asyncio.wrap_future(self._submit(key, function)))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _submit[Result](self, key: Hashable, function: Callable[[], Result]) -> Future[Result]:
        with self._lock:
            if (task := self._tasks.get(key)) is not None:
                return task
            if len(self._tasks) >= self._capacity:
                raise self._refusal()
            task = self._tasks[key] = self._pool.submit(function)
        task.add_done_callback(functools.partial(self._tasks.pop, key))
        return task


class Periodic:
    """A thread that calls a function at intervals, or sooner when nudged, and outlives its failures."""

    def __init__(self, name: str, seconds: float, function: Callable[[], object]) -> None:
        self._seconds = seconds
        self._function = function
        self._nudged = threading.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def nudge(self) -> None:
        self._nudged.set()

    def stop(self) -> None:
        self._stopped = True
        self.nudge()
        if self._thread.is_alive():
            self._thread.join(timeout=5)  # it may be stuck on a database that has gone silent

    def _loop(self) -> None:
        failing, named = False, {"task": self._thread.name}
        while not self._stopped:
            try:
                self._function()
            except Exception as error:
                if not failing:  # an outage is worth one line, not several a second
                    code = getattr(error, "code", None)
                    logger.exception("A background task is failing", extra=named | {"code": code})
                failing = True
            else:
                if failing:
                    logger.info("A background task works again", extra=named)
                failing = False
            self._nudged.wait(self._seconds)
            self._nudged.clear()
