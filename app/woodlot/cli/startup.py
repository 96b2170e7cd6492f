"""Why the server would not start, in a sentence rather than a stack trace."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from woodlot.cli.failure import CommandError, Exit
from woodlot.errors import WoodlotError
from woodlot.limits import setting_name


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = (f"{setting_name(str(fault['loc'][0]))}: {fault['msg']}." for fault in error.errors())
        raise CommandError(Exit.USAGE, "invalid_setting", " ".join(faults)) from None
    except WoodlotError as error:
        raise CommandError(Exit.FAILED, error.code, error.detail) from None
    except OSError as error:
        raise CommandError(Exit.FAILED, "cannot_start", f"The server can't start: {error}") from None
