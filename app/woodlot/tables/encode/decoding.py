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
from woodlot.tables.spec import FeatureSpec, Label, TableSpec
from woodlot.tables.table import Table
from woodlot.tables.values import as_arrow, to_values

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999


def decode_feature(feature: FeatureSpec, values: Floats) -> pa.Array:
    """Levels in their own type, dates as ISO text, and null for NaN."""
    if feature.type == "category":
        return take_labels(feature.levels, values)
    gaps = np.isnan(values)
    if feature.type == "number":
        return pa.array(values, mask=gaps)
    instants, positions = np.unique(np.where(gaps, 0, values), return_inverse=True)
    return pa.array(map(date_text, instants.tolist()), pa.string()).take(pa.array(positions, mask=gaps))


def decode_values(feature: FeatureSpec, values: Floats) -> list[Cell]:
    cells: list[Cell] = decode_feature(feature, np.asarray(values, np.float64)).to_pylist()
    return cells


def decode_target(spec: TableSpec, y: Floats) -> pa.Array:
    """Class numbers as labels, or a regression target as it is. Null for NaN, and for a class below 0."""
    return take_labels(spec.classes, y) if spec.classes else pa.array(y, mask=np.isnan(y))


def decode_dataset(dataset: Dataset, x: Floats2) -> pa.Table:
    """What a model kept of its training table, in the upload's column order, with `x` for the features."""
    spec, examples = dataset.spec, dataset.examples
    columns = {} if spec.target is None else {spec.target: decode_target(spec, examples.y)}
    columns |= {feature.name: decode_feature(feature, x[:, position]) for position, feature in enumerate(spec.features)}
    if spec.weight_column and examples.weights is not None:
        columns[spec.weight_column] = pa.array(examples.weights)
    if spec.id_column and dataset.ids is not None:
        columns[spec.id_column] = dataset.ids
    return pa.table({name: _whole_as_integers(columns[name]) for name in spec.columns or columns if name in columns})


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
        return with_unseen(column, feature.levels, values)
    decoded = decode_feature(feature, values)
    return decoded if pa.types.is_floating(as_arrow(column.values).type) else _whole_as_integers(decoded)


def with_unseen(column: Column, levels: tuple[Label, ...], positions: Floats) -> pa.ChunkedArray:
    """The levels at those positions, but the column's own cell where that is none of them."""
    decoded, (_, unseen) = take_labels(levels, positions), LevelIndex(levels).match(column)
    if not unseen.any():
        return pa.chunked_array([decoded])
    sent = np.array(column.distinct().cells, object)[column.distinct().codes]
    return as_arrow(to_values(np.where(unseen, sent, np.array(decoded.to_pylist(), object)).tolist()))


def _whole_as_integers(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.int64()) if pa.types.is_floating(values.type) else values
    except pa.ArrowInvalid:
        return values


def _typed_dates(column: Column, seconds: Floats) -> pa.Array:
    """Dates or timestamps as the column had, in the range and precision that Python's own have. Zones become UTC."""
    gaps, sent = np.isnan(seconds), as_arrow(column.values).type
    if ((seconds < _FIRST_SECOND) | (seconds > _LAST_SECOND)).any():
        return decode_feature(FeatureSpec(name=column.name, type="datetime", n_missing=0), seconds)
    microseconds = np.rint(np.where(gaps, 0, seconds) * 1e6).astype(np.int64)
    if pa.types.is_date(sent):
        return pa.array(microseconds, pa.timestamp("us"), mask=gaps).cast(pa.date32())
    return pa.array(microseconds, pa.timestamp("us", sent.tz and "UTC"), mask=gaps)


def take_labels(labels: tuple[Label, ...], positions: Floats) -> pa.Array:
    gaps, array = ~(positions >= 0), pa.array(labels)
    taken = pa.array(np.where(gaps, 0, positions).astype(np.int64), mask=gaps)
    if pa.types.is_string(array.type):
        claim_memory(f"labels {id(labels)}", 4 * (pc.sum(pc.binary_length(array).take(taken)).as_py() or 0))
    return array.take(taken)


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
