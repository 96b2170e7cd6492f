"""From an inference request to encoded rows."""

import itertools
import math
from typing import Any

import numpy as np
from pydantic import ValidationError

from woodlot.errors import InvalidInputError
from woodlot.model.operations.prediction import PredictionOptions, PredictOptions
from woodlot.options import nearest_name, quote
from woodlot.server.api.inference.messages import InferenceRequest, InputTensor
from woodlot.server.api.options import parse_options
from woodlot.tables.cells import quote_some
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.spec import TableSpec

_NO_OPTIONS = PredictOptions()
_LENGTH_BYTES = 4  # before each item of a binary BYTES tensor


def parse_request(content: bytes, n_json_bytes: int | None = None) -> tuple[InferenceRequest, PredictOptions]:
    """Past `n_json_bytes` come the bytes of the tensors that have a `binary_data_size`, in order."""
    try:
        request = InferenceRequest.model_validate_json(content[:n_json_bytes])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "The body"
        raise _invalid(f"{place}: {fault['msg']}.") from None
    if n_json_bytes is not None:
        _attach_binary_data(request.inputs, memoryview(content)[n_json_bytes:])
    return request, _options(request)


def _options(request: InferenceRequest) -> PredictOptions:
    """Clients add parameters of their own, so only ours are taken, and what looks like a slip for one of ours."""
    if not request.parameters:
        return _NO_OPTIONS
    known = PredictionOptions.model_fields
    given = [item for item in request.parameters.items() if nearest_name(item[0], known, cutoff=0.8)]
    return parse_options(PredictOptions, given)


def as_table(spec: TableSpec, tensors: list[InputTensor]) -> JsonBody:
    names, rows = _from_matrix(spec, tensors[0]) if _is_matrix(spec, tensors) else _from_columns(tensors)
    return JsonBody.parsed({"columns": names, "rows": rows})


def _is_matrix(spec: TableSpec, tensors: list[InputTensor]) -> bool:
    if len(tensors) > 1:
        return False
    name, shape = tensors[0]["name"], tensors[0]["shape"]
    return shape[1:] > [1] or all(feature.name != name for feature in spec.features)


def _from_matrix(spec: TableSpec, tensor: InputTensor) -> tuple[list[str], list[Any]]:
    names, shape = [feature.name for feature in spec.features], tensor["shape"]
    if shape[-1:] != [len(names)] and not (len(names) == 1 and len(shape) == 1):
        raise _invalid(
            f"Tensor {quote(tensor['name'])} has shape {shape}, and the model has {len(names)} features. Send a tensor "
            f"for each by its name, or a matrix of shape [rows, {len(names)}] in this order: {quote_some(names, 20)}."
        )
    cells = _cells(tensor)
    return names, [cells[start : start + len(names)] for start in range(0, len(cells), len(names))]


def _from_columns(tensors: list[InputTensor]) -> tuple[list[str], list[Any]]:
    columns: dict[str, list[Any]] = {}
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
    return list(columns), list(map(list, zip(*columns.values(), strict=True)))


def _cells(tensor: InputTensor) -> list[Any]:
    """The data in row-major order. The protocol lets it come flat or nested."""
    if "data" not in tensor:
        raise _invalid(f"Tensor {quote(tensor['name'])} has no `data`.")
    cells, shape = tensor["data"], tensor["shape"]
    if cells and isinstance(cells[0], list):
        if not all(isinstance(row, list) and [len(row)] == shape[1:] for row in cells):
            raise _invalid(f"The rows of tensor {quote(tensor['name'])} don't all fit its shape, {shape}.")
        cells = list(itertools.chain.from_iterable(cells))
    if len(cells) != math.prod(shape):
        raise _invalid(f"Tensor {quote(tensor['name'])} has {len(cells):,} values, which is not its shape, {shape}.")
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


def _unpack(raw: memoryview, datatype: str) -> list[Any]:
    if datatype != "BYTES":
        dtype = np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")
        return list(np.frombuffer(raw, dtype).tolist())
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
