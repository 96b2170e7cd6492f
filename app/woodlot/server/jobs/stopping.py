"""Telling a request's work to stop, because its client has gone or the server is going."""

import asyncio
from collections.abc import AsyncIterator, Iterator, MutableMapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any


class StopSignal:
    """It ends only the waits that ask for it, so that a request is never cut off halfway through storing something."""

    def __init__(self) -> None:
        self._error: Exception | None = None
        self._wait: asyncio.Timeout | None = None
        self._n_dependents = 0

    def set(self, error: Exception | None) -> bool:
        """Call it on the event loop. Says whether it ends a wait."""
        self._error = error
        if error is None or self._n_dependents or self._wait is None or self._wait.expired():
            return False
        self._wait.reschedule(0)
        return True

    def check(self) -> None:
        """For threads, between blocks of work."""
        if (error := self._error) is not None and not self._n_dependents:
            raise error

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """What is awaited inside ends with the signal's error."""
        self.check()
        try:
            async with asyncio.timeout(None) as self._wait:
                yield
        except TimeoutError as timeout:
            raise self._error or timeout from None
        finally:
            self._wait = None

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """While another request waits for this one's result, the work goes on."""
        self._n_dependents += 1
        try:
            yield
        finally:
            self._n_dependents -= 1
            self.set(self._error)


def stop_signal(scope: MutableMapping[str, Any]) -> StopSignal:
    signal: StopSignal = scope.setdefault("woodlot.stop", StopSignal())
    return signal
