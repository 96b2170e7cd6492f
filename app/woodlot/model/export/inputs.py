"""The start of an ONNX graph: from the user's columns to the matrix that the trees read."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from onnx import TensorProto

from woodlot.model.export.builder import ML_DOMAIN, Graph
from woodlot.tables.cells import label_text
from woodlot.tables.numbers import EITHER_MARK, parse_number
from woodlot.tables.spec import FeatureSpec, Label, TableSpec

Inputs = Literal["columns", "matrix"]

_UNKNOWN_LEVEL = -1  # in no split's set, so it goes as missing values do
_YEAR_10000 = 253_402_300_800.0  # in seconds, as no date is; but any date since 1979 is, in a finer unit
_EXCEL_YEAR_10000 = 2_958_466.0  # in days


def add_inputs(graph: Graph, spec: TableSpec, inputs: Inputs) -> str:
    if inputs == "columns":
        x = _encode_columns(graph, spec.features)
    else:
        x = graph.input("features", TensorProto.DOUBLE, len(spec.features))
    is_quantity = np.array([feature.type != "category" for feature in spec.features])
    for number in sorted({parse_number(text, EITHER_MARK) for text in spec.missing_values} - {None}, key=str):
        is_missing = graph.apply("And", graph.apply("Equal", x, np.array(number)), is_quantity)
        x = graph.apply("Where", is_missing, np.nan, x)
    return _check_dates(graph, x, spec.features) if any(each.type == "datetime" for each in spec.features) else x


def _check_dates(graph: Graph, x: str, features: Sequence[FeatureSpec]) -> str:
    """ONNX can't raise, but an index out of range stops the run, with the name of its operator in the message."""
    most = np.array([_YEAR_10000 if feature.type == "datetime" else np.inf for feature in features])
    least = np.array([_EXCEL_YEAR_10000 * (feature.date_format == "excel") for feature in features])
    sizes = graph.apply("Abs", x)
    is_wrong = graph.apply("Or", graph.apply("Greater", sizes, most), graph.apply("Less", sizes, least))
    n_wrong = graph.apply("ReduceSum", graph.apply("Cast", is_wrong, to=TensorProto.INT64))
    one = graph.apply("Gather", np.ones(1), n_wrong, name="Give dates as seconds since 1970")
    return graph.apply("Mul", x, one)


def _encode_columns(graph: Graph, features: Sequence[FeatureSpec]) -> str:
    second_axis = graph.constant(np.array([1]))
    columns = [
        _encode_levels(graph, feature) if feature.type == "category" else graph.input(feature.name, TensorProto.DOUBLE)
        for feature in features
    ]
    return graph.apply("Concat", *(graph.apply("Unsqueeze", column, second_axis) for column in columns), axis=1)


def _encode_levels(graph: Graph, feature: FeatureSpec) -> str:
    numbers = {text: number for number, level in enumerate(feature.levels) for text in _spellings(level)}
    if feature.gap_level in feature.levels:
        numbers = dict.fromkeys(("", "nan", "None"), feature.levels.index(feature.gap_level)) | numbers
    codes = graph.apply(
        "LabelEncoder",
        graph.input(feature.name, TensorProto.STRING),
        domain=ML_DOMAIN,
        keys_strings=list(numbers),
        values_int64s=list(numbers.values()),
        default_int64=_UNKNOWN_LEVEL,
    )
    return graph.apply("Cast", codes, to=TensorProto.DOUBLE)


def _spellings(level: Label) -> list[str]:
    """The service's, and pandas': it capitalizes booleans, and turns whole numbers into floats beside a gap."""
    is_whole = type(level) is int and abs(level) < 1 << 53
    return [label_text(level), str(float(level) if is_whole else level)]
