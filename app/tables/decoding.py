"""Encoded values back into the user's terms."""

import numpy as np
import pyarrow as pa

from app.errors import InvalidInputError
from app.forest.arrays import Floats, Floats2
from app.tables.cells import Cell, date_text, label_text
from app.tables.column import Column, to_floats
from app.tables.dataset import Dataset
from app.tables.encoding import Encoder
from app.tables.features import FeatureReader
from app.tables.levels import LevelIndex
from app.tables.spec import FeatureSpec, Label, TableSpec
from app.tables.table import Table, as_arrow


def decode_feature(feature: FeatureSpec, values: Floats) -> pa.Array:
    """Levels in their own type, dates as ISO text, and null for NaN."""
    if feature.type == "category":
        return _take_labels(feature.levels, values)
    gaps = np.isnan(values)
    if feature.type == "number":
        return pa.array(values, mask=gaps)
    instants, positions = np.unique(np.where(gaps, 0, values), return_inverse=True)
    return pa.array(map(date_text, instants.tolist()), pa.string()).take(pa.array(positions, mask=gaps))


def decode_values(feature: FeatureSpec, values: Floats) -> list[Cell]:
    cells: list[Cell] = decode_feature(feature, np.asarray(values, np.float64)).to_pylist()
    return cells


def decode_table(spec: TableSpec, x: Floats2) -> pa.Table:
    return pa.table(_decode_features(spec, x))


def decode_target(spec: TableSpec, y: Floats) -> pa.Array:
    """Class numbers as labels, or a regression target as it is. Null for NaN, and for a class below 0."""
    return _take_labels(spec.classes, y) if spec.classes else pa.array(y, mask=np.isnan(y))


def decode_dataset(dataset: Dataset, x: Floats2) -> pa.Table:
    """What a model kept of its training table, in the upload's column order, with `x` for the features."""
    spec, examples = dataset.spec, dataset.examples
    kept = {spec.id_column: dataset.ids, spec.weight_column: examples.weights}
    columns = {name: values for name, values in kept.items() if name and values is not None}
    columns |= _decode_features(spec, x) | {spec.target: decode_target(spec, examples.y)}
    return pa.table({name: columns[name] for name in spec.columns or columns if name in columns})


def fill_gaps(table: Table, spec: TableSpec, x: Floats2, x_filled: Floats2) -> pa.Table:
    """The table that `x` encodes, with the gaps in its features taken from `x_filled`."""
    encoder = Encoder(spec)
    table = encoder.with_model_names(table)
    reader = FeatureReader(table)
    filled = _decode_features(spec, np.where(np.isnan(x), x_filled, x))
    for feature in spec.features:
        if feature.type == "category":
            filled[feature.name] = _keep_unseen(encoder.column(table, feature.name), feature, filled[feature.name])
    return pa.table({name: filled[name] if name in filled else _as_sent(reader, name) for name in table.columns})


def _decode_features(spec: TableSpec, x: Floats2) -> dict[str, pa.Array]:
    return {feature.name: decode_feature(feature, x[:, position]) for position, feature in enumerate(spec.features)}


def _take_labels(labels: tuple[Label, ...], positions: Floats) -> pa.Array:
    gaps = ~(positions >= 0)
    return pa.array(labels).take(pa.array(np.where(gaps, 0, positions).astype(np.int64), mask=gaps))


def _keep_unseen(column: Column, feature: FeatureSpec, decoded: pa.Array) -> pa.Array:
    """An unseen level is encoded as missing, but it is no gap."""
    _, unseen = LevelIndex(feature.levels).match(column)
    if not unseen.any():
        return decoded
    distinct, cells = column.distinct(), decoded.to_pylist()
    for row in np.flatnonzero(unseen).tolist():
        cells[row] = distinct.cells[distinct.codes[row]]
    if set(map(type, cells)) <= {int, float, type(None)} and all(abs(cell or 0) < 1 << 53 for cell in cells):
        return pa.array(cells)
    return pa.array([None if cell is None else label_text(cell) for cell in cells], pa.string())


def _as_sent(reader: FeatureReader, name: str) -> pa.Array | pa.ChunkedArray:
    """A column that the model does not read. Numbers in delimited text become numbers."""
    column = reader.column(name)
    if column.kind == "datetime":
        return decode_feature(FeatureSpec(name=name, type="datetime", n_missing=0), to_floats(column.values))
    if column.table.delimiter:
        try:
            feature = reader.read(column)
        except InvalidInputError:
            return column.values
        if feature.spec.type == "number":
            numbers = decode_feature(feature.spec, feature.values)
            try:
                return numbers.cast(pa.int64())
            except pa.ArrowInvalid:
                return numbers
    return as_arrow(column.values)
