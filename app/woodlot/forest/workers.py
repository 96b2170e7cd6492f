"""Threads for kernels."""

import copy
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait


class Workers:
    """A pool in which the calling thread works too, so calls may nest and never wait for a busy pool."""

    def __init__(self, n_threads: int, on_thread_start: Callable[[], None] | None = None) -> None:
        self.n_threads = n_threads
        self._pool = ThreadPoolExecutor(max(n_threads - 1, 1), "kernel", on_thread_start)
        self._check: Callable[[], None] = lambda: None

    def checking(self, check: Callable[[], None]) -> Workers:
        """The same threads, calling `check` before each item. It cancels the work by raising."""
        checked = copy.copy(self)
        checked._check = check
        return checked

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The results, in the items' order. The first exception stops the rest and is raised."""
        pending = [(position, function, item) for position, item in enumerate(items)][::-1]
        if len(pending) < 2 or self.n_threads == 1:
            return list(_drain(pending, self._check).values())
        helpers = [
            self._pool.submit(_drain, pending, self._check) for _ in range(min(self.n_threads, len(pending)) - 1)
        ]
        try:
            results = _drain(pending, self._check)
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            results |= helper.result()
        return [results[position] for position in range(len(results))]

    def blocks(self, n_items: int, smallest: int = 1, largest: int = 1 << 62) -> list[slice]:
        """Even slices of `range(n_items)`: one a thread if each gets `smallest` items, more to stay under `largest`."""
        rounds = -(-n_items // (largest * self.n_threads))
        n_blocks = max(1, min(rounds * self.n_threads, n_items // smallest), -(-n_items // largest))
        edges = [n_items * block // n_blocks for block in range(n_blocks + 1)]
        return list(itertools.starmap(slice, itertools.pairwise(edges)))


def _drain[Item, Result](
    pending: list[tuple[int, Callable[[Item], Result], Item]], check: Callable[[], None]
) -> dict[int, Result]:
    """Each item carries its function, so that a cancelled call left in a busy pool's queue keeps neither alive."""
    results: dict[int, Result] = {}
    while True:
        try:
            position, function, item = pending.pop()
        except IndexError:
            return results
        try:
            check()
            results[position] = function(item)
        except BaseException:
            pending.clear()
            raise


SERIAL = Workers(1)
