"""How a delimited file is written, judged from its first lines."""

import importlib.util
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from woodlot.errors import InvalidInputError
from woodlot.limits import Limits
from woodlot.tables.formats.layout import HEADER_SEARCH_ROWS, find_header, is_blank, is_word, title_warnings
from woodlot.tables.formats.text import Data
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import check_size

_DELIMITERS = "\t;|,"  # on a tie the first wins: text and numbers often hold commas, and seldom the others
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_PREAMBLE = re.compile(rb'(?:\xef\xbb\xbf)*(?:"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n))?', re.IGNORECASE)
_BLANK_LINES = re.compile(rb"(?:[ \t]*+(?:\r\n?|\n))*+")
_ESCAPED_QUOTE = re.compile(rb'(?<![^,;\t| \n])"[^"]*+(?<=\\)"(?:[^"\\]|\\.)*+"(?![^,;\t| \r\n])')
_SAMPLE_BYTES = 1 << 17
_LONGEST_SAMPLE = 32 << 20
_R_WORDS = {"NA", "TRUE", "FALSE", "Inf", "NaN"}

# The csv module's limit on a cell's length holds for the whole process, so this is a private instance of its parser.
_CSV_SPEC: Any = importlib.util.find_spec("_csv")
_csv = importlib.util.module_from_spec(_CSV_SPEC)
_CSV_SPEC.loader.exec_module(_csv)
_csv.field_size_limit((1 << 31) - 1)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str]  # one name for each field of a data row, empty where the file gives none
    start: int  # the offset of the first byte after the header
    first_line: int  # the line that begins there, counted from 1
    longest_line: int  # in the sample, in bytes
    is_irregular: bool  # padded in ways that only the careful reader takes
    bare_na_is_missing: bool  # R quotes all text, so there NA with no quotes is a gap
    warnings: list[str]


