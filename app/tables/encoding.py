"""New rows into the matrix that a model takes, by the spec that it stored at training."""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from app.errors import InvalidInputError
from app.forest.arrays import Floats, Floats2
from app.forest.examples import Examples
from app.limits import Limits
from app.tables import roles
from app.tables.cells import clean_text, count_of, quote, quote_some
from app.tables.column import Column, in_parallel
from app.tables.dataset import Dataset
from app.tables.dates import parse_date
from app.tables.inference import suggest_column
from app.tables.json_body import JsonBody
from app.tables.levels import LevelIndex
from app.tables.matrix import stack_columns
from app.tables.numbers import EITHER_MARK
from app.tables.options import ReadOptions
from app.tables.quantities import KNOWN_DATES, NUMBERS, drop_missing_numbers
from app.tables.spec import FeatureSpec, TableSpec
from app.tables.table import Table

_MOST_DATE_ROWS = 200  # beyond this, Arrow reads dates faster than Python does


class Encoded(NamedTuple):
    x: Floats2  # (n_rows, n_features)
    ids: pa.Array | None
    warnings: list[str]


class Encoder:
    def __init__(self, spec: TableSpec) -> None:
        self.spec = spec
        self._names = [feature.name for feature in spec.features]
        self._indexes = {feature.name: LevelIndex(feature.levels) for feature in spec.features if feature.levels}
        self._rows = _RowPacker(spec)

    def encode(self, table: Table) -> Encoded:
        self._require(table, self._names)
        columns = in_parallel(lambda feature: self._encode_feature(table, feature), self.spec.features, table.n_rows)
        warnings = [*table.warnings, *(warning for _, warning in columns if warning)]
        if table.blank_rows is not None:
            warnings.append(
                f"Every cell is empty in {count_of(len(table.blank_rows), 'row')}, from "
                f"{table.place(int(table.blank_rows[0]))}. Such a row is taken as all missing values."
            )
        ids = None
        if self.spec.id_column in table.columns:
            ids = roles.read_ids(self.column(table, self.spec.id_column), numeric=self.spec.numeric_ids)
        return Encoded(stack_columns([values for values, _ in columns], table.n_rows), ids, warnings)

    def encode_json(self, body: JsonBody, options: ReadOptions, limits: Limits) -> Encoded:
        """Gives what `encode` gives for the body's table, without building one if every cell is plain."""
        rows = body.rows
        plain = rows and not options.missing_values and not options.date_format
        if plain and len(rows) <= limits.max_rows and len(rows) * body.width() <= limits.max_cells:
            try:
                x = self._rows.pack(rows, body.header)
                if body.is_strict or not np.isinf(x).any():
                    return Encoded(x, self._rows.ids(rows, body.header), [])
            except (LookupError, TypeError, ValueError, OverflowError, struct.error):
                pass  # the table path reads the odd cell, or says what is wrong with it
        return self.encode(body.table(options, limits))

    def encode_labelled(self, table: Table) -> tuple[Dataset, list[str]]:
        """Rows with their true targets, to score the model on."""
        spec = self.spec
        table = table.without_blank_rows()
        self._require(table, [*self._names, spec.target])
        table, y, unlabelled = roles.labelled_rows(table, spec.target, self._encode_target(table))
        x, ids, warnings = self.encode(table)
        weights = None
        if spec.weight_column in table.columns:
            column = self.column(table, spec.weight_column)
            weights = roles.check_weights(column, self._read_like_target(column))
        examples = Examples(x, y, len(spec.classes), spec.n_levels(), weights)
        return Dataset(spec, examples, table.numbers(), ids), warnings + unlabelled

    def column(self, table: Table, name: str) -> Column:
        return Column(table, name, frozenset((*self.spec.missing_values, *(table.options.missing_values or ()))))

    def _encode_feature(self, table: Table, feature: FeatureSpec) -> tuple[Floats, str | None]:
        """The values, and a warning if some are unseen levels."""
        column = self.column(table, feature.name)
        if feature.type == "number":
            return NUMBERS.read_as_trained(column, _presumed_mark(table, feature)), None
        if feature.type == "datetime":
            return KNOWN_DATES.read_as_trained(column, table.options.date_format or feature.date_format), None
        values, unseen = self._indexes[feature.name].match(column)
        if not unseen.any():
            return values, None
        distinct = column.distinct()
        shown = quote_some(dict.fromkeys(distinct.cells[code] for code in np.unique(distinct.codes[unseen]).tolist()))
        return values, (
            f"Column {quote(feature.name)} has values that training never saw, in "
            f"{count_of(int(unseen.sum()), 'row')}: {shown}. They are treated as missing."
        )

    def _encode_target(self, table: Table) -> Floats:
        spec = self.spec
        column = self.column(table, spec.target)
        if spec.task == "regression":
            return roles.check_regression_target(column, self._read_like_target(column))
        y, unseen = LevelIndex(spec.classes).match(column)
        if unseen.any():
            raise column.refuse(
                unseen,
                "unknown_class",
                f"which is not among the model's classes ({quote_some(spec.classes, 10)}). "
                "Remove such rows, or list the value in missing_values to leave them out.",
            )
        return y

    def _read_like_target(self, column: Column) -> Floats:
        as_number = FeatureSpec(name=column.name, type="number", n_missing=0, decimal=self.spec.target_decimal)
        return NUMBERS.read_as_trained(column, _presumed_mark(column.table, as_number))

    def _require(self, table: Table, names: Sequence[str]) -> None:
        if not table.n_rows:
            raise InvalidInputError("empty_table", "The table has no rows. Send one or more.")
        if absent := [name for name in names if name not in table.columns]:
            advice = suggest_column(absent[0], set(table.columns).difference(names))
            raise InvalidInputError(
                "missing_column",
                f"The model needs {'column' if len(absent) == 1 else 'columns'} {quote_some(absent, 10)}, which the "
                f"table lacks. Send null or an empty cell for an unknown value. {advice}".strip(),
            )
        for name in names:
            if name in table.absent_keys:
                raise InvalidInputError(
                    "missing_column",
                    f"The model needs {quote(name)}, but row {table.absent_keys[name]} (counted from 0) lacks that "
                    "key. Send null for an unknown value.",
                )
            if name in table.unusable:
                raise InvalidInputError(
                    "invalid_value", f"Column {quote(name)} holds {table.unusable[name]}, not single values."
                )


