"""Wake the requests that wait for a job, from the thread that ends it."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Waiters:
    def __init__(self) -> None:
        # Re-entrant, because a signal handler may wake everyone while its own thread is registering.
        self._lock = threading.RLock()
        self._waiting: dict[asyncio.Event, tuple[str, asyncio.AbstractEventLoop]] = {}

    @contextmanager
    def watching(self, model_id: str) -> Iterator[asyncio.Event]:
        woken = asyncio.Event()
        with self._lock:
            self._waiting[woken] = model_id, asyncio.get_running_loop()
        try:
            yield woken
        finally:
            with self._lock:
                del self._waiting[woken]

    def wake(self, model_id: str | None = None) -> None:
        """Those that watch this model, or all."""
        with self._lock:
            for woken, (watched, loop) in self._waiting.items():
                if model_id in (None, watched):
                    loop.call_soon_threadsafe(woken.set)
