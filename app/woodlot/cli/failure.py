"""How a command ends when it can't do its job, and users' text made safe for a terminal."""

import json
import re
import sys
from enum import IntEnum
from typing import NoReturn

from woodlot import errors

# Control characters start escape sequences, and direction marks reorder what follows them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    UNAVAILABLE = 3
    DENIED = 4
    REJECTED = 5
    NOT_FOUND = 6
    INTERRUPTED = 130


_EXITS = {
    errors.UnavailableError: Exit.UNAVAILABLE,
    errors.BusyError: Exit.UNAVAILABLE,
    errors.DeniedError: Exit.DENIED,
    errors.InvalidInputError: Exit.REJECTED,
    errors.TooLargeError: Exit.REJECTED,
    errors.ConflictError: Exit.REJECTED,
    errors.NotFoundError: Exit.NOT_FOUND,
}
_EXITS_BY_CODE = {
    **dict.fromkeys(["invalid_argument", "invalid_url", "invalid_key", "invalid_setting"], Exit.USAGE),
    "interrupted": Exit.INTERRUPTED,
}
_HINTS = {
    "no_server": "Start one with `woodlot serve`, or name a running one with --url or WOODLOT_URL.",
    "not_woodlot": "Check --url or WOODLOT_URL.",
    "invalid_url": "Check --url or WOODLOT_URL.",
    "unauthorized": "Give the key with WOODLOT_API_KEY or --key.",
}


def fail(error: errors.WoodlotError, as_json: bool) -> NoReturn:
    """An error's notes take the place of the usual hint."""
    for line in (f"Error: {error.detail}", *getattr(error, "__notes__", [_HINTS.get(error.code)])):
        if line:
            print(printable(line), file=sys.stderr)
    if as_json:
        print(json.dumps({"code": error.code, "detail": error.detail}))
    by_kind = next((code for kind, code in _EXITS.items() if isinstance(error, kind)), Exit.FAILED)
    sys.exit(_EXITS_BY_CODE.get(error.code, by_kind))


def printable(value: object) -> str:
    """One line, in which whatever a terminal would act on is spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
