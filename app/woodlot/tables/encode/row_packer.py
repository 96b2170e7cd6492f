"""The fast way from JSON rows to a model's matrix, with no columns in between."""

import math
import operator
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from woodlot.forest.arrays import Floats2
from woodlot.tables.cells import clean_text
from woodlot.tables.dates import NO_ORDER, parse_date
from woodlot.tables.infer.quantities import drop_missing_numbers
from woodlot.tables.spec import FeatureSpec, TableSpec

NOT_PLAIN = (LookupError, TypeError, ValueError, OverflowError, struct.error)

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?", re.ASCII)
_MOST_DATE_ROWS = 200  # beyond this, Arrow reads dates faster than Python does


class RowPacker:
    """Packs JSON rows of numbers, nulls, known levels and ISO dates. Anything else raises one of NOT_PLAIN."""

    def __init__(self, spec: TableSpec) -> None:
        self._spec = spec
        self._names = [feature.name for feature in spec.features]
        self._by_name = _getter(self._names)
        self._layout = struct.Struct(f"{len(self._names)}d")
        self._has_dates = any(feature.type == "datetime" for feature in spec.features)
        self._numbers = [position for position, feature in enumerate(spec.features) if feature.type == "number"]
        others = [(position, each) for position, each in enumerate(spec.features) if each.type != "number"]
        self._converters = [(position, _converter(each, spec.missing_values)) for position, each in others]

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
        if (name := self._spec.id_column) is None:
            return None
        if name not in (rows[0] if header is None else header):
            others = set(header or set().union(*rows)).difference(self._names)
            if any(clean_text(str(each)).casefold() == name.casefold() for each in others):
                raise KeyError(name)
            return None
        cells = list(map(operator.itemgetter(name if header is None else header.index(name)), rows))
        if set(map(type, cells)) == {int}:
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
    return operator.itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)


def _converter(feature: FeatureSpec, missing: Sequence[str]) -> Callable[[Any], float]:
    if feature.type == "category":
        positions: dict[Any, float] = {level: float(position) for position, level in enumerate(feature.levels)}
        return (positions | {None: positions.get(feature.gap_level, math.nan)}).__getitem__

    def seconds(cell: Any) -> float:
        if cell is None:
            return math.nan
        is_plain = cell not in missing and _ISO_DATE.fullmatch(cell)
        if not is_plain or (found := parse_date(cell, feature.date_format or NO_ORDER)) is None:
            raise ValueError
        return found

    return seconds