def _presumed_mark(table: Table, feature: FeatureSpec) -> str | None:
    """The decimal mark for a cell such as 1,200. None where training and the kind of file suggest different ones."""
    if table.options.decimal:
        return table.options.decimal
    if feature.decimal is None:
        return None if table.delimiter == ";" else "."
    if feature.decimal == "." or table.delimiter not in (",", None):
        return feature.decimal
    if not feature.thousands_points:
        return EITHER_MARK
    return None if table.delimiter else ","


class _RowPacker:
    """Packs JSON rows of numbers, nulls, known levels and ISO dates. It raises a built-in error at anything else."""

    def __init__(self, spec: TableSpec) -> None:
        self._spec = spec
        self._names = [feature.name for feature in spec.features]
        self._by_name = _getter(self._names)
        self._layout = struct.Struct(f"{len(self._names)}d")
        self._has_dates = any(feature.type == "datetime" for feature in spec.features)
        self._numbers = [position for position, feature in enumerate(spec.features) if feature.type == "number"]
        self._converters = [
            (position, _converter(feature, spec.missing_values))
            for position, feature in enumerate(spec.features)
            if feature.type != "number"
        ]

    def pack(self, rows: list[Any], header: list[str] | None) -> Floats2:
        if self._has_dates and len(rows) > _MOST_DATE_ROWS:
            raise ValueError
        pick = self._by_name if header is None else self._by_position(rows, header)
        x = np.empty((len(rows), len(self._names)))
        converters, pack_into, size = self._converters, self._layout.pack_into, self._layout.size
        target, offset = x.data, 0
        for cells in map(pick, rows):
            if converters:
                cells = list(cells)
                for position, convert in converters:
                    cells[position] = convert(cells[position])
            try:
                pack_into(target, offset, *cells)
            except struct.error:
                pack_into(target, offset, *[math.nan if cell is None else cell for cell in cells])
            offset += size
        if self._spec.missing_values:
            x[:, self._numbers] = drop_missing_numbers(x[:, self._numbers], self._spec.missing_values)
        return x

    def ids(self, rows: list[Any], header: list[str] | None) -> pa.Array | None:
        name = self._spec.id_column
        if name is None:
            return None
        if name not in (rows[0] if header is None else header):
            if header is None and any(name in row for row in rows):
                raise KeyError(name)
            return None
        cells = list(map(operator.itemgetter(name if header is None else header.index(name)), rows))
        types = set(map(type, cells))
        if types == {int}:
            return pa.array(cells, pa.int64())
        return pa.array(map(str.strip, cells), pa.string(), size=len(cells))

    def _by_position(self, rows: list[Any], header: list[str]) -> Callable[[Any], Sequence[Any]]:
        if set(map(type, rows)) != {list} or set(map(len, rows)) != {len(header)}:
            raise ValueError
        if header == self._names:
            return tuple
        positions = {name: position for position, name in enumerate(header)}
        if len(positions) < len(header):
            raise ValueError
        return _getter([positions[name] for name in self._names])


def _getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    first = keys[0]
    return operator.itemgetter(*keys) if len(keys) > 1 else lambda row: (row[first],)


def _converter(feature: FeatureSpec, missing: Sequence[str]) -> Callable[[Any], float]:
    if feature.type == "category":
        positions: dict[Any, float] = {level: float(position) for position, level in enumerate(feature.levels)}
        return (positions | {None: math.nan}).__getitem__

    def seconds(cell: Any) -> float:
        if cell is None:
            return math.nan
        if cell in missing or cell != clean_text(str(cell)) or (found := parse_date(cell, date_format)) is None:
            raise ValueError
        return found

    date_format = feature.date_format or ""
    return seconds
