"""Progress of work that many threads share."""

import threading
from collections.abc import Callable


class Progress:
    """Adds up the amounts that it is called with, and reports the sum as a share of `total`."""

    def __init__(self, total: int, on_progress: Callable[[float], None]) -> None:
        self._total = total
        self._on_progress = on_progress
        self._done = 0.0
        self._lock = threading.Lock()

    def __call__(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            self._on_progress(min(1.0, self._done / self._total))
