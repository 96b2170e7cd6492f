"""Tables in JSON: the request body, JSON Lines, and the layouts that pandas writes."""

import codecs
import itertools
import json
import operator
import re
from dataclasses import replace
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa

from woodlot.errors import InvalidInputError
from woodlot.limits import Limits
from woodlot.tables.cells import count_of, quote_some
from woodlot.tables.formats.text import to_utf8
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table, check_size, column_names, table_from_columns
from woodlot.tables.values import Values

# Stricter than a first bracket, because a CSV header may start with "[mm]" or "{id}".
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[{\]]|$))')
_TABLE_KEYS = ("rows", "columns")
_PANDAS_KEYS = ("data", "columns", "index", "schema")
_SHAPES = 'Send {"rows": [{"column": value, ...}, ...]} or {"columns": [...], "rows": [[...], ...]}.'


def looks_like_json(head: bytes) -> bool:
    return _JSON_START.match(head) is not None


class JsonBody:
    """A parsed body: a table, and maybe options beside it."""

    def __init__(self, data: bytes) -> None:
        try:
            document, is_strict = orjson.loads(data), True
        except orjson.JSONDecodeError:
            try:
                document, is_strict = [orjson.loads(line) for line in data.splitlines() if line], True
            except orjson.JSONDecodeError:
                document, is_strict = _parse_leniently(data), False
        self._take(document, data, is_strict)

    @classmethod
    def parsed(cls, document: Any, data: bytes = b"") -> Self:
        """From Python values, which may include NaN."""
        body = cls.__new__(cls)
        body._take(document, data, is_strict=False)
        return body

    def _take(self, document: Any, data: bytes, is_strict: bool) -> None:
        self._data = data
        self._columns: dict[str, list[Any]] | None = None  # for the layouts that come column by column
        self.rows: list[Any] = []  # objects, or arrays in the order of `header`
        self.header: list[str] | None = None
        self.options: dict[str, Any] = {}
        self.is_strict = is_strict  # orjson parsed it, so no number is NaN or infinite
        if type(document) is list:
            has_header = document and type(document[0]) is list and set(map(type, document[0])) == {str}
            self.header, self.rows = (document[0], document[1:]) if has_header else (None, document)
        elif type(document) is not dict:
            raise _not_a_table("The JSON is a single value.")
        elif "rows" in document:
            self._take_rows(document, "rows", _TABLE_KEYS)
        else:
            self._take_object(document)

    def table(self, options: ReadOptions, limits: Limits) -> Table:
        absent: dict[str, int] = {}
        if self._columns is not None:
            columns = self._columns
        elif self.header is not None:
            columns = _from_arrays(self.rows, self.header, limits)
        else:
            columns, absent = _from_objects(self.rows, limits)
        table = table_from_columns(columns, options, limits)
        if self.is_strict and any(map(_may_be_rounded, table.columns.values())):
            return JsonBody.parsed(_parse_leniently(self._data), self._data).table(options, limits)
        names = dict(zip(columns, table.columns, strict=True))
        return replace(table, absent_keys={names[key]: row for key, row in absent.items()})

    def _take_rows(self, document: dict[str, Any], key: str, table_keys: tuple[str, ...]) -> None:
        rows, header = document[key], document.get("columns")
        if type(rows) is not list:
            raise _not_a_table(f"{key} is not a list.")
        self.rows, self.options = rows, {name: value for name, value in document.items() if name not in table_keys}
        if header is not None and not (rows and type(rows[0]) is dict):
            if type(header) is not list or not set(map(type, header)) <= {str, int}:
                raise _not_a_table("columns is not a list of names.")
            self.header = header

    def _take_object(self, document: dict[str, Any]) -> None:
        values = list(document.values())
        types = set(map(type, values))
        wrappers = [key for key, value in document.items() if type(value) is list and value and type(value[0]) is dict]
        if type(document.get("data")) is list and ("columns" in document or "data" in wrappers):
            self._take_rows(document, "data", _PANDAS_KEYS)
        elif wrappers and len(document) == 1:
            self.rows = values[0]
        elif types == {list} and "columns" not in document:
            self._columns = document
        elif types == {dict} and all(map(str.isdigit, document)) and not all(map(str.isdigit, values[0])):
            self.rows = values  # pandas' orient="index"
        elif types == {dict} and all(cells.keys() == values[0].keys() for cells in values):
            self._columns = {name: [cells[row] for row in values[0]] for name, cells in document.items()}
        elif document and not types & {list, dict} and self._data.endswith(b"\n") and self._data.count(b"\n") == 1:
            self.rows = [document]  # JSON Lines with one line
        else:
            raise _not_a_table(f"The JSON has no key 'rows'{', only ' if document else ''}{quote_some(document)}.")


