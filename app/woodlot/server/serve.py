"""Run the server."""

import signal
import sys

import uvicorn
from starlette.types import ASGIApp

from woodlot.server import pages
from woodlot.server.api.factory import create_app
from woodlot.server.api.operations import launching
from woodlot.server.jobs.services import Services
from woodlot.server.settings import Settings

_SECONDS_TO_DRAIN = 25  # within the 30 that Kubernetes allows before it kills
_SECONDS_TO_KEEP_ALIVE = 75  # longer than load balancers keep an idle connection, so that they close it first
_SECONDS_FOR_A_WORKER_TO_ANSWER = 60  # parsing a huge JSON body holds the GIL, and is no reason to kill a worker
_SECONDS_BETWEEN_THREAD_SWITCHES = 0.0005


def serve(host: str, port: int, workers: int) -> None:
    # Having drained, uvicorn raises the signal again. This turns it into a clean exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with launching(Settings(host=host), workers):
        if workers > 1:
            _check_storage()
        uvicorn.run(
            f"{__name__}:{build_app.__name__}",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_DRAIN,
            timeout_keep_alive=_SECONDS_TO_KEEP_ALIVE,
            timeout_worker_healthcheck=_SECONDS_FOR_A_WORKER_TO_ANSWER,
        )


def build_app() -> ASGIApp:
    """Called once in each server process."""
    # A small prediction gives up the GIL several times, and beside a busy thread waits this long for it each time.
    sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES)
    services = Services(Settings())
    app = create_app(services, pages.router)
    services.start()
    return app


def _check_storage() -> None:
    """Fail once and clearly, here. A worker that fails to start is started again without end."""
    services = Services(Settings())
    services.stop_waiting()  # so that this process takes no job
    services.start()
    services.stop()
