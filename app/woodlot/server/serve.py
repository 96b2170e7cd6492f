"""Run the server."""

import gc
import logging
import os
import signal
import sys
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp

from woodlot.container import address_space_cap
from woodlot.server import pages
from woodlot.server.access import KEY_FILE, accepted_keys
from woodlot.server.api.connection import SECONDS_TO_DRAIN, Connection
from woodlot.server.api.factory import create_app
from woodlot.server.api.operations.logs import configure_logging
from woodlot.server.api.operations.metrics import SHARED_FOLDER_VARIABLE
from woodlot.server.api.quick_connection import QuickConnection
from woodlot.server.jobs.memory import tune_malloc
from woodlot.server.jobs.processes import on_parent_exit
from woodlot.server.jobs.services import Services
from woodlot.server.settings import Settings

logger = logging.getLogger(__name__)

_SECONDS_TO_KEEP_ALIVE = 620  # longer than load balancers keep an idle connection, so that they close it first
_SECONDS_FOR_A_WORKER_TO_ANSWER = 60  # a long pause on a busy machine is no reason to kill a worker
_SECONDS_BETWEEN_THREAD_SWITCHES = 0.0005
_OBJECTS_BETWEEN_COLLECTIONS = (20_000, 2, 3)  # a wide table makes a few objects for each column, and none in a cycle
# By default they reserve 2 GB of address space. They read these as the process starts.
_FRUGAL_ALLOCATORS = {"MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def serve(host: str, port: int, workers: int) -> None:
    if address_space_cap() and not os.environ.keys() >= _FRUGAL_ALLOCATORS.keys():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], _FRUGAL_ALLOCATORS | os.environ)
    # Having drained, uvicorn raises the signal again. This turns it into a clean exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.environ |= {"WOODLOT_HOST": host, "WOODLOT_WORKERS": str(workers)}  # for the settings of each process
    _announce_access(Settings())
    with ExitStack() as cleanup:
        if workers > 1:
            os.environ[SHARED_FOLDER_VARIABLE] = cleanup.enter_context(TemporaryDirectory(prefix="woodlot-metrics-"))
            _check_storage()
        uvicorn.run(
            f"{__name__}:{build_app.__name__}",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            http=QuickConnection,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=SECONDS_TO_DRAIN + 2,  # to send the replies of the requests that were stopped
            timeout_keep_alive=_SECONDS_TO_KEEP_ALIVE,
            timeout_worker_healthcheck=_SECONDS_FOR_A_WORKER_TO_ANSWER,
        )


def build_app() -> ASGIApp:
    """Called once in each server process."""
    # A small prediction gives up the GIL several times, and beside a busy thread waits this long for it each time.
    sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES)
    gc.set_threshold(*_OBJECTS_BETWEEN_COLLECTIONS)
    on_parent_exit(lambda: os.kill(os.getpid(), signal.SIGTERM))
    tune_malloc(settings := Settings())
    services = Services(settings)
    Connection.stall_seconds = settings.client_timeout_seconds
    app = create_app(services, pages.router)
    services.start()
    return app


def _announce_access(settings: Settings) -> None:
    configure_logging(settings.log_level)
    keys, key_file = accepted_keys(settings, settings.data_dir), (settings.data_dir / KEY_FILE).resolve()
    if settings.generates_key:
        logger.warning("Listening beyond loopback with no WOODLOT_API_KEY, so requests need the key in %s", key_file)
    elif not keys and settings.allow_anonymous:
        logger.warning("WOODLOT_ALLOW_ANONYMOUS is set: anyone who can reach the port can read and delete models")


def _check_storage() -> None:
    """Fail once and clearly, here. A worker that fails to start is started again without end."""
    services = Services(Settings())
    services.stop_waiting()  # so that this process takes no job
    services.start()
    services.stop()
