"""One table, and the many ways in which programs and people save it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from tests.tables.support import arrow, parquet, workbook

N_ROWS = 60


def _frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "city": random.choice(["Zürich", "São Paulo", "New York, NY", "Málaga"], N_ROWS),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, N_ROWS), "D"),
            "price": random.uniform(500, 9000, N_ROWS).round(2),
            "change": random.normal(size=N_ROWS).round(3),
            "area": random.integers(900, 30_000, N_ROWS),
            "share": random.integers(1, 99, N_ROWS) / 100,
            "garden": random.random(N_ROWS) > 0.5,
            "zip": random.choice(["01234", "90210", "00501"], N_ROWS),
            "y": random.choice(["flat", "house"], N_ROWS),
        }
    )
    frame.loc[[3, 9], "price"] = np.nan
    frame.loc[5, "city"] = None
    return frame


FRAME = _frame()
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
ISO = FRAME.assign(sold=FRAME.sold.dt.strftime("%Y-%m-%d"))
TABLE = pa.Table.from_pandas(FRAME, preserve_index=False).replace_schema_metadata()
ROWS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
RECORDS = json.loads(ISO.to_json(orient="records"))


def spelled(sep=",", decimal=".", **spellings):
    changed = {name: FRAME[name].map(spell, na_action="ignore") for name, spell in spellings.items()}
    return FRAME.assign(**changed).to_csv(index=False, sep=sep, decimal=decimal)


def dated(pattern):
    return FRAME.to_csv(index=False, date_format=pattern)


def grouped(separator, mark, digits=2):
    return lambda number: f"{number:,.{digits}f}".translate({ord(","): separator, ord("."): mark})


def as_r_writes(sep=",", mark=".", corner='"",', row_name='"{}"'):
    def cell(value):
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, str):
            return f'"{value}"'
        return "NA" if value is None else str(value).removesuffix(" 00:00:00").replace(".", mark)

    lines = [sep.join([row_name.format(number), *map(cell, row)]) for number, row in enumerate(ROWS[1:], 1)]
    return "\n".join([corner + sep.join(map(cell, ROWS[0])), *lines, ""])


def retyped(**types):
    table = TABLE
    for name, change in types.items():
        column = table[name].cast(change) if isinstance(change, pa.DataType) else change(table[name])
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def decimals(column):
    return pa.array([value and Decimal(str(value)) for value in column.to_pylist()], pa.decimal128(12, 3))


def zipped(text):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("homes.csv", text)
        archive.writestr("__MACOSX/._homes.csv", "")
    return sink.getvalue()


def from_pandas(write):
    sink = io.BytesIO()
    write(sink)
    return sink.getvalue()


def padded(separator):
    rows = csv.reader(io.StringIO(CLEAN))
    return "\n".join(separator.join(f'"{cell}"' if "," in cell else cell for cell in row) for row in rows)


def hide_first(book):
    book.worksheets[0].sheet_state = "hidden"
    book.active = 1


GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
TOTALS = ["Total", None, round(FRAME.price.sum(), 2), None, int(FRAME.area.sum()), None, None, None, None]

FORMS = {
    # Text
    "tsv": lambda: FRAME.to_csv(index=False, sep="\t"),
    "pipes": lambda: FRAME.to_csv(index=False, sep="|"),
    "semicolons": lambda: FRAME.to_csv(index=False, sep=";"),
    "all quoted": lambda: FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "crlf": lambda: CLEAN.replace("\n", "\r\n"),
    "cr": lambda: CLEAN.replace("\n", "\r"),
    "cr cr lf": lambda: CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip,
    "ctrl-z": lambda: CLEAN + "\x1a",
    "bom": lambda: CLEAN.encode("utf-8-sig"),
    "utf-16": lambda: FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "utf-16 with no bom": lambda: CLEAN.encode("utf-16-be"),
    "utf-32": lambda: CLEAN.encode("utf-32"),
    "cp1252": lambda: CLEAN.encode("cp1252"),
    "decomposed accents": lambda: unicodedata.normalize("NFD", CLEAN),
    "gzip": lambda: gzip.compress(CLEAN.encode()),
    "bzip2": lambda: bz2.compress(CLEAN.encode()),
    "xz": lambda: lzma.compress(CLEAN.encode()),
    "zstd": lambda: pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": lambda: zipped(CLEAN),
    # Layout
    "sep line": lambda: "sep=;\r\n" + GERMAN,
    "bom and sep line": lambda: ("sep=,\n" + CLEAN).encode("utf-8-sig"),
    "title rows": lambda: "Homes sold\nExported 3 May, by the office\n\n" + CLEAN,
    "padded title rows": lambda: "Homes sold,,,,,,,,\n,,,,,,,,\n" + CLEAN,
    "title with commas over semicolons": lambda: "Homes, flats, and more\n" + GERMAN,
    "comments": lambda: "# made by a, b, c, d, e, f, g, h, i, j\n# twice\n" + CLEAN,
    "leading blank lines": lambda: "\n" * 100 + CLEAN,
    "blank lines": lambda: CLEAN.replace("\n", "\n\n"),
    "lines of spaces": lambda: "\n".join([HEADER, *LINES[:7], "   ", *LINES[7:], " "]),
    "blank rows": lambda: "\n".join([HEADER, *LINES[:7], ",,,,,,,,", *LINES[7:], *[",,,,,,,,"] * 9]),
    "space after commas": lambda: padded(", "),
    "spaces around commas": lambda: padded("  ,  "),
    "trailing delimiters": lambda: CLEAN.replace("\n", ",,\n"),
    "trailing delimiter in rows": lambda: "\n".join([HEADER, *(line + "," for line in LINES)]),
    "trailing delimiter in header": lambda: "\n".join([HEADER + ",", *LINES]),
    "empty first column": lambda: "\n".join("," + line for line in [HEADER, *LINES]),
    "totals": lambda: CLEAN + ",".join("" if cell is None else str(cell) for cell in TOTALS),
    # R and pandas
    "write.csv": as_r_writes,
    "write.csv2": lambda: as_r_writes(";", ",", '"";'),
    "write.table": lambda: as_r_writes(" ", corner=""),
    "write.table with tabs": lambda: as_r_writes("\t", corner=""),
    "write.table with no quotes": lambda: as_r_writes("\t", corner="").replace('"', ""),
    "write.csv with row names": lambda: as_r_writes(row_name='"home {}"'),
    "write_csv": lambda: FRAME.to_csv(index=False, na_rep="NA"),
    "pandas index": FRAME.to_csv,
    "pandas index, filtered": lambda: FRAME.set_axis(FRAME.index[::-1] * 3).to_csv(),
    "pandas index, saved twice": lambda: FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "NULL": lambda: FRAME.to_csv(index=False, na_rep="NULL"),
    "\\N": lambda: FRAME.to_csv(index=False, na_rep="\\N", sep="\t"),
    "#N/A": lambda: FRAME.to_csv(index=False, na_rep="#N/A"),
    "?": lambda: FRAME.to_csv(index=False, na_rep="?"),
    # Numbers
    "german": lambda: GERMAN,
    "german thousands": lambda: spelled(";", ",", price=grouped(".", ","), area=grouped(".", ",", 0)),
    "french thousands": lambda: spelled(";", ",", price=grouped("\u202f", ","), area=grouped("\xa0", ",", 0)),
    "swiss thousands": lambda: spelled(";", price=grouped("\u2019", "."), area=grouped("'", ".", 0)),
    "english thousands": lambda: spelled(price=grouped(",", "."), area=grouped(",", ".", 0)),
    "quoted decimal commas": lambda: FRAME.to_csv(index=False, decimal=","),
    "tabs and decimal commas": lambda: FRAME.to_csv(index=False, sep="\t", decimal=","),
    "dollars": lambda: spelled(price="${:,.2f}".format, area="${:,}".format),
    "euros": lambda: spelled(";", ",", price=lambda price: grouped(".", ",")(price) + "\xa0€"),
    "accounting": lambda: spelled(change=lambda v: f" $({-v}) " if v < 0 else f" ${v} "),
    "trailing minus": lambda: spelled(change=lambda v: f"{-v}-" if v < 0 else v),
    "minus sign": lambda: spelled(change=lambda v: str(v).replace("-", "\u2212")),
    "percentages": lambda: spelled(share="{:.0%}".format),
    "exponents": lambda: spelled(price="{:.8E}".format),
    "whole numbers with a point": lambda: spelled(area=float),
    "units": lambda: spelled(area="{} m²".format),
    "excel booleans": lambda: spelled(garden=lambda v: str(v).upper()),
    "german booleans": lambda: spelled(garden={True: "WAHR", False: "FALSCH"}.get),
    "codes as formulas": lambda: spelled(zip='="{}"'.format),
    # Dates
    **{
        f"dates as {pattern}": lambda pattern=pattern: dated(pattern)
        for pattern in (
            *("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%Y", "%d.%m.%y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"),
            *("%a, %d %b %Y 00:00:00 GMT", "%Y-%m-%dT00:00:00.000Z", "%Y-%m-%d 05:30:00+05:30", "%m/%d/%Y 12:00 AM"),
            *("%Y年%m月%d日", "%d%b%Y"),
        )
    },
    # Parquet and Arrow
    "parquet": lambda: parquet(TABLE),
    "parquet row groups": lambda: parquet(TABLE, row_group_size=7),
    "parquet delta strings": lambda: parquet(TABLE, use_dictionary=False, column_encoding={"city": "DELTA_BYTE_ARRAY"}),
    "parquet float32": lambda: parquet(retyped(price=pa.float32(), change=pa.float32(), area=pa.uint16())),
    "parquet decimals": lambda: parquet(retyped(price=decimals, area=pa.decimal128(20, 0))),
    "parquet dates": lambda: parquet(retyped(sold=pa.date32())),
    "parquet zoned nanoseconds": lambda: parquet(retyped(sold=pa.timestamp("ns", "Asia/Tokyo"))),
    "parquet int96": lambda: parquet(TABLE, use_deprecated_int96_timestamps=True),
    "parquet bytes": lambda: parquet(retyped(city=pa.binary())),
    "parquet strings": lambda: ISO.astype("string").to_parquet(),
    "parquet categories": lambda: FRAME.astype({"y": pd.CategoricalDtype(["house", "unused", "flat"])}).to_parquet(),
    "parquet index": lambda: FRAME.set_axis(list(range(N_ROWS, 0, -1))[::2] * 2).to_parquet(),
    "parquet named index": lambda: FRAME.set_index("city").to_parquet(),
    "parquet nested column": lambda: parquet(TABLE.add_column(1, "at", [[{"a": [1], "b": "c"}] * N_ROWS])),
    "gzipped parquet": lambda: gzip.compress(parquet(TABLE)),
    "arrow file": lambda: arrow(TABLE),
    "arrow stream": lambda: arrow(TABLE, pa.ipc.new_stream, "zstd"),
    "feather": lambda: from_pandas(FRAME.astype({"city": "category"}).to_feather),
    "arrow views": lambda: arrow(retyped(city=pa.string_view(), zip=pa.large_string(), sold=pa.date64())),
    # Workbooks
    "xlsx": lambda: workbook(Homes=ROWS),
    "xlsx from pandas": lambda: from_pandas(FRAME.to_excel),
    "xlsx titles and margins": lambda: workbook(Homes=[[], [None, "Homes"], [], *([None, *row] for row in ROWS)]),
    "xlsx text cells": lambda: workbook(Homes=list(csv.reader(io.StringIO(CLEAN)))),
    "xlsx notes and totals": lambda: workbook(Homes=[*ROWS[:4], [*ROWS[4], None, "check"], [], *ROWS[5:], TOTALS]),
    "xlsx after a hidden sheet": lambda: workbook(hide_first, Lookup=[["a"], [1]], Empty=[], Homes=ROWS),
    "xlsx errors": lambda: workbook(Homes=[["#N/A" if cell is None else cell for cell in row] for row in ROWS]),
    # JSON
    "json rows": lambda: {"rows": RECORDS},
    "json columns and rows": lambda: {"columns": ROWS[0], "rows": [list(row.values()) for row in RECORDS]},
    "json array of arrays": lambda: [ROWS[0], *(list(row.values()) for row in RECORDS)],
    "json lists": lambda: ISO.to_dict("list"),
    "json with NaN": lambda: json.dumps(ISO.to_dict("records"), indent=2),
    "json strings": lambda: list(csv.DictReader(io.StringIO(CLEAN))),
    "json bom": lambda: json.dumps(RECORDS).encode("utf-8-sig"),
    "json utf-16": lambda: json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "json lines": lambda: ISO.to_json(orient="records", lines=True),
    "gzipped json lines": lambda: gzip.compress("\r\n\r\n".join(map(json.dumps, RECORDS)).encode()),
    **{
        f"json orient {orient}": lambda orient=orient: FRAME.to_json(orient=orient, date_format="iso")
        for orient in ("records", "split", "columns", "index", "table")
    },
}
