"""Why the server would not start, in a sentence rather than a stack trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from woodlot.errors import WoodlotError
from woodlot.limits import setting_name
from woodlot.server.settings import Settings


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = (f"{setting_name(str(fault['loc'][0]))}: {fault['msg']}." for fault in error.errors())
        raise WoodlotError("invalid_setting", " ".join(faults)) from None
    except WoodlotError as error:
        raise WoodlotError(error.code, error.detail) from None  # whatever its kind, the exit code is 1
    except OSError as error:
        raise WoodlotError("cannot_start", f"The server can't start: {error}") from None


def maintain(task: Callable[[Settings], int]) -> int:
    """Work on the store that a server started here would use."""
    with explaining_failures():
        return task(Settings())
