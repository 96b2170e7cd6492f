"""The end of an ONNX graph: the forests' weighted sum, the linear trend and the calibration."""

from collections.abc import Sequence

import numpy as np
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
        parts.append(graph.apply("Mul", own, member.spread(np.ones(1), weight)))
    raw = graph.apply("Sum", *parts)
    return _line(graph, calibration, raw) if isinstance(calibration, Line) else _softmax(graph, calibration, raw)


def _trend(graph: Graph, trend: Trend, x: str) -> str:
    terms = trend.terms
    is_number = terms.scales > 0
    in_range = graph.apply(
        "And", graph.apply("GreaterOrEqual", x, 0.0), graph.apply("Less", x, np.diff(terms.starts) * 1.0)
    )
    is_level = graph.apply("And", in_range, ~is_number)
    is_value = graph.apply("And", graph.apply("Equal", x, x), is_number)
    deviations = graph.apply("Div", graph.apply("Sub", x, terms.centers), np.where(is_number, terms.scales, 1.0))
    deviations = graph.apply("Clip", deviations, -MOST_DEVIATIONS, MOST_DEVIATIONS)
    values = graph.apply("Where", is_value, deviations, graph.apply("Cast", is_level, to=TensorProto.DOUBLE))
    levels = graph.apply("Cast", graph.apply("Where", is_level, x, 0.0), to=TensorProto.INT64)
    numbers = graph.apply("Gather", terms.numbers, graph.apply("Add", levels, terms.starts[:-1]))
    # UNUSED counts from the end, where there are zeros.
    padded = np.pad(trend.slopes, ((0, -UNUSED), (0, 0)))
    products = graph.apply("Mul", graph.apply("Gather", padded, numbers), graph.apply("Unsqueeze", values, [2]))
    sums = graph.apply("ReduceSum", products, [1], keepdims=0)
    return graph.apply("Add", sums, trend.intercepts)


def _line(graph: Graph, line: Line, raw: str) -> str:
    stretched = graph.apply("Mul", graph.apply("Sub", raw, line.pivot), line.slope)
    return graph.apply("Clip", graph.apply("Add", stretched, line.level), line.low, line.high)


def _softmax(graph: Graph, softmax: Softmax, raw: str) -> str:
    logs = graph.apply("Log", graph.apply("Add", graph.apply("Clip", raw, 0.0), softmax.floor))
    curve = graph.apply("Add", graph.apply("Mul", logs, softmax.power), graph.apply("Mul", raw, softmax.slope))
    return graph.apply("Softmax", graph.apply("Add", curve, softmax.biases), axis=1)
