"""A result between the server and the client, with its arrays and its table in binary.

The format is a line of JSON, and then an Arrow stream for each field that the line lists under `arrays`.
"""

import io
from typing import Any

import orjson

from woodlot.results import Labels, Result, to_json


def pack(result: Result) -> bytes:
    import numpy as np
    import pyarrow as pa

    arrays: dict[str, dict[str, Any]] = {}
    tables = []
    for name, value in result.fields.items():
        if isinstance(value, pa.Table):
            arrays[name] = {}
            tables.append(value)
        elif isinstance(value, Labels):
            arrays[name] = {"classes": value.classes}
            tables.append(pa.table([value.numbers], [name]))
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            arrays[name] = {"shape": value.shape}
            tables.append(pa.table([value.ravel()], [name]))
    fields = {name: None if name in arrays else value for name, value in result.fields.items()}
    sink = pa.BufferOutputStream()
    sink.write(to_json({"fields": fields, "arrays": arrays, "naming": result.naming}) + b"\n")
    for table in tables:
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
    return bytes(sink.getvalue())


def unpack(content: bytes) -> Result:
    file = io.BytesIO(content)
    head = orjson.loads(file.readline())
    for name, layout in head["arrays"].items():
        import pyarrow as pa

        value = pa.ipc.open_stream(file).read_all()
        if "classes" in layout:
            value = Labels(layout["classes"], value[0].to_numpy())
        elif "shape" in layout:
            value = value[0].to_numpy().reshape(layout["shape"])
        head["fields"][name] = value
    return Result(head["fields"], *head["naming"])
