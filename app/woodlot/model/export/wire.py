"""Serialize an ONNX model whose big nodes are never in memory but as the bytes of the file.

Protobuf's own objects take several times the file's size. But serialized messages may be laid end to end, which merges
them, so the library can write each small piece, and only the lengths of the enclosing fields are written here.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

Pieces = list[bytes]

_LENGTH_DELIMITED = 2  # a wire type


class ArrayAttribute:
    """Grows by runs of values. Float64 and uint8 ones make a tensor, and any others a list of integers."""

    def __init__(self, name: str, dtype: np.dtype[Any]) -> None:
        self.n_values = self.n_bytes = 0
        self._name = name
        self._tensor_type = helper.np_dtype_to_tensor_dtype(dtype) if dtype in (np.float64, np.uint8) else None
        self._pieces: Pieces = []

    def extend(self, values: NDArray[Any]) -> None:
        if self._tensor_type:
            self._pieces.append(values.tobytes())
        else:
            self._pieces.append(AttributeProto(ints=values.astype(np.int64).tolist()).SerializeToString())
        self.n_values += len(values)
        self.n_bytes += len(self._pieces[-1])

    def serialize(self) -> Pieces:
        if not self._tensor_type:
            return [AttributeProto(name=self._name, type=AttributeProto.INTS).SerializeToString(), *self._pieces]
        tensor = [
            TensorProto(dims=[self.n_values], data_type=self._tensor_type).SerializeToString(),
            *_field(TensorProto.RAW_DATA_FIELD_NUMBER, self._pieces),
        ]
        head = AttributeProto(name=self._name, type=AttributeProto.TENSOR).SerializeToString()
        return [head, *_field(AttributeProto.T_FIELD_NUMBER, tensor)]


def serialize(model: ModelProto, attributes: Mapping[int, Sequence[ArrayAttribute]]) -> Pieces:
    """The model, with `attributes` added to the nodes at their positions. The model is taken apart to do so."""
    nodes: Pieces = []
    for is_big, run in itertools.groupby(enumerate(model.graph.node), lambda pair: pair[0] in attributes):
        if not is_big:
            nodes.append(GraphProto(node=[node for _, node in run]).SerializeToString())
            continue
        for position, node in run:
            fields = (_field(NodeProto.ATTRIBUTE_FIELD_NUMBER, each.serialize()) for each in attributes[position])
            nodes += _field(GraphProto.NODE_FIELD_NUMBER, [node.SerializeToString(), *itertools.chain(*fields)])
    model.graph.ClearField("node")
    graph = [model.graph.SerializeToString(), *nodes]
    model.ClearField("graph")
    return [model.SerializeToString(), *_field(ModelProto.GRAPH_FIELD_NUMBER, graph)]


def _field(number: int, content: Pieces) -> Pieces:
    return [_varint(number << 3 | _LENGTH_DELIMITED) + _varint(sum(map(len, content))), *content]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
