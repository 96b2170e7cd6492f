"""The threads that do all the work of requests, admitted by the memory that it claims."""

import asyncio
import sys
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import NamedTuple, cast

from woodlot.cache import Cache
from woodlot.errors import UnavailableError
from woodlot.limits import memory_accountant
from woodlot.server.jobs.memory import MemoryBudget, MemoryShortage, Reservation, drop_traceback, release_freed_memory
from woodlot.server.jobs.stopping import StopSignal

_THREADS_BESIDE_COMPUTATIONS = 12  # for reading tables and for predictions, which never wait behind a diagnostic
_SECONDS_TO_WAIT_FOR_MEMORY = 30
_SECONDS_BETWEEN_TRIES = 0.02


class Work(NamedTuple):
    """Of one request."""

    stop: StopSignal
    memory: Reservation


_work: ContextVar[Work | None] = ContextVar("work", default=None)


def current_work() -> Work:
    """Outside a request, nothing stops the work or bounds it."""
    return _work.get() or Work(StopSignal(), Reservation(MemoryBudget(sys.maxsize)))


class WorkPool:
    def __init__(self, budget: MemoryBudget, max_running_computations: int, max_queued_computations: int) -> None:
        self.budget = budget
        self.n_computations = 0  # running or waiting
        self._most_computations = max_running_computations + max_queued_computations
        self._slots = asyncio.Semaphore(max_running_computations)
        self._threads = ThreadPoolExecutor(max_running_computations + _THREADS_BESIDE_COMPUTATIONS, "work")
        self._computing: dict[Hashable, tuple[StopSignal, asyncio.Event]] = {}

    @contextmanager
    def request(self, stop: StopSignal) -> Iterator[Work]:
        """What the other methods claim inside this is held until it ends."""
        work = Work(stop, Reservation(self.budget))
        token = _work.set(work)
        try:
            yield work
        finally:
            _work.reset(token)
            work.memory.try_hold({})
            if work.memory.most_held > self.budget.n_bytes // 8:
                self._threads.submit(release_freed_memory)
            stop.set(None)  # a cached value may still refer to it

    async def run[Result](self, function: Callable[[], Result]) -> Result:
        """The function may be run again, so it must change nothing before its last `claim_memory`.

        One that finds too little memory is unwound, and waits holding neither a thread nor what it had allocated.
        """
        stop, memory = work = current_work()
        earlier = dict(memory.claims)
        while True:
            try:
                task = self._threads.submit(copy_context().run, _claiming, function, work)
                return await asyncio.wrap_future(task)
            except MemoryShortage as shortage:
                drop_traceback(shortage)
                wanted = memory.claims
            memory.try_hold(earlier)
            deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_MEMORY
            while not memory.try_hold(wanted):
                if time.monotonic() > deadline:
                    raise _busy("too much other work in its memory (WOODLOT_MAX_MEMORY_BYTES)")
                await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
                stop.check()

    async def offload[Result](self, function: Callable[[], Result]) -> Result:
        """As `run`, for a diagnostic: a few run at once, and the rest queue."""
        if self.n_computations >= self._most_computations:
            raise _busy("too many computations waiting (WOODLOT_MAX_QUEUED_COMPUTATIONS)")
        self.n_computations += 1
        try:
            async with current_work().stop.watching():
                await self._slots.acquire()
            try:
                return await self.run(function)
            finally:
                self._slots.release()
        finally:
            self.n_computations -= 1

    async def compute[Result](self, cache: Cache, key: Hashable, function: Callable[[], Result]) -> Result:
        """As `offload`, but cached. Callers that overlap share one run, which stops when the last of them leaves."""
        stop = current_work().stop
        while (entry := cache.peek(key)) is None and (cache, key) in self._computing:
            first, over = self._computing[cache, key]
            with first.postponed():
                async with stop.watching():
                    await over.wait()
        if entry is not None:
            return cast(Result, entry.value)
        self._computing[cache, key] = stop, asyncio.Event()
        try:
            return await self.offload(lambda: cache.get(key, function))
        finally:
            self._computing.pop((cache, key))[1].set()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _claiming[Result](function: Callable[[], Result], work: Work) -> Result:
    refusals: list[BaseException] = []

    def claim(purpose: str, n_bytes: int) -> None:
        try:
            work.memory.claim(purpose, n_bytes)
        except BaseException as refusal:
            refusals.append(refusal)
            raise

    work.stop.check()
    memory_accountant.set(claim)
    try:
        return function()
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # its tables go before its claims do
        if refusals:  # a library that called back, as orjson does, may have wrapped it in an error of its own
            raise refusals[0] from None
        raise


def _busy(what: str) -> UnavailableError:
    return UnavailableError("server_busy", f"The server has {what}. Try again shortly.")