def split_records(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    if delimiter == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    return _csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def with_doubled_quotes(data: Data) -> Data:
    """Some programs write a quote in a quoted cell as \\" rather than as two."""
    first = data.find(b'\\"', data.find(b"\\"))  # one byte is found far faster than two
    if first < 0 or not _ESCAPED_QUOTE.search(data, max(first - _SAMPLE_BYTES, 0), first + _LONGEST_SAMPLE):
        return data
    return re.sub(rb'\\([\\"])', lambda escape: b'""' if escape[1] == b'"' else escape[1], data)


def sniff(data: Data, options: ReadOptions, limits: Limits) -> Dialect:
    preamble: Any = _PREAMBLE.match(data)  # it matches the empty text too
    start, skipped = _skip_lines(data, preamble.end(), bool(preamble[1]), options.header_row)
    raw_lines = list(_sample_lines(data, start))
    lines = [line.decode(errors="replace") for line in raw_lines]
    declared = preamble[1].decode("latin-1") if preamble[1] and preamble[1].isascii() else None
    delimiter = options.delimiter or declared or _find_delimiter(lines)
    reader = split_records(lines, delimiter)
    records = [(fields, reader.line_num) for fields in reader]
    rows = [fields for fields, _ in records]
    position, header = find_header(rows, options.header_row)
    begin, end = (records[each][1] if each >= 0 else 0 for each in (position - 1, position))
    check_size(0, len(header), limits)
    check_quotes(lines[begin:end], delimiter, skipped + begin + 1)

    body = [row for row in rows[position + 1 :] if not all(map(is_blank, row))]
    quoted_header = lines[begin].startswith('"')
    return Dialect(
        delimiter,
        _fit_header(header, body, quoted=quoted_header and "".join(lines[end : end + 1]).startswith('"')),
        start + sum(map(len, raw_lines[:end])),
        skipped + end + 1,
        max(map(len, raw_lines)),
        is_irregular=delimiter == " " or _pads_quotes(data, "".join(lines), delimiter),
        bare_na_is_missing=quoted_header and _quotes_all_text("".join(lines[begin:]), delimiter),
        warnings=title_warnings(rows[: max(position, 0)], skipped + begin + 1, "line"),
    )


def _skip_lines(data: Data, start: int, has_sep_line: bool, header_row: int | None) -> tuple[int, int]:
    """The offset at which to look for the header, and the number of lines before it."""
    skipped = int(has_sep_line)
    for line in itertools.islice(_LINE.finditer(data, start), max((header_row or 0) - 1 - skipped, 0)):
        start, skipped = line.end(), skipped + 1
    if header_row and start == len(data):
        raise InvalidInputError("empty_table", f"header_row is {header_row}, but the file has {skipped:,} lines.")
    blank: Any = _BLANK_LINES.match(data, start, start + _SAMPLE_BYTES)
    return blank.end(), skipped + len(blank[0].splitlines())


def _sample_lines(data: Data, start: int) -> Iterator[bytes]:
    for count, line in enumerate(_LINE.finditer(data, start, start + _LONGEST_SAMPLE)):
        if line.end() == start + _LONGEST_SAMPLE and not count:
            raise InvalidInputError("invalid_table", "The first line is too long to be a row of column names.")
        yield line[0]
        if count >= HEADER_SEARCH_ROWS or (count >= 4 and line.end() - start > _SAMPLE_BYTES):
            return


def _find_delimiter(lines: list[str]) -> str:
    """The delimiter that splits most lines into the same number of fields."""
    lines = [line[: _SAMPLE_BYTES * 16] for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    scores = {each: _score(lines, each) for each in _DELIMITERS if any(each in line for line in lines)}
    best = max(scores, key=scores.__getitem__, default=",")
    return " " if scores.get(best, 0) < 0.5 and _is_spaced(lines) else best


def _score(lines: list[str], delimiter: str) -> float:
    rows = list(split_records(lines, delimiter))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    first = next(row for row in rows if len(row) > 1)
    # A delimiter that splits the names is the real one, even if another splits the data as evenly.
    splits_names = len(first) >= width - 1 and any(map(is_word, first[:4])) and (first is rows[0] or is_word(first[-1]))
    return (count + 1.5 * splits_names) / len(rows)


def _is_spaced(lines: list[str]) -> bool:
    """Spaces also part the words of a single column, so some field must be a number or in quotes."""
    header, *body = list(split_records(lines, " ")) or [[]]
    widths = {len(row) for row in body}
    if len(header) < 2 or widths not in ({len(header)}, {len(header) + 1}):
        return False
    return '" "' in lines[0] or any(re.fullmatch(r"-?[\d.]+", cell) for cell in body[0])


def _pads_quotes(data: Data, sample: str, delimiter: str) -> bool:
    if re.search(rf'(?:^|{re.escape(delimiter)}) +"', sample, re.MULTILINE):
        return True
    is_padded = sample.count(f"{delimiter} ") > sample.count(delimiter) / 2
    return is_padded and data.find(f'{delimiter} "'.encode()) >= 0


def check_quotes(lines: list[str], delimiter: str, line: int) -> None:
    """A record may span lines, but a stray quote must not swallow the rows below it."""
    try:
        if len(lines) > 1:
            list(split_records(lines, delimiter, strict=True))
    except _csv.Error:
        advice = 'Remove the quote, or put the cell in quotes and write its own quotes as "".'
        detail = f'Line {line} has a cell that starts with a quote (") that is not closed. {advice}'
        raise InvalidInputError("unclosed_quote", detail) from None


def _fit_header(header: list[str], body: list[list[str]], *, quoted: bool) -> list[str]:
    """Make up for a delimiter that ends only the header or only the rows, and for R's unnamed row names."""
    widths = {len(row) for row in body}
    if len(widths) != 1:
        return header
    width = widths.pop()
    if width < len(header):
        return header[:width] if all(map(is_blank, header[width:])) else header
    if all(is_blank(cell) for row in body for cell in row[len(header) :]):
        return header + [""] * (width - len(header))
    firsts = [row[0] for row in body]
    are_counted = len(firsts) > 2 and firsts == [str(number) for number in range(1, len(firsts) + 1)]
    are_unnamed = are_counted and len(header) > 1 and header[0].lower() != "id"
    are_row_names = len(set(firsts)) == len(firsts) if quoted else are_unnamed
    return ["", *header] if width == len(header) + 1 and are_row_names else header


def _quotes_all_text(text: str, delimiter: str) -> bool:
    bare = re.split(rf"[{re.escape(delimiter)}\r\n]+", re.sub(r'"[^"]*"', "", text[:_SAMPLE_BYTES]))
    return not any(field[:1].isalpha() and field not in _R_WORDS for field in bare[:-1])
