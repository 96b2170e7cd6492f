"""A stored training table, with new rows added to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from woodlot.limits import Limits
from woodlot.tables.column import Column
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.decoding import take_labels, with_unseen
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.encode.notation import read_quantity
from woodlot.tables.infer import roles
from woodlot.tables.infer.features import FeatureReader
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.labels import LevelIndex, find_levels
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.spec import Label
from woodlot.tables.table import Table, table_from_columns

_NOTATION = {"decimal", "thousands_points", "unit", "sign", "date_format"}
_KEPT = {"ignored", "columns", "missing_values", "time_is_named"}


def append_table(dataset: Dataset, table: Table, limits: Limits) -> tuple[Dataset, list[str]]:
    """The new rows are read as for prediction, but may bring new levels, classes and groups."""
    spec, old, encoder = dataset.spec, dataset.examples, Encoder(dataset.spec)
    named = {
        role: getattr(spec, role) for role in ("target", "id_column", "weight_column", "group_column", "time_column")
    }
    table = encoder.with_model_names(table.without_blank_rows(), *named.values())
    encoder.require(table, [name for name in (*named.values(), *(each.name for each in spec.features)) if name])
    columns: dict[str, Any] = {}

    def add_labels(name: str, levels: tuple[Label, ...], positions: Any) -> None:
        column = encoder.column(table, name)
        new = with_unseen(column, levels, LevelIndex(levels).match(column)[0])
        if not isinstance(levels[0], str):  # a new class 4 beside 1 and 2 is a number, even if it came as text
            new = pa.chunked_array([take_labels(*find_levels(Column(table, name, column.missing, new)))])
        columns[name] = _joined(take_labels(levels, positions), new)

    if spec.group_column and old.groups is not None:  # format 1 has no labels, so there the new rows form new groups
        unlabelled = (f"stored group {number}" for number in range(old.groups.max() + 1))
        labels = tuple(unlabelled if dataset.group_labels is None else dataset.group_labels.to_pylist())
        add_labels(spec.group_column, labels, np.where(old.groups < len(labels), old.groups, -1))
    if spec.id_column and dataset.ids is not None:
        ids = roles.read_ids(encoder.column(table, spec.id_column), numeric=spec.numeric_ids)
        columns[spec.id_column] = _joined(dataset.ids, pa.chunked_array([ids]))
    if spec.time_column and dataset.times is not None and all(f.name != spec.time_column for f in spec.features):
        columns[spec.time_column] = np.r_[dataset.times, FeatureReader(table).read_times(spec.time_column).values]
    for name, stored in ((spec.weight_column, old.weights), (None if spec.classes else spec.target, old.y)):
        if name:
            columns[name] = np.r_[stored, encoder.read_numbers(encoder.column(table, name))]
    if spec.target and spec.classes:
        add_labels(spec.target, spec.classes, old.y)
    for feature, stored in zip(spec.features, old.x.T, strict=True):
        if feature.type == "category":
            add_labels(feature.name, feature.levels, stored)
        else:
            columns[feature.name] = np.r_[stored, read_quantity(encoder.column(table, feature.name), feature)]

    types = {feature.name: feature.type for feature in spec.features}
    named["time_column"] = spec.time_column or "none"
    if spec.group_column == spec.id_column:
        named["group_column"] = None
    options = ColumnOptions(task=spec.task, features=list(types), column_types=types, **named)
    whole = table_from_columns(
        {name: columns[name] for name in types} | columns, ReadOptions(missing_values=[], date_format="unix"), limits
    )
    numbers = np.r_[dataset.row_numbers, dataset.row_numbers[-1] + 1 + table.numbers()]
    joined, warnings = build_dataset(replace(whole, row_numbers=numbers, warnings=table.warnings), options, limits)
    pairs = zip((*joined.spec.features, joined.spec.target_spec), (*spec.features, spec.target_spec), strict=True)
    features = tuple(
        new and stored and new.model_copy(update=stored.model_dump(include=_NOTATION)) for new, stored in pairs
    )
    kept = {name: getattr(spec, name) for name in _KEPT} | {"features": features[:-1], "target_spec": features[-1]}
    return replace(joined, spec=joined.spec.model_copy(update=kept)), warnings


def _joined(stored: pa.Array, new: pa.ChunkedArray) -> pa.ChunkedArray:
    """As text, if their types differ."""
    common = stored.type if new.type in (stored.type, pa.null()) else pa.string()
    return pa.chunked_array([part.cast(common) for part in (stored, *new.chunks)])
