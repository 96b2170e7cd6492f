"""The one way in for an uploaded table. Its format is known from its bytes."""

import re
from collections.abc import Container
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from woodlot.limits import Limits, claim_memory
from woodlot.tables.blocks import arrow_cells, matrix_cells
from woodlot.tables.cells import quote_some
from woodlot.tables.formats.columnar import ARROW_FILE, read_arrow, read_parquet
from woodlot.tables.formats.delimited import read_delimited
from woodlot.tables.formats.json_body import JsonBody, looks_like_json
from woodlot.tables.formats.text import Data, to_utf8, unsupported_format
from woodlot.tables.formats.unpacking import check_unpacked_size, is_workbook, map_file, unpack
from woodlot.tables.formats.workbook import read_workbook
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table, table_from_columns
from woodlot.tables.values import frame_columns

_HEAD_BYTES = 1 << 16
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x10-\x1f]")  # PAR1 could also begin a column's name
_OTHER_FORMATS = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"SQLite format 3": "an SQLite database",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|table[ >])": "HTML or XML",
    rb"(?ims)\s*(%.*^)?@relation\s": "ARFF",
    rb"```": "Markdown, with its table inside a code fence",
    rb"(//.*+\s++)++[\[{]": "JSON under a comment, which JSON does not allow",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"RD[AX][23]\n|X\n\0\0\0": "R data",
    rb"(?s).{257}ustar[\0 ]": "a tar archive",
}


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


# A file's bytes or path, parsed JSON, a table that has been read already, a frame, row dicts, or a dict of columns.
Source = Data | str | PathLike[str] | JsonBody | Table | Frame | list[Any] | dict[str, Any]


def read_table(source: Source, options: ReadOptions, limits: Limits, needed: Container[str] | None = None) -> Table:
    """Columns whose casefolded name is not `needed` may be left unread."""
    if isinstance(source, Table):
        return replace(source, options=options)
    if isinstance(source, JsonBody | list):
        return (JsonBody.parsed(source) if isinstance(source, list) else source).table(options, limits)
    if isinstance(source, str | PathLike):
        with Path(source).open("rb") as file:
            source = map_file(file)
    if isinstance(source, Data):
        return _read_file(unpack(source, limits), options, limits, needed)
    return table_from_columns(frame_columns(source, matrix_cells, arrow_cells), options, limits)


def _read_file(data: Data, options: ReadOptions, limits: Limits, needed: Container[str] | None) -> Table:
    head = data[:_HEAD_BYTES]
    if _PARQUET.match(head):
        return read_parquet(data, options, limits, needed)
    if head.startswith((ARROW_FILE, b"\xff\xff\xff\xff")):
        return read_arrow(data, options, limits)
    if is_workbook(data):
        return read_workbook(data, options, limits)
    for signature, description in _OTHER_FORMATS.items():
        if re.match(signature, head):
            raise unsupported_format(description)
    text, warnings = to_utf8(data, options.encoding)
    if not looks_like_json(text[:_HEAD_BYTES]):
        return read_delimited(text, options, limits, warnings)
    check_unpacked_size(len(text), limits, "max_json_bytes")
    claim_memory("JSON", 12 * len(text))
    # The line end makes a lone object a line of JSON Lines.
    body = JsonBody(text[:].strip() + b"\n")
    if body.options:
        unused = f"The file has keys beside its table, which were not used: {quote_some(body.options)}."
        warnings.append(f"{unused} Give options in the query string or as form fields.")
    return replace(body.table(options, limits), warnings=tuple(warnings))
