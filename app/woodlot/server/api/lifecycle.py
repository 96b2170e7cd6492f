"""Starting and stopping: kernels are compiled while the probes already answer, and SIGTERM ends long waits."""

import asyncio
import gc
import logging
import signal
import tempfile
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from types import FrameType

import pyarrow as pa
from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool

from woodlot.errors import UnavailableError
from woodlot.forest.jit import compile_kernels
from woodlot.limits import Limits
from woodlot.server.jobs.processes import stop_helpers
from woodlot.server.jobs.services import Services
from woodlot.tables.formats.reading import read_table
from woodlot.tables.formats.writing import write_csv, write_parquet
from woodlot.tables.options import ReadOptions

_log = logging.getLogger(__name__)


class WarmUp:
    def __init__(self) -> None:
        self.has_succeeded = False
        self.over = asyncio.Event()

    def start(self) -> None:
        _log.info("Loading the kernels. The first start compiles them, which takes about a minute")
        # A daemon, so that a server that is stopped while it compiles doesn't wait for the compiler.
        threading.Thread(target=self._compile, args=[asyncio.get_running_loop()], name="warm-up", daemon=True).start()

    async def wait(self) -> None:
        await self.over.wait()
        if not self.has_succeeded:
            raise UnavailableError("not_ready", "The server is stopping, or could not compile its kernels.")

    def _compile(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            compile_kernels()
            _rehearse_tables()
        except Exception:
            _log.exception("warm-up failed")
        else:
            # The libraries' objects stay for good. Frozen, they no longer add a pause to each full collection.
            gc.freeze()
            self.has_succeeded = True
            _log.info("ready")
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self.over.set)


def _rehearse_tables() -> None:
    """Arrow imports much on first use, even pandas if that is installed. No request should wait for it."""
    table = pa.table({"x": [0.5, 1.5, 2.5], "y": ["a", "b", "a"]})
    for write in (write_csv, write_parquet):
        read_table(write(table), ReadOptions(), Limits())


async def wait_for_kernels(request: Request) -> None:
    """A request that comes before /ready says yes is held, not refused."""
    await request.app.state.warm_up.wait()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    services: Services = app.state.services
    warm_up: WarmUp = app.state.warm_up
    tempfile.tempdir = str(services.scratch_dir)  # the system's folder may be small, or held in memory
    pa.set_cpu_count(services.settings.threads)
    warm_up.start()
    _also_on_signals(services.stop_waiting, warm_up.over.set)
    try:
        yield
    finally:
        await run_in_threadpool(services.stop)
        stop_helpers()


def _also_on_signals(*actions: Callable[[], None]) -> None:
    """The lifespan ends only once requests have drained: too late to tell those that wait to answer now."""
    loop, stop_server = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)

    def handle(number: int, frame: FrameType | None) -> None:
        for action in actions:
            loop.call_soon_threadsafe(action)
        if callable(stop_server):
            stop_server(number, frame)

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)
