"""A result as a flat table. Its fields may be arrays, as a model makes them, or lists, as they come from JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from woodlot.errors import InvalidInputError
from woodlot.results import Labels, Result, to_json
from woodlot.tables.cells import label_text

Columns = Iterator[tuple[str, Any]]

# Fields with an entry for each row, and the name of their column. One with several values a row gets a column for each.
_BY_ROW = {
    "rows": "row",
    "ids": "id",
    "values": "value",
    "actual": "actual",
    "predictions": "prediction",
    "probabilities": "probability",
    "margins": "margin",
    "quantiles": "quantile",
    "intervals": "interval",
    "contributions": "contribution",
    "matrix": "proximity",
    "neighbors": "neighbor",
    "neighbor_ids": "neighbor_id",
    "proximities": "proximity",
    "scores": "score",
    "labels": "label",
    "coordinates": "axis",
    "clusters": "cluster",
}
_LISTS_OF_OBJECTS = ("features", "metrics", "segments", "nodes")


def as_table(result: Result, field: str | None) -> pa.Table:
    fields = result.fields
    if field is not None:
        if field not in result or not _lists_objects(result[field]):
            raise InvalidInputError("invalid_option", f"The result has no field {field!r} that lists objects.")
        columns = _object_columns(result[field], fields.get("classes"))
    elif isinstance(fields.get("rows"), pa.Table):
        return fields["rows"]
    elif (objects := _main_objects(result)) is not None:
        columns = _object_columns(objects, fields.get("classes"))
    elif fields.keys() & _BY_ROW:
        columns = _row_columns(result)
    else:
        columns = ((name, [result[name]]) for name in result if not isinstance(result[name], list | dict))
    pairs = list(columns)
    return pa.table([_array(cells) for _, cells in pairs], [name for name, _ in pairs])


def _row_columns(result: Result) -> Columns:
    fields, id_column = result.fields, result.naming[0]
    columns: list[tuple[str, Any]] = []
    for field, name in _BY_ROW.items():
        if (values := fields.get(field)) is None:
            continue
        if field == "contributions":
            baseline = np.broadcast_to(fields["baseline"], (len(values), *np.shape(fields["baseline"])))
            columns += _spread("baseline", baseline, [fields.get("classes")])
        columns += _spread(name, values, _axes(result, field))
    id_name = id_column if id_column and id_column not in dict(columns) else "id"
    return ((id_name if name == "id" else name, cells) for name, cells in columns)


def _axes(result: Result, field: str) -> list[Sequence[Any] | None]:
    """What the positions within one row's entry stand for. With None, they are counted from 1."""
    fields = result.fields
    if field == "contributions":
        return [fields["features"], fields.get("classes")]
    named = {
        "predictions": fields.get("classes"),
        "probabilities": fields.get("classes"),
        "quantiles": [str(float(level)) for level in result.naming[1]],
        "intervals": ["low", "high"],
        "matrix": fields.get("columns"),
    }
    return [named.get(field)]


def _spread(name: str, values: Any, axes: Sequence[Sequence[Any] | None]) -> Columns:
    """A column for each position within a row's entry."""
    if isinstance(values, list):
        first = next((entry for entry in values if entry is not None), None)
        if isinstance(first, list | np.ndarray):
            values = [[None] * len(first) if entry is None else entry for entry in values]
            for position, cells in enumerate(zip(*values, strict=True)):
                yield from _spread(_part_name(name, axes[0], position), list(cells), axes[1:])
            return
    if isinstance(values, np.ndarray) and values.ndim > 1:
        for position in range(values.shape[1]):
            yield from _spread(_part_name(name, axes[0], position), values[:, position], axes[1:])
    else:
        yield name, values


def _part_name(name: str, labels: Sequence[Any] | None, position: int) -> str:
    label = position + 1 if labels is None or not len(labels) else labels[position]
    return f"{name}_{label_text(label.item() if isinstance(label, np.generic) else label)}"


def _lists_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _main_objects(result: Result) -> list[dict[str, Any]] | None:
    if "roc" in result:
        points: dict[float, dict[str, Any]] = {}
        for point in (*result.roc, *result.precision_recall):
            points.setdefault(np.inf if point.threshold is None else point.threshold, {}).update(point)
        return [points[threshold] for threshold in sorted(points, reverse=True)]
    if "prototypes" in result:
        return [{"label": one.label, "row": one.row, **each} for one in result.prototypes for each in one.features]
    return next((result[name] for name in _LISTS_OF_OBJECTS if name in result and _lists_objects(result[name])), None)


def _object_columns(objects: Sequence[dict[str, Any]], classes: Sequence[Any] | None) -> Columns:
    for name in dict.fromkeys(name for each in objects for name in each):
        cells = [each.get(name) for each in objects]
        yield from _spread(name, cells, [classes]) if name == "by_class" else [(name, cells)]


def _array(cells: Any) -> pa.Array:
    """NaN becomes null, as in JSON. Cells that share no flat type become text, which CSV can hold too."""
    if isinstance(cells, Labels):
        return pa.array(cells)
    if isinstance(cells, pa.Array):
        return cells
    types = set(map(type, cells)) - {type(None)} if isinstance(cells, list) else set()
    if any(issubclass(each, list | dict) for each in types) or (len(types) > 1 and types & {str, bool}):
        cells = [cell if cell is None or isinstance(cell, str) else to_json(cell).decode() for cell in cells]
    return pa.array(cells, from_pandas=True)
