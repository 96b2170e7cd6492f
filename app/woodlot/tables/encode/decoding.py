"""Encoded values back into the user's terms."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats, Floats2
from woodlot.limits import claim_memory
from woodlot.tables.cells import Cell, date_text
from woodlot.tables.column import Column, to_floats
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.infer.features import FeatureReader
from woodlot.tables.labels import LevelIndex
from woodlot.tables.spec import FeatureSpec, TableSpec
from woodlot.tables.table import Table
from woodlot.tables.values import as_arrow, cast_if_exact, to_values

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999


def decode_feature(feature: FeatureSpec, values: Floats) -> pa.Array:
    """Levels in their own type, dates as ISO text, and null for NaN."""
    gaps = np.isnan(values)
    if feature.type == "number":
        return pa.array(values, mask=gaps)
    labels, positions = pa.array(feature.levels), np.where(gaps, 0, values)
    if feature.type == "datetime":
        instants, positions = np.unique(positions, return_inverse=True)
        labels = pa.array(map(date_text, instants.tolist()), pa.string())
    taken = pa.array(positions.astype(np.int64), mask=gaps)
    if pa.types.is_string(labels.type):
        claim_memory(f"labels of {feature.name}", 4 * (pc.sum(pc.binary_length(labels).take(taken)).as_py() or 0))
    return labels.take(taken)


def decode_values(feature: FeatureSpec, values: Floats) -> list[Cell]:
    return list(decode_feature(feature, np.asarray(values, np.float64)).to_pylist())


def stored_columns(dataset: Dataset, x: Floats2) -> list[tuple[FeatureSpec, Floats]]:
    """The weights, the target and the features, each with a spec that decodes it and reads more of it."""
    spec, examples, encoder = dataset.spec, dataset.examples, Encoder(dataset.spec)
    roles = ((spec.weight_column, examples.weights), (spec.target, examples.y))
    columns = [(encoder.number_spec(name), values) for name, values in roles if name and values is not None]
    if spec.target and spec.classes:
        columns[-1] = FeatureSpec(name=spec.target, type="category", n_missing=0, levels=spec.classes), examples.y
    return [*columns, *zip(spec.features, x.T, strict=True)]


def decode_dataset(dataset: Dataset, x: Floats2) -> pa.Table:
    """What a model kept of its training table, in the upload's column order, with `x` for the features."""
    columns = {feature.name: decode_feature(feature, values) for feature, values in stored_columns(dataset, x)}
    if dataset.spec.id_column and dataset.ids is not None:
        columns[dataset.spec.id_column] = dataset.ids
    names = [name for name in dataset.spec.columns or columns if name in columns]
    return pa.table({name: _whole_as_integers(columns[name]) for name in names})


def fill_gaps(table: Table, spec: TableSpec, x: Floats2, x_filled: Floats2) -> pa.Table:
    """The table that `x` encodes, with the gaps in its features taken from `x_filled`."""
    encoder = Encoder(spec)
    table = encoder.with_model_names(table)
    filled = {}
    for position, feature in enumerate(spec.features):
        column, gaps = encoder.column(table, feature.name), np.isnan(x[:, position])
        values = np.where(gaps, x_filled[:, position], x[:, position])
        is_intact = column.kind == "number" and not gaps.any()  # it keeps its type, which a double may not hold
        filled[feature.name] = column.values if is_intact else _filled(column, feature, values)
    reader = FeatureReader(table)
    return pa.table({name: filled[name] if name in filled else _as_sent(reader, name) for name in table.columns})


def _filled(column: Column, feature: FeatureSpec, values: Floats) -> pa.Array | pa.ChunkedArray:
    if column.kind == "datetime" and feature.type == "datetime":
        return _typed_dates(column, values)
    if feature.type == "category":
        return with_unseen(column, feature, values)
    decoded = decode_feature(feature, values)
    return decoded if pa.types.is_floating(as_arrow(column.values).type) else _whole_as_integers(decoded)


def with_unseen(column: Column, feature: FeatureSpec, positions: Floats) -> pa.ChunkedArray:
    """The levels at those positions, but the column's own cell where that is none of them."""
    decoded, (_, unseen) = decode_feature(feature, positions), LevelIndex(feature.levels).match(column)
    if unseen.any():
        decoded = np.where(unseen, column.map(lambda cell: cell, object), np.array(decoded.to_pylist(), object))
    return as_arrow(to_values(decoded.tolist() if unseen.any() else pa.chunked_array([decoded])))


def _whole_as_integers(values: pa.Array) -> pa.Array:
    return cast_if_exact(values, pa.int64()) if pa.types.is_floating(values.type) else values


def _typed_dates(column: Column, seconds: Floats) -> pa.Array:
    """Dates or timestamps as the column had, in the range and precision that Python's own have. Zones become UTC."""
    gaps, sent = np.isnan(seconds), as_arrow(column.values).type
    if ((seconds < _FIRST_SECOND) | (seconds > _LAST_SECOND)).any():
        return decode_feature(FeatureSpec(name=column.name, type="datetime", n_missing=0), seconds)
    times = pa.array(np.rint(np.where(gaps, 0, seconds) * 1e6).astype(np.int64), pa.timestamp("us"), mask=gaps)
    return times.cast(pa.date32() if pa.types.is_date(sent) else pa.timestamp("us", sent.tz and "UTC"))


def _as_sent(reader: FeatureReader, name: str) -> pa.Array | pa.ChunkedArray:
    """A column that the model does not read. Numbers in delimited text become numbers."""
    column = reader.column(name)
    if column.kind == "datetime":
        return _typed_dates(column, to_floats(column.values))
    if column.table.delimiter:
        with contextlib.suppress(InvalidInputError):
            feature = reader.read(column)
            if feature.spec.type == "number" and not feature.spec.unit:
                return _whole_as_integers(decode_feature(feature.spec, feature.values))
    return as_arrow(column.values)
