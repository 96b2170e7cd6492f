"""Excel and OpenDocument workbooks."""

import contextlib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from woodlot.errors import InvalidInputError
from woodlot.limits import MIB, Limits, claim_memory, setting_name
from woodlot.tables.cells import quote, quote_some
from woodlot.tables.formats.layout import HEADER_SEARCH_ROWS, find_header, is_blank, tidy, title_warnings
from woodlot.tables.formats.text import Data
from woodlot.tables.formats.unpacking import ZIP, check_unpacked_size, zip_members
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import UNNAMED, Table, check_size, column_names, table_from_columns

_READER = Path(__file__).with_name("workbook_process.py")
# A sheet with no far-off cells needs a few times the size of its XML.
_BASE_MEMORY = 256 * MIB
_MEMORY_PER_BYTE = 12


def read_workbook(data: Data, options: ReadOptions, limits: Limits) -> Table:
    reply = _run_reader(data, options.sheet, limits)
    sheet, sheets = reply["sheet"], reply["sheets"]
    if sheet is None:
        problem = "no visible sheet" if options.sheet is None else f"no sheet {quote(options.sheet)}"
        raise InvalidInputError("unknown_sheet", f"The workbook has {problem}. Set sheet to {quote_some(sheets, 20)}.")
    warnings, others = [], [name for name in sheets if name != sheet]
    if options.sheet is None and others:
        warnings.append(f"Only the sheet {quote(sheet)} was read. Set sheet to read another: {quote_some(others, 20)}.")

    skipped = max((options.header_row or 0) - reply["first_row"], 0)
    rows, first_row = reply["rows"][skipped:], reply["first_row"] + skipped
    position, header = find_header(rows[:HEADER_SEARCH_ROWS], options.header_row)
    warnings += title_warnings(rows[: max(position, 0)], first_row + position, "sheet row")
    body = rows[position + 1 :]
    check_size(len(body), len(header), limits)
    cells = list(zip(*body, strict=True)) or [()] * len(header)
    columns = dict(zip(column_names(header), cells, strict=True))

    # Notes beside the table would otherwise become features, and stretch it with empty rows.
    notes = {name: c for name, c in columns.items() if name.startswith(UNNAMED) and c.count(None) > len(c) / 2}
    if noted := [cell for cells in notes.values() for cell in cells if not is_blank(cell)]:
        warnings.append(f"Cells that have no column name above them were left out: {quote_some(noted)}.")
    table = table_from_columns({name: columns[name] for name in columns if name not in notes}, options, limits)
    lines = range(first_row + position + 1, first_row + len(rows))
    return tidy(replace(table, warnings=tuple(warnings), lines=lines, sheets=[sheet, *others]))


def _run_reader(data: Data, sheet: str | None, limits: Limits) -> dict[str, Any]:
    n_bytes = sum(member.file_size for member in zip_members(data)) if data[:4] == ZIP else 4 * len(data)
    check_unpacked_size(n_bytes, limits)
    claim_memory("workbook", 2 * _MEMORY_PER_BYTE * n_bytes)
    memory = _BASE_MEMORY + min(_MEMORY_PER_BYTE * n_bytes, limits.max_unpacked_bytes)
    command, request = [sys.executable, "-P", str(_READER), str(memory)], orjson.dumps(sheet) + b"\n" + data[:]
    reply: dict[str, Any] = {}
    with contextlib.suppress(subprocess.SubprocessError):  # it ran out of time or of memory
        done = subprocess.run(command, input=request, capture_output=True, timeout=30 + n_bytes / MIB, check=True)
        reply = orjson.loads(done.stdout)
    if not reply or "limit exceeded" in reply.get("error", ""):
        advice = "Look for a stray cell far from the table (Ctrl+End goes to the last one), or save the sheet as CSV."
        detail = f"The sheet spans more rows and columns than {setting_name('max_unpacked_bytes')} allows. {advice}"
        raise InvalidInputError("sheet_too_large", detail)
    if "error" in reply:
        detail = f"The workbook can't be read ({reply['error'][:200]}). Save it again as xlsx or CSV, with no password."
        raise InvalidInputError("damaged_file", detail)
    return reply
