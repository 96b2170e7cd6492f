"""How a command ends when it can't do its job."""

import json
import sys
from enum import IntEnum

from woodlot.cli.text import printable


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
