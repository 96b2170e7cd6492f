"""Logs as JSON lines on standard error, free of keys and table contents.

Exceptions and other libraries' messages quote whatever value upset them. So an exception is logged as its type and
frames, and another library's message without the text that it would fill in.
"""

import contextlib
import json
import logging
import os
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from numbers import Real
from typing import Any

import orjson
from pydantic.warnings import UnsupportedFieldAttributeWarning

from woodlot.errors import WoodlotError

current_request: ContextVar[bytes] = ContextVar("request_id", default=b"")

_TRUSTED_LOGGERS = {"woodlot", "uvicorn", "py"}
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_QUOTATION = re.compile(r"""(?<!\w)['"].*|[(<\[{\n].*""", re.DOTALL)  # from where a repr could begin
_LINES_PER_WRITE = 8  # a pipe keeps a write of up to 4 KiB whole, so the lines of several workers don't mix


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in _TRUSTED_LOGGERS:
        logging.getLogger(name).setLevel(level.upper())
    logging.captureWarnings(True)
    # FastAPI hides this one itself, but the compiler's thread can undo that: warning filters are not thread-safe.
    warnings.simplefilter("ignore", UnsupportedFieldAttributeWarning)
    logging.raiseExceptions = False  # or a message that fails to format is printed with its arguments
    threading.excepthook = _log_thread_failure


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write_entries(entries: Sequence[dict[str, Any]]) -> None:
    """Write past the logging module, which takes longer over a line than a prediction does."""
    lines = [orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE) for entry in entries]
    with contextlib.suppress(OSError):  # a full disk or a closed pipe must not stop the service
        for start in range(0, len(lines), _LINES_PER_WRITE):
            os.write(sys.stderr.fileno(), b"".join(lines[start : start + _LINES_PER_WRITE]))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        trusted = record.name.partition(".")[0] in _TRUSTED_LOGGERS
        entry: dict[str, Any] = {
            "time": timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name.replace("uvicorn.error", "uvicorn"),  # its name for all of its messages
            "message": _message(record, trusted).strip(),
        }
        if request_id := current_request.get():
            entry["request_id"] = request_id.decode()
        if trusted:
            entry |= {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info and record.exc_info[1]:
            entry["exception"] = _describe_chain(record.exc_info[1])
        return json.dumps(entry, default=_plain, separators=(",", ":"))


def _message(record: logging.LogRecord, trusted: bool) -> str:
    if not isinstance(record.msg, str):
        return _plain(record.msg) if isinstance(record.msg, BaseException) else type(record.msg).__name__
    if not record.args or not isinstance(record.args, tuple):
        return record.msg if trusted else _QUOTATION.sub("...", record.msg)
    return record.msg % tuple(
        value if isinstance(value, Real) else _plain(value) if trusted else "..." for value in record.args
    )


def _plain(value: object) -> str:
    """An exception as its type, and as the part of its message that comes from a fixed list."""
    if not isinstance(value, BaseException):
        return str(value)
    if isinstance(value, WoodlotError):
        return f"{type(value).__name__}: {value.code}"
    if isinstance(value, OSError) and isinstance(value.errno, int):
        return f"{type(value).__name__}: {os.strerror(value.errno)}"
    return type(value).__name__


def _describe_chain(error: BaseException) -> list[dict[str, Any]]:
    """The exception, then what caused it, and so on."""
    chain = [error]
    for link in chain:
        causes = [
            link.__cause__ or link.__context__,
            *(link.exceptions if isinstance(link, BaseExceptionGroup) else ()),
        ]
        chain.extend(cause for cause in causes if cause is not None and cause not in chain)
    return [
        {
            "type": _plain(link),
            "frames": [
                f"{frame.f_globals.get('__name__')}:{line} {frame.f_code.co_name}"
                for frame, line in traceback.walk_tb(link.__traceback__)
            ],
        }
        for link in chain
    ]


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    logging.getLogger(__name__).error("A background thread failed", exc_info=failure.exc_value)
