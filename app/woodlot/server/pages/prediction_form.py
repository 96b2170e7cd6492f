"""The fields in which a user tries a prediction, and how what is typed there is read."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats
from woodlot.model.model import Model
from woodlot.report.values import is_time, spell_value
from woodlot.tables.cells import Cell, label_text, quote
from woodlot.tables.numbers import MINUTES, parse_number, sign_of
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import FeatureSpec
from woodlot.tables.table import Table, table_from_columns

_ROWS_CONSULTED = 1_000
_MOST_CHOICES = 300  # a category with more levels is typed in


@dataclass(frozen=True)
class Field:
    name: str
    value: str
    choices: list[str]
    hint: str


def prediction_fields(model: Model) -> list[Field]:
    """Each starts at a typical value, so that a model with thousands of features can be tried too."""
    x = model.dataset.examples.x if model.training else np.empty((0, len(model.spec.features)))
    columns = x[:: 1 + len(x) // _ROWS_CONSULTED].T
    return [
        Field(
            feature.name,
            spell_value(feature, _typical(feature, column)),
            list(map(label_text, feature.levels)) if len(feature.levels) <= _MOST_CHOICES else [],
            _hint(feature),
        )
        for feature, column in zip(model.spec.features, columns, strict=True)
    ]


def typed_row(model: Model, values: list[str]) -> Table:
    features = model.spec.features
    if len(values) != len(features):
        raise InvalidInputError("invalid_option", f"The model takes {len(features):,} values, one for each feature.")
    columns = {feature.name: [_read(feature, text.strip())] for feature, text in zip(features, values, strict=True)}
    return table_from_columns(columns, ReadOptions(), model.limits)


def _typical(feature: FeatureSpec, column: Floats) -> float:
    """The commonest level, or the middle value."""
    seen = np.sort(column[~np.isnan(column)])
    if not len(seen):
        return np.nan
    return float(np.bincount(seen.astype(np.int64)).argmax() if feature.type == "category" else seen[len(seen) // 2])


def _hint(feature: FeatureSpec) -> str:
    extent = " to ".join(spell_value(feature, end) for end in feature.extent or ())
    unit = None if feature.sign == "%" else feature.unit or feature.sign
    return f"{extent} ({unit})" if unit else extent


def _read(feature: FeatureSpec, text: str) -> Cell:
    if not text or feature.type == "category":
        return text or None
    if feature.type == "datetime":
        try:
            return datetime.fromisoformat(text).isoformat()
        except ValueError:
            raise _unreadable(feature, text, "a date, such as 2024-12-31 or 2024-12-31 23:59") from None
    if is_time(feature):
        seconds = parse_number(f"0:{text}" if feature.unit == MINUTES and text.count(":") == 1 else text, ".")
        if seconds is None or ":" not in text:
            raise _unreadable(feature, text, f"a time, such as {spell_value(feature, 5400)}")
        return seconds
    return _read_number(feature, text)


def _read_number(feature: FeatureSpec, text: str) -> float:
    """A point is always a decimal mark, as the form writes it. A comma is one unless it may separate thousands."""
    written = text.removesuffix(feature.unit or "").strip()
    if feature.sign == "%":
        written = written.removesuffix("%") + "%"
    readings = {parse_number(written, mark) for mark in (".," if "," in written else ".")}
    values = [value for value in readings if value is not None and np.isfinite(value)]
    if not values or sign_of(written) not in (None, feature.sign):
        raise _unreadable(feature, text, "a number, such as 1234.5")
    if len(values) > 1:
        raise _unreadable(feature, text, " or ".join(spell_value(feature, value) for value in sorted(values)))
    return values[0]


def _unreadable(feature: FeatureSpec, text: str, wanted: str) -> InvalidInputError:
    return InvalidInputError("invalid_value", f"For {quote(feature.name)}, type {wanted}, rather than {quote(text)}.")
