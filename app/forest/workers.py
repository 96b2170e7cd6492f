"""Threads for kernels."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Workers:
    """A pool in which the calling thread works too, so calls may nest and never wait for a busy pool."""

    def __init__(self, n_threads: int, on_thread_start: Callable[[], None] | None = None) -> None:
        self.n_threads = n_threads
        self._pool = ThreadPoolExecutor(max(n_threads - 1, 1), "kernel", on_thread_start)

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """The results, in the items' order. The first exception stops the rest and is raised."""
        pending = list(enumerate(items))[::-1]
        if len(pending) < 2 or self.n_threads == 1:
            return [function(item) for _, item in reversed(pending)]
        results: dict[int, _Result] = {}

        def drain() -> None:
            while True:
                try:
                    position, item = pending.pop()
                except IndexError:
                    return
                try:
                    results[position] = function(item)
                except BaseException:
                    pending.clear()
                    raise

        helpers = [self._pool.submit(drain) for _ in range(min(self.n_threads, len(pending)) - 1)]
        try:
            drain()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
        return [results[position] for position in range(len(results))]

    def blocks(self, n_items: int, smallest: int = 1, largest: int = 1 << 62) -> list[slice]:
        """Even slices of `range(n_items)`: one a thread if each gets `smallest` items, more to stay under `largest`."""
        rounds = -(-n_items // (largest * self.n_threads))
        n_blocks = max(1, min(rounds * self.n_threads, n_items // smallest), -(-n_items // largest))
        edges = [n_items * block // n_blocks for block in range(n_blocks + 1)]
        return list(itertools.starmap(slice, itertools.pairwise(edges)))


SERIAL = Workers(1)
