"""A stored training table, with new rows added to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from woodlot.forest.arrays import Floats
from woodlot.limits import Limits
from woodlot.tables.column import Column
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.decoding import decode_feature, stored_columns, with_unseen
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.encode.notation import read_quantity
from woodlot.tables.infer import roles
from woodlot.tables.infer.features import FeatureReader
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.labels import LevelIndex, typed
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.spec import FeatureSpec
from woodlot.tables.table import Table, table_from_columns
from woodlot.tables.values import as_arrow, to_values

_NOTATION = {"decimal", "thousands_points", "unit", "sign", "date_format"}
_KEPT = ("ignored", "columns", "missing_values", "time_is_named", "target_decimal", "target_unit")
_ROLES = ("target", "id_column", "weight_column", "group_column", "time_column")


def append_table(dataset: Dataset, table: Table, limits: Limits) -> tuple[Dataset, list[str]]:
    """The new rows are read as for prediction, but may bring new levels, classes and groups."""
    spec, encoder, groups = dataset.spec, Encoder(dataset.spec), dataset.examples.groups
    types = {feature.name: feature.type for feature in spec.features}
    named = {role: name for role in _ROLES if (name := getattr(spec, role))}
    table = encoder.with_model_names(table.without_blank_rows(), *named.values())
    encoder.require(table, [*named.values(), *types])

    stored, columns = stored_columns(dataset, dataset.examples.x), dict.fromkeys(types)
    if spec.group_column == spec.id_column:
        named.pop("group_column", None)  # the ids give the groups again
    elif spec.group_column and groups is not None:  # format 1 has no labels, so there the new rows form new groups
        unlabelled = (f"stored group {number}" for number in range(groups.max() + 1))
        labels = tuple(unlabelled if dataset.group_labels is None else dataset.group_labels.to_pylist())
        as_category = FeatureSpec(name=spec.group_column, type="category", n_missing=0, levels=labels)
        stored.insert(0, (as_category, groups.astype(np.float64)))
    if spec.id_column and dataset.ids is not None:
        ids = roles.read_ids(encoder.column(table, spec.id_column), numeric=spec.numeric_ids)
        columns[spec.id_column] = _joined(dataset.ids, ids)
    if spec.time_column and spec.time_column not in types:
        times = roles.read_times(FeatureReader(table), spec.time_column).values
        columns[spec.time_column] = np.r_[dataset.times, times]
    plain = {name: own for block in encoder.plain_numbers(table) for name, own in zip(*block, strict=True)}
    for each, values in stored:
        if each.name in plain:
            columns[each.name] = np.append(values, plain[each.name])
        else:
            columns[each.name] = _extended(each, values, encoder.column(table, each.name))

    whole = table_from_columns(columns, ReadOptions(missing_values=[], date_format="unix"), limits)
    numbers = np.r_[dataset.row_numbers, dataset.row_numbers[-1] + 1 + table.numbers()]
    options = ColumnOptions(task=spec.task, features=list(types), column_types=types, **{"time_column": "none"} | named)
    joined, warnings = build_dataset(replace(whole, row_numbers=numbers, warnings=table.warnings), options, limits)
    kept = {name: getattr(spec, name) for name in _KEPT}
    kept["features"] = tuple(map(_in_notation, joined.spec.features, spec.features, strict=True))
    kept["target_spec"] = _in_notation(joined.spec.target_spec, spec.target_spec) if spec.target_spec else None
    return replace(joined, spec=joined.spec.model_copy(update=kept)), warnings


def _extended(feature: FeatureSpec, stored: Floats, column: Column) -> Any:
    if feature.type != "category":
        return np.r_[stored, read_quantity(column, feature)]
    new = with_unseen(column, feature, LevelIndex(feature.levels, feature.gap_level).match(column)[0])
    if not isinstance(feature.levels[0], str):  # a new class 4 beside 1 and 2 is a number, even if it came as text
        new = as_arrow(to_values(Column(column.table, column.name, (), new).map(lambda c: typed(c, c), object)))
    return _joined(decode_feature(feature, stored), new.combine_chunks())


def _joined(stored: pa.Array, new: pa.Array) -> pa.ChunkedArray:
    """As text, if their types differ."""
    common = stored.type if new.type in (stored.type, pa.null()) else pa.string()
    return pa.chunked_array([stored.cast(common), new.cast(common)])


def _in_notation(new: Any, stored: FeatureSpec) -> Any:
    return replace(new, **{name: getattr(stored, name) for name in _NOTATION})
