"""CSV and its kin, into columns of text."""

import io
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from woodlot.limits import Limits, claim_memory
from woodlot.tables.formats.dialect import Dialect, check_quotes, sniff, split_records, with_doubled_quotes
from woodlot.tables.formats.layout import is_blank, ragged_row, tidy
from woodlot.tables.formats.text import Data
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import UNNAMED, Table, check_line_count, check_size, column_names

_SCAN_BYTES = 1 << 18
_CHUNK_CELLS = 1 << 18
_TRAILING = b"\r\n\x1a"  # DOS programs end a file with Ctrl-Z

_Parsed = tuple[list[pa.ChunkedArray], Sequence[int] | None]  # the columns, and each row's line if that is known


def read_delimited(data: Data, options: ReadOptions, limits: Limits, warnings: Sequence[str]) -> Table:
    data = with_doubled_quotes(data)
    dialect = sniff(data, options, limits)
    names = column_names(dialect.header)
    tail = data[max(dialect.start, len(data) - _SCAN_BYTES) :]
    body = pa.py_buffer(data)[dialect.start : len(data) - len(tail) + len(tail.rstrip(_TRAILING))]
    found = None if dialect.is_irregular or not body.size else _read_quickly(data, body, dialect, limits)
    columns, lines = found or _read_carefully(data, body, dialect, limits)
    named, said = dict(zip(names, columns, strict=True)), (*warnings, *dialect.warnings)
    table = tidy(Table(named, len(columns[0]), options, said, dialect.delimiter, lines))
    # Where lines end in a delimiter, a row with a field too many spills into the unnamed column after the last.
    if len(names) > 1 and names[-1].startswith(UNNAMED) and names[-1] in table.columns and lines is not None:
        filled = np.flatnonzero(pc.is_valid(table.columns[names[-1]]).to_numpy())
        if len(filled) < table.n_rows / 2:
            raise ragged_row(lines[filled[0]], len(names), len(names) - 1)
    return table


def _count_line_ends(data: Any) -> int:
    array = np.frombuffer(data, np.uint8)
    parts = [array[start : start + _SCAN_BYTES] for start in range(0, len(array), _SCAN_BYTES)]
    return sum(int(np.count_nonzero(part == 10)) or int(np.count_nonzero(part == 13)) for part in parts)


def _read_quickly(data: Data, body: pa.Buffer, dialect: Dialect, limits: Limits) -> _Parsed | None:
    """Arrow's reader. None if it fails, or if it may have joined rows: it does not check that quotes are closed."""
    width, delimiter, bare_na = len(dialect.header), dialect.delimiter, dialect.bare_na_is_missing
    names = [str(position) for position in range(width)]
    has_quotes = data.find(b'"', dialect.start) >= 0
    n_lines = _count_line_ends(body) + 1
    # Every block makes a chunk of every column, so a wide table wants large blocks.
    block_size = min(max(1 << 20, 1000 * dialect.longest_line), 1 << 28)
    arguments = (
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=width > 1),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", "NA"] if bare_na else [""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not bare_na or data.find(b'"NA"', dialect.start) < 0,
        ),
    )
    claim_memory("cells", 24 * min(n_lines * width, body.size) + 40 * n_lines)
    claim_memory("text", 2 * body.size)
    try:
        if n_lines > limits.max_rows or n_lines * width > limits.max_cells:
            for n_rows in itertools.accumulate(map(len, pyarrow.csv.open_csv(pa.BufferReader(body), *arguments))):
                check_size(n_rows, width, limits)  # the rows are counted without being kept
        table = pyarrow.csv.read_csv(pa.BufferReader(body), *arguments)
    except pa.ArrowInvalid:
        return None
    if table.num_rows == n_lines:
        return table.columns, range(dialect.first_line, dialect.first_line + n_lines)
    spans_lines = has_quotes and any(pc.any(pc.match_substring_regex(c, "[\r\n]")).as_py() for c in table.columns)
    # The careful reader knows each row's line, which is worth its time on a small file.
    return None if spans_lines or n_lines * width < _CHUNK_CELLS // 8 else (table.columns, None)


def _read_carefully(data: Data, body: pa.Buffer, dialect: Dialect, limits: Limits) -> _Parsed:
    """Python's reader, which takes padded quotes and knows which line is wrong."""
    width = len(dialect.header)
    if body.size > _SCAN_BYTES:
        check_line_count(_count_line_ends(body), limits)
        claim_memory("text", 2 * body.size)
    gaps = pa.array(["", "NA"] if dialect.bare_na_is_missing and data.find(b'"NA"') < 0 else [""])
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    cells: list[str] = []
    lines: list[int] = []

    def flush() -> None:
        check_size(len(lines), width, limits)
        for position, column in enumerate(chunks):
            text = pa.array(cells[position::width], pa.string())
            column.append(pc.if_else(pc.is_in(text, gaps), pa.scalar(None, pa.string()), text))
        cells.clear()

    for line, fields in _records(body, dialect):
        if len(fields) != width:
            if not all(map(is_blank, fields)):
                raise ragged_row(line, len(fields), width)
            if width > 1:
                continue
            fields = [""]
        cells += fields
        lines.append(line)
        if len(cells) >= max(_CHUNK_CELLS, 100 * width):
            flush()
    flush()
    return [pa.chunked_array(column) for column in chunks], lines


def _records(body: pa.Buffer, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it starts."""
    line = dialect.first_line
    parsed, written = itertools.tee(io.TextIOWrapper(pa.BufferReader(body), "utf-8", newline=""))
    for fields in (reader := split_records(parsed, dialect.delimiter)):
        n_lines = dialect.first_line + reader.line_num - line
        check_quotes(list(itertools.islice(written, n_lines)), dialect.delimiter, line)
        yield line, fields
        line += n_lines
