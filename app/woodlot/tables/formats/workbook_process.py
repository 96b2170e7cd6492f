"""Reads one sheet of a workbook, in a process of its own with capped memory.

The parser lays a sheet out as a full grid, so one far-off cell costs it gigabytes, and it aborts if it is denied them.
Usage: workbook_process.py MEMORY_BYTES < (a line of JSON with the sheet, then the workbook) > JSON
"""

import contextlib
import io
import resource
import sys
from datetime import date, time, timedelta
from typing import Any

import orjson
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def read_sheet(data: bytes, wanted: str | None) -> dict[str, Any]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is None:
        candidates = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        candidates = [name for name in names if name.strip().casefold() == wanted.casefold()]
        if wanted.isdecimal() and len(wanted) < 6:
            candidates = candidates or names[max(int(wanted) - 1, 0) :][:1]
    reply: dict[str, Any] = {"sheets": names, "sheet": None}
    for name in candidates:
        sheet = workbook.get_sheet_by_name(name)
        rows = sheet.to_python(empty_as_none=True)
        top, left = sheet.start or (0, 0)
        for (first, column), (last, _) in sheet.merged_cell_ranges or ():  # a cell merged downwards is in each row
            if first >= top and rows and 0 <= column - left < len(rows[0]):
                for row in rows[first - top + 1 : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
        reply |= {"sheet": name, "rows": rows, "first_row": top + 1}
        if rows:
            break
    return reply


def to_cell(value: Any) -> str | float:
    """Dates become ISO text, and times and durations seconds."""
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, time):
        value = timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    return float(value.total_seconds())


def main() -> None:
    memory = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # a lower cap is already in force, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    wanted = orjson.loads(sys.stdin.buffer.readline())
    try:
        reply = read_sheet(sys.stdin.buffer.read(), wanted)
    except (CalamineError, OSError, ValueError) as error:
        reply = {"error": str(error)}
    sys.stdout.buffer.write(orjson.dumps(reply, to_cell, orjson.OPT_PASSTHROUGH_DATETIME))


if __name__ == "__main__":
    main()
