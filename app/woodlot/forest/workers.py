"""Threads for kernels."""

import copy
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
        self._check: Callable[[], None] | None = None

    def checking(self, check: Callable[[], None]) -> "Workers":
        """The same threads, calling `check` before each item. It cancels the work by raising."""
        checked = copy.copy(self)
        checked._check = check
        return checked

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """The results, in the items' order. The first exception stops the rest and is raised."""
        if self._check is not None:
            function = _after(self._check, function)
        pending = [(position, function, item) for position, item in enumerate(items)][::-1]
        if len(pending) < 2 or self.n_threads == 1:
            return [function(item) for _, _, item in reversed(pending)]
        helpers = [self._pool.submit(_drain, pending) for _ in range(min(self.n_threads, len(pending)) - 1)]
        try:
            results = _drain(pending)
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


def _after(check: Callable[[], None], function: Callable[[_Item], _Result]) -> Callable[[_Item], _Result]:
    def checked(item: _Item) -> _Result:
        check()
        return function(item)

    return checked


def _drain(pending: list[tuple[int, Callable[[_Item], _Result], _Item]]) -> dict[int, _Result]:
    """A cancelled call stays in a busy pool's queue, so it must hold on to nothing but the list that gets emptied."""
    results: dict[int, _Result] = {}
    while True:
        try:
            position, function, item = pending.pop()
        except IndexError:
            return results
        try:
            results[position] = function(item)
        except BaseException:
            pending.clear()
            raise


SERIAL = Workers(1)
