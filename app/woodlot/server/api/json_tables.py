"""Reading a table in JSON. A helper process may do it, so this module imports little."""

from collections.abc import Sequence

from woodlot.limits import Limits
from woodlot.server.api.options import Given, parse_options
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.formats.reading import read_table
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table


def read_json(content: bytes, *, is_file: bool, given: Sequence[Given], limits: Limits) -> tuple[Table, list[Given]]:
    """The table, and the options beside it. Those in a file are not used."""
    source = content if is_file else JsonBody(content)
    beside = list(source.options.items()) if isinstance(source, JsonBody) else []
    options = parse_options(ReadOptions, [each for each in (*given, *beside) if each[0] in ReadOptions.model_fields])
    return read_table(source, options, limits), beside
