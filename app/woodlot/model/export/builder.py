"""Build an ONNX graph one operator at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"


class Graph:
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

    def apply(self, operator: str, *sources: str | ArrayLike, **attributes: Any) -> str:
        """A source is the name of a value in the graph, or a constant."""
        inputs = [each if isinstance(each, str) else self.constant(np.asarray(each)) for each in sources]
        name = self._claim(f"{operator}_{len(self._proto.node)}")
        self._proto.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _claim(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name
