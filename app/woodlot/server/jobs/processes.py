"""Helper processes, for parsing that would hold the GIL for so long that every other request would stall."""

import functools
import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from woodlot.limits import MIB, claim_memory, memory_accountant
from woodlot.server.jobs.memory import release_freed_memory
from woodlot.tables.formats.text import Data

LARGE_JSON_BYTES = 2 * MIB  # about 20 ms of parsing

_MOST_HELPERS = 2
_BYTES_PER_JSON_BYTE = 4
_BYTES_PER_JSON_VALUE = 72


class _NeedsMoreError(BaseException):
    """Carries a helper's claim to the process that keeps the budget."""


def parse_json_with[Result](parse: Callable[[bytes], Result], content: Data) -> Result:
    """`parse(content)`, in a helper if the content is large. The function and its result must suit pickle."""
    if len(content) <= LARGE_JSON_BYTES:
        claim_memory("JSON", _bytes_to_parse(content))
        return parse(content[:])
    n_claimed = _bytes_to_parse(content)
    while True:
        claim_memory("JSON", n_claimed)
        with tempfile.NamedTemporaryFile() as file:  # pickling the content would hold the GIL too
            file.write(content)
            file.flush()
            try:
                return _helpers().submit(_parse_file, parse, Path(file.name), n_claimed).result()
            except _NeedsMoreError as more:
                n_claimed += more.args[0]
            except BrokenProcessPool:
                _helpers.cache_clear()
                raise MemoryError from None


def stop_helpers() -> None:
    if _helpers.cache_info().currsize:
        _helpers().shutdown(cancel_futures=True)


def on_parent_exit(action: Callable[[], object]) -> None:
    """A killed parent can't stop its children, so they watch for its end."""

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        action()

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch, args=[parent], name="parent", daemon=True).start()


def _bytes_to_parse(content: Data) -> int:
    pieces = (content[start : start + MIB] for start in range(0, len(content), MIB))
    n_values = sum(piece.count(mark) for piece in pieces for mark in b",[{")
    return _BYTES_PER_JSON_BYTE * len(content) + _BYTES_PER_JSON_VALUE * n_values


@functools.cache
def _helpers() -> ProcessPoolExecutor:
    """Each is started when it is first needed, and then kept."""
    return ProcessPoolExecutor(_MOST_HELPERS, multiprocessing.get_context("spawn"), _start_helper)


def _start_helper() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C goes to the whole group, and the server still drains
    on_parent_exit(lambda: os._exit(0))


def _parse_file[Result](parse: Callable[[bytes], Result], path: Path, n_claimed: int) -> Result:
    def claim(purpose: str, n_bytes: int) -> None:
        if n_bytes > n_claimed:  # rows with few keys each can make a table that is far larger than its JSON
            raise _NeedsMoreError(n_bytes)

    memory_accountant.set(claim)
    try:
        return parse(path.read_bytes())
    finally:
        release_freed_memory()
