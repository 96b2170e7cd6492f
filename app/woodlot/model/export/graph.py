"""A model as an ONNX file: encode the columns, blend the forests, and name the winning class."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from woodlot.ensemble.ensemble import Ensemble
from woodlot.errors import InvalidInputError
from woodlot.forest.forest import Forest
from woodlot.limits import GIB, setting_name
from woodlot.model.export.blend import add_blend
from woodlot.model.export.builder import ML_DOMAIN, Graph
from woodlot.model.export.inputs import Inputs, add_inputs
from woodlot.model.export.trees import batches
from woodlot.model.export.wire import ArrayAttribute, Pieces, serialize
from woodlot.tables.cells import label_text
from woodlot.tables.spec import Label, TableSpec

_OPSETS = {"": 21, ML_DOMAIN: 5}
_IR_VERSION = 10
_LARGEST_FILE = 2 * GIB  # of any protocol buffer
_LEAST_BYTES_PER_SPLIT, _BYTES_PER_LEVEL = 23, 8
_NODES_PER_BATCH = 100_000  # protobuf holds the GIL over each of a batch's lists


def export_onnx(spec: TableSpec, ensemble: Ensemble, inputs: Inputs, max_bytes: int) -> Pieces:
    """`inputs` is one vector per column in the user's values, or one matrix of encoded features."""
    forests = [member.forest for member in ensemble.members]
    counts = [(part.n_splits, part.n_members) for forest in forests for part in batches(forest, _NODES_PER_BATCH)]
    n_splits, n_levels = np.sum(counts, 0)
    _check_size(n_splits * _LEAST_BYTES_PER_SPLIT + n_levels * _BYTES_PER_LEVEL, max_bytes)
    model = onnx.ModelProto(
        ir_version=_IR_VERSION,
        producer_name="woodlot",
        opset_import=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
    )
    helper.set_model_props(model, _metadata(spec))
    graph = Graph(model.graph, [feature.name for feature in spec.features] if inputs == "columns" else ["features"])
    x = add_inputs(graph, spec, inputs)
    # Category splits read the features from two places.
    twice = graph.apply("Concat", x, x, axis=1) if n_levels else x
    means, trees = [], dict[int, list[ArrayAttribute]]()
    for forest in forests:
        totals = graph.apply("TreeEnsemble", twice, domain=ML_DOMAIN, n_targets=forest.n_outputs)
        n_bytes = sum(attribute.n_bytes for attributes in trees.values() for attribute in attributes)
        trees[len(model.graph.node) - 1] = _serialize_trees(forest, len(spec.features), n_bytes, max_bytes)
        # Dividing last keeps votes exact, so ties fall to the first class as they do in the service.
        means.append(graph.apply("Div", totals, float(forest.n_trees)))
    outputs = add_blend(graph, ensemble, means, x)

    if spec.classes:
        classes = graph.constant(_label_array(spec.classes))
        winners = graph.apply("Gather", classes, graph.apply("ArgMax", outputs, axis=1, keepdims=0))
        graph.output("predictions", winners, model.graph.initializer[-1].data_type)
        graph.output("probabilities", outputs, TensorProto.DOUBLE, len(spec.classes))
    else:
        graph.output("predictions", graph.apply("Reshape", outputs, [-1]), TensorProto.DOUBLE)
    return serialize(model, trees)


def _label_array(labels: Sequence[Label]) -> NDArray[Any]:
    """The labels in their own type, or as text where no tensor type holds them all."""
    types = {type(label) for label in labels}
    if types in ({bool}, {int}, {float}, {int, float}):
        array = np.array(labels)
        if array.dtype.kind in "bif" and array.tolist() == list(labels):
            return array
    return np.array([label_text(label) for label in labels], object)


def _metadata(spec: TableSpec) -> dict[str, str]:
    features = [{"name": each.name, "type": each.type, "levels": each.levels} for each in spec.features]
    return {
        "target": spec.target or "",
        "task": spec.task,
        "classes": json.dumps(spec.classes),
        "features": json.dumps(features),
    }


def _serialize_trees(forest: Forest, n_features: int, earlier_bytes: int, max_bytes: int) -> list[ArrayAttribute]:
    attributes: dict[str, ArrayAttribute] = {}
    n_splits = n_leaves = 0
    for batch in batches(forest, _NODES_PER_BATCH):
        for name, values in batch.attributes(n_features, n_splits, n_leaves):
            attributes.setdefault(name, ArrayAttribute(name, values.dtype)).extend(values)
        n_splits, n_leaves = attributes["nodes_splits"].n_values, attributes["leaf_weights"].n_values
        _check_size(earlier_bytes + sum(attribute.n_bytes for attribute in attributes.values()), max_bytes)
    return list(attributes.values())


def _check_size(n_bytes: int, max_bytes: int) -> None:
    if n_bytes > min(_LARGEST_FILE, max_bytes):
        limit = f"{setting_name('max_training_bytes')} ({max_bytes:,})" if max_bytes < _LARGEST_FILE else "ONNX's 2 GiB"
        raise InvalidInputError(
            "export_too_large",
            f"This export would take {n_bytes:,} bytes or more, which is past {limit}. "
            "Train with fewer trees, or with a larger `min_samples_leaf`.",
        )
