"""The end of an ONNX graph: the forests' weighted sum, the linear trend and the calibration."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from woodlot.ensemble.calibration import Line, Softmax
from woodlot.ensemble.ensemble import Ensemble
from woodlot.ensemble.trend import MOST_DEVIATIONS, UNUSED, Trend
from woodlot.model.export.builder import Graph


def add_blend(graph: Graph, ensemble: Ensemble, means: Sequence[str], x: str) -> str:
    """The model's outputs, from each forest's own."""
    weights, trend, calibration = ensemble.blend
    if calibration is None:
        return means[0]
    parts = [] if trend is None else [_trend(graph, trend, x)]
    for member, weight, own in zip(ensemble.members, weights, means, strict=True):
        parts.append(_with(graph, "Mul", own, member.spread(np.ones(1), weight)))
    raw = graph.apply("Sum", *parts)
    return _line(graph, calibration, raw) if isinstance(calibration, Line) else _softmax(graph, calibration, raw)


def _trend(graph: Graph, trend: Trend, x: str) -> str:
    terms = trend.terms
    is_number = terms.scales > 0
    in_range = graph.apply(
        "And", _with(graph, "GreaterOrEqual", x, 0.0), _with(graph, "Less", x, np.diff(terms.starts) * 1.0)
    )
    is_level = _with(graph, "And", in_range, ~is_number)
    is_value = _with(graph, "And", graph.apply("Equal", x, x), is_number)
    deviations = _with(graph, "Div", _with(graph, "Sub", x, terms.centers), np.where(is_number, terms.scales, 1.0))
    deviations = _with(graph, "Clip", deviations, -MOST_DEVIATIONS, MOST_DEVIATIONS)
    values = graph.apply("Where", is_value, deviations, graph.apply("Cast", is_level, to=TensorProto.DOUBLE))
    levels = graph.apply("Cast", _with(graph, "Where", is_level, x, 0.0), to=TensorProto.INT64)
    numbers = graph.apply("Gather", graph.constant(terms.numbers), _with(graph, "Add", levels, terms.starts[:-1]))
    # UNUSED counts from the end, where there are zeros.
    padded = np.pad(trend.slopes, ((0, -UNUSED), (0, 0)))
    products = graph.apply(
        "Mul", graph.apply("Gather", graph.constant(padded), numbers), _with(graph, "Unsqueeze", values, [2])
    )
    sums = graph.apply("ReduceSum", products, graph.constant(np.array([1])), keepdims=0)
    return _with(graph, "Add", sums, trend.intercepts)


def _line(graph: Graph, line: Line, raw: str) -> str:
    stretched = _with(graph, "Mul", _with(graph, "Sub", raw, line.pivot), line.slope)
    return _with(graph, "Clip", _with(graph, "Add", stretched, line.level), line.low, line.high)


def _softmax(graph: Graph, softmax: Softmax, raw: str) -> str:
    logs = graph.apply("Log", _with(graph, "Add", _with(graph, "Clip", raw, 0.0), softmax.floor))
    curve = graph.apply("Add", _with(graph, "Mul", logs, softmax.power), _with(graph, "Mul", raw, softmax.slope))
    return graph.apply("Softmax", _with(graph, "Add", curve, softmax.biases), axis=1)


def _with(graph: Graph, operator: str, source: str, *others: str | ArrayLike) -> str:
    """Apply an operator to a value of the graph and others, which may be constants."""
    names = (other if isinstance(other, str) else graph.constant(np.asarray(other)) for other in others)
    return graph.apply(operator, source, *names)
