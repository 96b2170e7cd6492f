"""From an inference request to a table."""

import itertools
import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from woodlot.errors import InvalidInputError
from woodlot.limits import Limits
from woodlot.model.operations.prediction import PredictionOptions, PredictOptions
from woodlot.options import nearest_name, quote
from woodlot.server.api.inference.messages import InferenceRequest, InputTensor
from woodlot.server.api.options import parse_options
from woodlot.tables.cells import quote_some
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.formats.reading import Source
from woodlot.tables.table import table_from_columns
from woodlot.tables.values import widen

Cells = list[Any] | NDArray[Any]

_NO_OPTIONS = PredictOptions()
_NUMBER_OR_GAP = {float, int, type(None)}
_FEW_CELLS = 5000  # below this, building a table costs more than it saves
_LENGTH_BYTES = 4  # before each item of a binary BYTES tensor


def read_request(
    content: bytes, n_json_bytes: int | None, features: list[str], limits: Limits
) -> tuple[InferenceRequest, PredictOptions, Source]:
    """Past `n_json_bytes` come the bytes of the tensors that have a `binary_data_size`, in order."""
    try:
        request = InferenceRequest.model_validate_json(content[:n_json_bytes])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "The body"
        raise _invalid(f"{place}: {fault['msg']}.") from None
    if n_json_bytes is not None:
        _attach_binary_data(request.inputs, memoryview(content)[n_json_bytes:])
    tensors, request.inputs = request.inputs, []  # a helper process need not send them back
    return request, _options(request), _as_table(tensors, features, limits)


def _options(request: InferenceRequest) -> PredictOptions:
    """Clients add parameters of their own, so only ours are taken, and what looks like a slip for one of ours."""
    if not request.parameters:
        return _NO_OPTIONS
    known = PredictionOptions.model_fields
    given = [item for item in request.parameters.items() if nearest_name(item[0], known, cutoff=0.8)]
    return parse_options(PredictOptions, given)


def _as_table(tensors: list[InputTensor], features: list[str], limits: Limits) -> Source:
    if len(tensors) == 1 and (tensors[0]["shape"][1:] > [1] or tensors[0]["name"] not in features):
        cells, width = _matrix(tensors[0], features), len(features)
        if len(cells) == width and isinstance(cells, list):
            return JsonBody.parsed({"columns": features, "rows": [cells]})
        columns = {name: cells[position::width] for position, name in enumerate(features)}
    else:
        columns = _columns(tensors)
    if sum(map(len, columns.values())) > _FEW_CELLS:
        return table_from_columns(columns, _NO_OPTIONS, limits)
    return JsonBody.parsed({"columns": list(columns), "rows": list(map(list, zip(*columns.values(), strict=True)))})


def _matrix(tensor: InputTensor, names: list[str]) -> Cells:
    shape = tensor["shape"]
    if shape[-1:] != [len(names)] and not (len(names) == 1 and len(shape) == 1):
        raise _invalid(
            f"Tensor {quote(tensor['name'])} has shape {shape}, and the model has {len(names)} features. Send a tensor "
            f"for each by its name, or a matrix of shape [rows, {len(names)}] in this order: {quote_some(names, 20)}."
        )
    return _cells(tensor)


def _columns(tensors: list[InputTensor]) -> dict[str, Cells]:
    columns: dict[str, Cells] = {}
    n_rows = math.prod(tensors[0]["shape"][:1])
    for tensor in tensors:
        name, shape = tensor["name"], tensor["shape"]
        if name in columns:
            raise _invalid(f"Two tensors are named {quote(name)}.")
        columns[name] = _cells(tensor)
        if len(columns[name]) != n_rows or shape[1:] > [1]:
            raise _invalid(
                f"Tensor {quote(name)} has shape {shape}. As a column, it needs [{n_rows}] or [{n_rows}, 1]."
            )
    return columns


def _cells(tensor: InputTensor) -> Cells:
    """The data in row-major order. The protocol lets it come flat or nested."""
    if "data" not in tensor:
        raise _invalid(f"Tensor {quote(tensor['name'])} has no `data`.")
    cells, shape = tensor["data"], tensor["shape"]
    if len(cells) and isinstance(cells[0], list):
        if not all(isinstance(row, list) and [len(row)] == shape[1:] for row in cells):
            raise _invalid(f"The rows of tensor {quote(tensor['name'])} don't all fit its shape, {shape}.")
        cells = list(itertools.chain.from_iterable(cells))
    if len(cells) != math.prod(shape):
        raise _invalid(f"Tensor {quote(tensor['name'])} has {len(cells):,} values, which is not its shape, {shape}.")
    if tensor["datatype"] in ("FP16", "FP32") and isinstance(cells, list) and set(map(type, cells)) <= _NUMBER_OR_GAP:
        with suppress(OverflowError):  # the table's reader will name the cell
            return list(widen(np.array(cells, np.float64)).tolist())  # as float32 in a Parquet file is read
    return cells


def _attach_binary_data(tensors: list[InputTensor], rest: memoryview) -> None:
    for tensor in tensors:
        size = (tensor.get("parameters") or {}).get("binary_data_size")
        if size is None:
            continue
        try:
            if not isinstance(size, int) or not 0 <= size <= len(rest):
                raise ValueError
            tensor["data"], rest = _unpack(rest[:size], tensor["datatype"]), rest[size:]
        except ValueError:
            raise _invalid(
                f"The bytes of tensor {quote(tensor['name'])} don't fit its `datatype` and `binary_data_size`."
            ) from None


def _unpack(raw: memoryview, datatype: str) -> Any:
    if datatype != "BYTES":
        dtype = np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")
        numbers = np.frombuffer(raw, dtype)
        return numbers if len(numbers) > _FEW_CELLS and datatype != "FP16" else numbers.tolist()
    texts = []
    while raw:
        end = _LENGTH_BYTES + int.from_bytes(raw[:_LENGTH_BYTES], "little")
        if end > len(raw):
            raise ValueError
        texts.append(str(raw[_LENGTH_BYTES:end], "utf-8"))
        raw = raw[end:]
    return texts


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_tensor", detail)
