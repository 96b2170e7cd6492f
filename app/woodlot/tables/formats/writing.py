"""Tables as files, for replies."""

import re

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from woodlot.tables.values import is_text

# A spreadsheet runs a cell that starts like this as a formula, even in quotes. Some take the full-width signs too.
_FORMULA = r"^\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|^[\t\r]"
# A signed number, or signs alone as in the labels + and -, can call nothing.
_HARMLESS = r"^(?:[+-][$€£]?[\d.,]+(?:[eE][+-]?\d+)?%?|[+-]+)$"
_MOST_ROWS_JOINED = 1000


def write_csv(table: pa.Table) -> bytes:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    names = _defuse(pa.array(table.column_names, pa.string())).to_pylist()
    columns = table.columns if _is_all_harmless(table) else [_defuse(column) for column in table.columns]
    quoted = ('"' + name.replace('"', '""') + '"' if re.search(r'[,;\t"\r\n]|^$', name) else name for name in names)
    sink, options = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=False, batch_size=8192)
    sink.write(",".join(quoted).encode() + b"\n")
    pyarrow.csv.write_csv(pa.table(columns, names), sink, options)
    return bytes(sink.getvalue())


def write_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # Dictionaries and statistics cost more time on floats than they save.
    others = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pyarrow.parquet.write_table(table, sink, use_dictionary=others, write_statistics=False)
    return bytes(sink.getvalue())


def _is_all_harmless(table: pa.Table) -> bool:
    """One test for many short columns, since each test has its patterns compiled anew."""
    if len(table) > _MOST_ROWS_JOINED:
        return False
    texts = (column for column in table.columns if is_text(column.type) or pa.types.is_dictionary(column.type))
    chunks = [chunk for column in texts for chunk in column.cast(pa.large_string()).chunks]
    return not (chunks and pc.any(_is_formula(pa.concat_arrays(chunks).unique())).as_py())


def _defuse(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string()) or not pc.any(_is_formula(column.unique())).as_py():
        return column
    apostrophe, nothing = pa.scalar("'", column.type), pa.scalar("", column.type)
    return pc.if_else(_is_formula(column), pc.binary_join_element_wise(apostrophe, column, nothing), column)


def _is_formula(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS))
