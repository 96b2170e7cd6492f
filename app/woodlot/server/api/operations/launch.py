"""Set-up that happens once, before any server process starts."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

from woodlot.server.access import KEY_FILE, required_key
from woodlot.server.api.operations.logs import configure_logging
from woodlot.server.api.operations.metrics import SHARED_FOLDER_VARIABLE
from woodlot.server.settings import Settings

logger = logging.getLogger(__name__)


@contextmanager
def launching(settings: Settings, n_workers: int) -> Iterator[None]:
    """Run the server inside this. Worker processes learn the address and their shared folder from the environment."""
    configure_logging(settings.log_level)
    os.environ["WOODLOT_HOST"] = settings.host
    key = required_key(settings, settings.data_dir)
    if settings.generates_key:
        logger.warning(
            "Listening beyond loopback with no WOODLOT_API_KEY, so requests need the generated key in %s",
            (settings.data_dir / KEY_FILE).resolve(),
        )
    elif key is None and settings.allow_anonymous:
        logger.warning("WOODLOT_ALLOW_ANONYMOUS is set: anyone who can reach the port can read and delete models")
    with ExitStack() as cleanup:
        if n_workers > 1:
            os.environ[SHARED_FOLDER_VARIABLE] = cleanup.enter_context(TemporaryDirectory(prefix="woodlot-metrics-"))
        yield