def _not_a_table(problem: str) -> InvalidInputError:
    return InvalidInputError("invalid_table", f"{problem} {_SHAPES}")


def _parse_leniently(data: bytes) -> Any:
    """What orjson refuses or rounds: a byte-order mark, NaN, other encodings and very long integers."""
    text = str(to_utf8(data, None)[0], "utf-8").lstrip(codecs.BOM_UTF8.decode())
    decode, skip_space = json.JSONDecoder().raw_decode, re.compile(r"\s*").match
    documents, position = [], 0
    try:
        while (position := skip_space(text, position).end()) < len(text):  # type: ignore[union-attr]
            document, position = decode(text, position)
            documents.append(document)
        if re.search(r"\\u[dD][89a-fA-F]", text):
            json.dumps(documents, ensure_ascii=False).encode()  # refuses half a surrogate pair
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except UnicodeError:
        problem = "a string has a \\u escape that is not a character"
    except RecursionError, ValueError:
        problem = "it is nested too deeply, or a number is too long"
    else:
        return documents[0] if len(documents) == 1 else documents
    raise InvalidInputError("invalid_json", f"The JSON can't be read: {problem}.")


def _may_be_rounded(values: Values) -> bool:
    """orjson turns an integer of more than 64 bits into a float."""
    if isinstance(values, list):
        return any(type(cell) is float and abs(cell) >= 1 << 63 for cell in values)
    return pa.types.is_floating(values.type) and bool((np.abs(values.to_numpy()) >= 2.0**63).any())


def _check_rows(rows: list[Any], expected: type, noun: str) -> None:
    if set(map(type, rows)) - {expected}:
        row = next(row for row, cells in enumerate(rows) if type(cells) is not expected)
        raise _not_a_table(f"Row {row} (counted from 0) is not {noun}.")


def _from_arrays(rows: list[Any], header: list[str], limits: Limits) -> dict[str, Any]:
    check_size(len(rows), len(header), limits)
    _check_rows(rows, list, "a list")
    if set(map(len, rows)) - {len(header)}:
        row = next(row for row, cells in enumerate(rows) if len(cells) != len(header))
        detail = f"Row {row} (counted from 0) has {count_of(len(rows[row]), 'value')}, but columns has {len(header):,}."
        raise InvalidInputError("ragged_row", detail)
    cells = list(itertools.chain.from_iterable(rows))
    return {name: cells[position :: len(header)] for position, name in enumerate(column_names(header))}


def _from_objects(rows: list[Any], limits: Limits) -> tuple[dict[str, Any], dict[str, int]]:
    """The columns, and for each key that some row lacks, the first such row."""
    _check_rows(rows, dict, "an object, and there is no list of columns")
    keys = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
    check_size(len(rows), len(keys), limits)
    if rows and not keys:
        return {"": [None] * len(rows)}, {}
    if len(keys) > 1 and set(map(len, rows)) == {len(keys)}:
        cells = list(itertools.chain.from_iterable(map(operator.itemgetter(*keys), rows)))
        return {key: cells[position :: len(keys)] for position, key in enumerate(keys)}, {}
    absent = {key: next((row for row, cells in enumerate(rows) if key not in cells), None) for key in keys}
    columns = {key: [cells.get(key) for cells in rows] for key in keys}
    return columns, {key: row for key, row in absent.items() if row is not None}
