"""A model as an ONNX file: encode the columns, sum the trees, and name the winning class. Needs the `onnx` extra."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from woodlot.errors import InvalidInputError
from woodlot.forest.forest import Forest
from woodlot.limits import GIB, setting_name
from woodlot.model.export.trees import batches
from woodlot.model.export.wire import ArrayAttribute, Pieces, serialize
from woodlot.tables.cells import label_text
from woodlot.tables.spec import FeatureSpec, Label, TableSpec

_ML_DOMAIN = "ai.onnx.ml"
_OPSETS = {"": 21, _ML_DOMAIN: 5}
_IR_VERSION = 10
_UNKNOWN_LEVEL = -1  # in no split's set, so it goes as missing values do
_LARGEST_FILE = 2 * GIB  # of any protocol buffer
_LEAST_BYTES_PER_SPLIT, _BYTES_PER_MEMBER = 23, 8
_NODES_PER_BATCH = 100_000  # protobuf holds the GIL over each of a batch's lists


def export_onnx(spec: TableSpec, forest: Forest, inputs: Literal["columns", "matrix"], max_bytes: int) -> Pieces:
    """`inputs` is one vector per column in the user's values, or one matrix of encoded features."""
    n_splits, n_members = np.sum([(part.n_splits, part.n_members) for part in batches(forest, _NODES_PER_BATCH)], 0)
    _check_size(n_splits * _LEAST_BYTES_PER_SPLIT + n_members * _BYTES_PER_MEMBER, max_bytes)
    model = onnx.ModelProto(
        ir_version=_IR_VERSION,
        producer_name="woodlot",
        opset_import=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
    )
    helper.set_model_props(model, _metadata(spec))
    graph = _Graph(model.graph, [feature.name for feature in spec.features] if inputs == "columns" else ["features"])
    if inputs == "columns":
        x = _encode_columns(graph, spec.features)
    else:
        x = graph.input("features", TensorProto.DOUBLE, len(spec.features))

    if n_members:  # category splits read the features from two places
        x = graph.apply("Concat", x, x, axis=1)
    totals = graph.apply("TreeEnsemble", x, domain=_ML_DOMAIN, n_targets=forest.n_outputs)
    ensemble = len(model.graph.node) - 1
    # Dividing last keeps votes exact, so ties fall to the first class as they do in the service.
    means = graph.apply("Div", totals, graph.constant(np.array(float(forest.n_trees))))

    if spec.classes:
        classes = graph.constant(_label_array(spec.classes))
        winners = graph.apply("Gather", classes, graph.apply("ArgMax", means, axis=1, keepdims=0))
        graph.output("predictions", winners, model.graph.initializer[-1].data_type)
        graph.output("probabilities", means, TensorProto.DOUBLE, len(spec.classes))
    else:
        graph.output("predictions", graph.apply("Reshape", means, graph.constant(np.array([-1]))), TensorProto.DOUBLE)
    return serialize(model, ensemble, _serialize_trees(forest, len(spec.features), max_bytes))


class _Graph:
    """Builds a graph in place, and keeps the names that it makes up apart from the inputs', which are the user's."""

    def __init__(self, proto: onnx.GraphProto, input_names: Sequence[str]) -> None:
        self._proto = proto
        self._names = set(input_names)
        proto.name = "forest"

    def input(self, name: str, element_type: int, *row_shape: int) -> str:
        self._proto.input.append(helper.make_tensor_value_info(name, element_type, ["rows", *row_shape]))
        return name

    def output(self, name: str, source: str, element_type: int, *row_shape: int) -> None:
        name = self._claim(name)
        self._proto.node.append(helper.make_node("Identity", [source], [name]))
        self._proto.output.append(helper.make_tensor_value_info(name, element_type, ["rows", *row_shape]))

    def constant(self, array: NDArray[Any]) -> str:
        name = self._claim(f"constant_{len(self._proto.initializer)}")
        self._proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self._claim(f"{operator}_{len(self._proto.node)}")
        self._proto.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _claim(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _encode_columns(graph: _Graph, features: Sequence[FeatureSpec]) -> str:
    second_axis = graph.constant(np.array([1]))
    columns = [
        _encode_levels(graph, feature) if feature.type == "category" else graph.input(feature.name, TensorProto.DOUBLE)
        for feature in features
    ]
    return graph.apply("Concat", *(graph.apply("Unsqueeze", column, second_axis) for column in columns), axis=1)


def _encode_levels(graph: _Graph, feature: FeatureSpec) -> str:
    numbers = {text: number for number, level in enumerate(feature.levels) for text in _spellings(level)}
    codes = graph.apply(
        "LabelEncoder",
        graph.input(feature.name, TensorProto.STRING),
        domain=_ML_DOMAIN,
        keys_strings=list(numbers),
        values_int64s=list(numbers.values()),
        default_int64=_UNKNOWN_LEVEL,
    )
    return graph.apply("Cast", codes, to=TensorProto.DOUBLE)


def _spellings(level: Label) -> list[str]:
    """The service's, and pandas': it capitalizes booleans, and turns whole numbers into floats beside a gap."""
    is_whole = type(level) is int and abs(level) < 1 << 53
    return [label_text(level), str(float(level) if is_whole else level)]


def _label_array(labels: Sequence[Label]) -> NDArray[Any]:
    """The labels in their own type, or as text where no tensor type holds them all."""
    types = {type(label) for label in labels}
    if types in ({bool}, {int}, {float}, {int, float}):
        array = np.array(labels)
        if array.dtype.kind in "bif" and array.tolist() == list(labels):
            return array
    return np.array([label_text(label) for label in labels], object)


def _metadata(spec: TableSpec) -> dict[str, str]:
    features = [feature.model_dump(include={"name", "type", "levels"}) for feature in spec.features]
    return {
        "target": spec.target or "",
        "task": spec.task,
        "classes": json.dumps(spec.classes),
        "features": json.dumps(features),
    }


def _serialize_trees(forest: Forest, n_features: int, max_bytes: int) -> list[ArrayAttribute]:
    attributes: dict[str, ArrayAttribute] = {}
    n_splits = n_leaves = 0
    for batch in batches(forest, _NODES_PER_BATCH):
        for name, values in batch.attributes(n_features, n_splits, n_leaves):
            attributes.setdefault(name, ArrayAttribute(name, values.dtype)).extend(values)
        n_splits, n_leaves = attributes["nodes_splits"].n_values, attributes["leaf_weights"].n_values
        _check_size(sum(attribute.n_bytes for attribute in attributes.values()), max_bytes)
    return list(attributes.values())


def _check_size(n_bytes: int, max_bytes: int) -> None:
    if n_bytes > min(_LARGEST_FILE, max_bytes):
        limit = f"{setting_name('max_training_bytes')} ({max_bytes:,})" if max_bytes < _LARGEST_FILE else "ONNX's 2 GiB"
        raise InvalidInputError(
            "export_too_large",
            f"This export would take {n_bytes:,} bytes or more, which is past {limit}. "
            "Train with fewer trees, or with a larger `min_samples_leaf`.",
        )
