"""How a command ends when it can't do its job, and users' text made safe for a terminal."""

import json
import re
import sys
from enum import IntEnum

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


class CommandError(Exception):
    def __init__(self, exit_code: Exit, code: str, detail: str, hint: str = "") -> None:
        super().__init__(detail)
        self.exit_code = exit_code
        self.code = code
        self.detail = detail
        self.hint = hint

    def show(self, as_json: bool) -> None:
        print(f"Error: {printable(self.detail)}", file=sys.stderr)
        if self.hint:
            print(printable(self.hint), file=sys.stderr)
        if as_json:
            print(json.dumps({"code": self.code, "detail": self.detail}))


def printable(value: object) -> str:
    """One line, in which whatever a terminal would act on is spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
