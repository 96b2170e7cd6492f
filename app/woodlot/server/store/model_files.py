"""A model as two files: its forest, which is all that prediction needs, and its training table."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from woodlot.errors import ConflictError
from woodlot.forest.archive import ENGINE_VERSION, from_arrays, to_arrays
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.workers import SERIAL, Workers
from woodlot.model.model import Model
from woodlot.server.store.array_file import Arrays, DamagedFileError, NewerFormatError, read_arrays, write_arrays
from woodlot.server.store.errors import disk_errors
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec


class ForestFile(NamedTuple):
    spec: TableSpec
    params: ForestParams
    forest: Forest


def write_forest(path: Path, model: Model) -> None:
    facts = {"engine_version": ENGINE_VERSION, "spec": model.spec.model_dump(), "params": asdict(model.params)}
    with disk_errors():
        write_arrays(path, facts, to_arrays(model.forest))


def read_forest(path: Path, workers: Workers = SERIAL) -> ForestFile:
    facts, arrays = _read(path)
    spec, params = TableSpec.model_validate(facts["spec"]), params_from_json(facts["params"])
    return ForestFile(spec, params, from_arrays(arrays, workers))


def params_from_json(fields: Mapping[str, Any]) -> ForestParams:
    params = ForestParams(**fields)
    return params if params.class_weight is None else replace(params, class_weight=tuple(params.class_weight))


def write_table(path: Path, dataset: Dataset) -> None:
    examples = dataset.examples
    arrays = {
        "x": examples.x,
        "y": examples.y,
        "n_levels": examples.n_levels,
        "weights": examples.weights,
        "groups": examples.groups,
        "row_numbers": dataset.row_numbers,
        "ids": None if dataset.ids is None else _arrow_stream(dataset.ids),
    }
    facts = {"spec": dataset.spec.model_dump(), "n_classes": examples.n_classes}
    with disk_errors():
        write_arrays(path, facts, {name: array for name, array in arrays.items() if array is not None})


def read_table(path: Path) -> Dataset:
    facts, arrays = _read(path)
    examples = Examples(
        arrays["x"], arrays["y"], facts["n_classes"], arrays["n_levels"], arrays.get("weights"), arrays.get("groups")
    )
    ids = pa.ipc.open_stream(pa.py_buffer(arrays["ids"])).read_next_batch()["ids"] if "ids" in arrays else None
    return Dataset(TableSpec.model_validate(facts["spec"]), examples, arrays["row_numbers"], ids)


def read_table_of(path: Path, stored: ForestFile) -> Dataset:
    """The table with only the forest's features: a selection's model shares the table of its parent."""
    table, spec = read_table(path), stored.spec
    positions = {feature: position for position, feature in enumerate(table.spec.features)}
    same_rows = (table.examples.n_rows, table.spec.classes) == (stored.forest.in_bag.shape[1], spec.classes)
    if not same_rows or not positions.keys() >= set(spec.features):
        raise _damaged(path, "belongs to another model")
    if spec.features == table.spec.features:
        return replace(table, spec=spec)
    kept = np.array([positions[feature] for feature in spec.features])
    return replace(table, spec=spec, examples=table.examples.take_features(kept))


def _arrow_stream(ids: pa.Array) -> Any:
    batch, sink = pa.record_batch({"ids": ids}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _read(path: Path) -> tuple[dict[str, Any], Arrays]:
    try:
        with disk_errors():
            return read_arrays(path)
    except DamagedFileError as error:
        raise _damaged(path, str(error)) from error
    except NewerFormatError as error:
        detail = f"Model {path.parent.name} was stored by a later release of Woodlot. Upgrade this server to use it."
        raise ConflictError("model_too_new", detail) from error


def _damaged(path: Path, fault: str) -> ConflictError:
    return ConflictError(
        "model_damaged",
        f"Model {path.parent.name} is damaged: its file {path.name} {fault}. "
        "Restore the model's folder from a backup, or delete the model and train it again.",
    )
