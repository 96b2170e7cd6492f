"""A model's tensors: what it takes and gives, and its predictions in that form."""

from typing import Any

from woodlot.errors import InvalidInputError
from woodlot.options import quote
from woodlot.results import Result
from woodlot.server.api.inference.messages import Datatype, InferenceRequest
from woodlot.server.api.replies import to_json
from woodlot.tables.spec import FeatureSpec, Label, TableSpec

Tensor = dict[str, Any]

_ANY_LENGTH = -1
_TEXT = {"content_type": "str"}  # how MLServer's codecs tell text from bytes


def input_metadata(spec: TableSpec) -> list[Tensor]:
    return [_tensor(feature.name, _feature_datatype(feature), [_ANY_LENGTH]) for feature in spec.features]


def output_metadata(spec: TableSpec, n_rows: int = _ANY_LENGTH) -> list[Tensor]:
    if not spec.classes:
        return [_tensor("predictions", "FP64", [n_rows])]
    probabilities = _tensor("probabilities", "FP64", [n_rows, len(spec.classes)])
    probabilities["parameters"] = {"classes": to_json(spec.classes).decode()}  # a parameter can't be a list
    return [_tensor("predictions", _datatype(spec.classes), [n_rows]), probabilities]


def output_tensors(spec: TableSpec, result: Result, request: InferenceRequest) -> list[Tensor]:
    fields = result.fields
    outputs = output_metadata(spec, len(fields["probabilities" if spec.classes else "predictions"]))
    outputs[0]["data"] = fields["predictions"]
    if spec.classes:
        outputs[1]["data"] = fields["probabilities"].ravel()
    for name in ("quantiles", "intervals"):
        if (values := fields.get(name)) is not None:
            outputs.append(_tensor(name, "FP64", list(values.shape)) | {"data": values.ravel()})
    if not request.outputs:
        return outputs
    by_name = {output["name"]: output for output in outputs}
    names = dict.fromkeys(wanted["name"] for wanted in request.outputs)
    if unknown := [name for name in names if name not in by_name]:
        raise InvalidInputError(
            "invalid_tensor", f"There is no output {quote(unknown[0])}. This request has: {', '.join(by_name)}."
        )
    return [by_name[name] for name in names]


def _tensor(name: str, datatype: Datatype, shape: list[int]) -> Tensor:
    tensor = {"name": name, "datatype": datatype, "shape": shape}
    return tensor | {"parameters": _TEXT} if datatype == "BYTES" else tensor


def _feature_datatype(feature: FeatureSpec) -> Datatype:
    return "FP64" if feature.type == "number" else _datatype(feature.levels)


def _datatype(values: tuple[Label, ...]) -> Datatype:
    kinds = set(map(type, values))
    if not kinds or str in kinds:
        return "BYTES"
    return "BOOL" if kinds == {bool} else "INT64" if kinds == {int} else "FP64"
