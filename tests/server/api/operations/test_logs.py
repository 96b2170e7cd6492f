import json
import logging

from woodlot.errors import InvalidInputError
from woodlot.server.api.operations.logs import JsonFormatter

CELL = "private-cell"


def formatted(logger, message, *arguments, error=None, **extra):
    exc_info = error and (type(error), error, error.__traceback__)
    record = logging.getLogger(logger).makeRecord(logger, 40, "", 0, message, arguments, exc_info, extra=extra)
    return JsonFormatter().format(record)


def test_an_exception_is_logged_without_its_message():
    try:
        try:
            float(CELL)
        except ValueError as cause:
            raise ExceptionGroup(CELL, [InvalidInputError("bad_cell", CELL), OSError(28, CELL)]) from cause
    except ExceptionGroup as error:
        line = formatted("woodlot.jobs", "failed: %s", error, error=error, cause=error, model_id="m1")
    entry = json.loads(line)
    assert CELL not in line
    assert entry["model_id"] == "m1"
    assert {link["type"] for link in entry["exception"]} == {
        "ExceptionGroup",
        "InvalidInputError: bad_cell",
        "OSError: No space left on device",
        "ValueError",
    }
    assert "No space left" in formatted("uvicorn.error", OSError(28, CELL))
    assert "test_an_exception_is_logged_without_its_message" in entry["exception"][0]["frames"][0]


def test_other_libraries_do_not_get_to_quote_values():
    assert json.loads(formatted("parser", "bad %r at %d", CELL, 7))["message"] == "bad '...' at 7"
    assert CELL not in formatted("parser", ValueError(CELL), value=CELL)
    assert CELL not in formatted("asyncio", f"Task exception was never retrieved\nfuture: {ValueError(CELL)!r}")


def test_any_text_stays_on_one_line():
    line = formatted("woodlot", "a\nb %s", "\ud800", path="\udcff", sizes={1: 2})
    assert "\n" not in line
    assert json.loads(line)["message"] == "a\nb \ud800"
