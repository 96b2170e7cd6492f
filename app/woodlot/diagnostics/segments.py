"""The metrics within each value, or range of values, of one column."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from woodlot.diagnostics.held_out import HeldOut
from woodlot.diagnostics.metrics import ClassMetrics, RegressionMetrics, summarize
from woodlot.diagnostics.outcomes import Decider
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats, Ints
from woodlot.tables.cells import label_text, plain_number, quote
from woodlot.tables.encode.decoding import decode_values
from woodlot.tables.spec import FeatureSpec, Label

_MOST_VALUES = 31  # a number or a time with more is cut into ranges
_N_RANGES = 10
_MOST_SEGMENTS = 1000


class _Segment(BaseModel):
    value: Label | None = Field(description="A value, a range written as `low to high`, or null for the gaps.")
    n_rows: int


class ClassSegment(ClassMetrics, _Segment):
    pass


class RegressionSegment(RegressionMetrics, _Segment):
    pass


Segment = ClassSegment | RegressionSegment


class _Part(NamedTuple):
    value: Label | None
    rows: Ints


def measure_segments(held_out: HeldOut, column: FeatureSpec, values: Floats, decide: Decider | None) -> list[Segment]:
    """In the column's order, with the gaps last. A segment in which no row has a prediction and weight is left out."""
    kind = ClassSegment if held_out.examples.n_classes else RegressionSegment
    measured = ((part, summarize(held_out.judge(decide, part.rows))) for part in _parts(column, values))
    return [kind(value=value, n_rows=len(rows), **dict(metrics)) for (value, rows), metrics in measured if metrics]


def _parts(column: FeatureSpec, values: Floats) -> list[_Part]:
    order = np.argsort(values, kind="stable")
    present, gaps = np.split(order, [np.count_nonzero(~np.isnan(values))])
    starts = np.unique(values[present])
    if column.type != "category" and len(starts) > _MOST_VALUES:
        starts = np.unique(values[present[np.arange(_N_RANGES) * len(present) // _N_RANGES]])
    if len(starts) > _MOST_SEGMENTS:
        raise InvalidInputError(
            "invalid_option",
            f"`by` names {quote(column.name)}, which has {len(starts):,} values. The most is {_MOST_SEGMENTS:,}.",
        )
    parts = []
    for rows in np.split(present, values[present].searchsorted(starts))[1:]:
        cells = decode_values(column, values[rows[[0, -1]]])
        low, high = (plain_number(cell) if type(cell) is float else cell for cell in cells)
        assert low is not None and high is not None
        parts.append(_Part(low if low == high else f"{label_text(low)} to {label_text(high)}", rows))
    return [*parts, _Part(None, gaps)] if len(gaps) else parts
