"""Values that are computed once, however many threads ask for them."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, cast
from weakref import WeakValueDictionary


@dataclass
class Entry:
    value: Any
    used_at: float
    n_bytes: int = 0  # measured only by a cache that has a budget


class Cache:
    def __init__(self) -> None:
        self.entries: dict[Hashable, Entry] = {}
        self.used_at = time.monotonic()
        self._lock = threading.Lock()
        self._key_locks = WeakValueDictionary[Hashable, threading.Lock]()

    def peek(self, key: Hashable) -> Entry | None:
        """The cached value, if there is one. It never blocks."""
        if (entry := self.entries.get(key)) is not None:
            entry.used_at = self.used_at = time.monotonic()
        return entry

    def get[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The value for a key, computed in this thread unless another is already at it.

        `compute` may ask for other keys. That can't deadlock, since a thread only waits for one that is running.
        """
        if (entry := self.peek(key)) is None:
            with self._lock:
                key_lock = self._key_locks.setdefault(key, threading.Lock())
            with key_lock:
                if (entry := self.peek(key)) is None:
                    self.add(key, entry := Entry(compute(), time.monotonic()))
        return cast(Value, entry.value)

    def add(self, key: Hashable, entry: Entry) -> None:
        self.entries[key] = entry
