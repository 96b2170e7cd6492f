"""A model as two files: one with all that prediction needs, and its training table."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from woodlot.errors import ConflictError
from woodlot.forest.archive import bags_from_arrays, bags_to_arrays, from_arrays, to_arrays
from woodlot.forest.arrays import Bytes2
from woodlot.forest.examples import Examples
from woodlot.forest.params import ForestParams
from woodlot.forest.workers import SERIAL, Workers
from woodlot.model.array_file import Arrays, DamagedFileError, NewerFormatError, read_arrays, write_arrays
from woodlot.model.ensemble import Ensemble, Member
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec

_PARAMS = TypeAdapter(ForestParams)
_BAG_ARRAYS = ("in_bag", "in_bag_shape")


class ModelFile(NamedTuple):
    info: ModelInfo | None  # format 1 has none
    spec: TableSpec
    ensemble: Ensemble


def write_model(path: Path, model: Model) -> None:
    members, arrays = model.ensemble.members, Arrays()
    for number, (member, bags) in enumerate(zip(members, model.bags, strict=True)):
        arrays |= _named(number, to_arrays(member.forest) | bags_to_arrays(bags))
    facts = {
        "info": model.info.model_dump(mode="json", include=set(ModelInfo.model_fields)),
        "spec": model.spec.model_dump(),
        "members": [{"params": asdict(member.params), "weight": member.weight} for member in members],
    }
    write_arrays(path, facts, arrays)


def read_model(path: Path, workers: Workers = SERIAL) -> ModelFile:
    """All but the bags, which can be larger than the trees."""
    facts, arrays = _read(path, lambda name: not name.endswith(_BAG_ARRAYS))
    members = []
    for number, member in enumerate(_member_facts(facts)):
        own = _of_member(number, arrays)
        own |= bags_to_arrays(np.empty((len(own["roots"]) - 1, 0), np.uint8))
        members.append(Member(from_arrays(own, workers), _PARAMS.validate_python(member["params"]), member["weight"]))
    info = ModelInfo.model_validate(facts["info"]) if "info" in facts else None
    return ModelFile(info, TableSpec.model_validate(facts["spec"]), Ensemble(tuple(members)))


def read_bags(path: Path) -> list[Bytes2]:
    facts, arrays = _read(path, lambda name: name.endswith(_BAG_ARRAYS))
    return [bags_from_arrays(_of_member(number, arrays)) for number in range(len(_member_facts(facts)))]


def _member_facts(facts: Mapping[str, Any]) -> list[dict[str, Any]]:
    return list(facts["members"]) if "members" in facts else [{"params": facts["params"], "weight": 1.0}]  # format 1


def _named(member: int, arrays: Arrays) -> Arrays:
    """The first member's arrays have plain names, as in format 1."""
    return {f"{member or ''}/{name}".lstrip("/"): array for name, array in arrays.items()}


def _of_member(member: int, arrays: Arrays) -> Arrays:
    parts = {name: name.rpartition("/") for name in arrays}
    return {own: arrays[name] for name, (owner, _, own) in parts.items() if owner == str(member or "")}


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
    write_arrays(path, facts, {name: array for name, array in arrays.items() if array is not None})


def read_table(path: Path) -> Dataset:
    facts, arrays = _read(path)
    examples = Examples(
        arrays["x"], arrays["y"], facts["n_classes"], arrays["n_levels"], arrays.get("weights"), arrays.get("groups")
    )
    ids = pa.ipc.open_stream(pa.py_buffer(arrays["ids"])).read_next_batch()["ids"] if "ids" in arrays else None
    return Dataset(TableSpec.model_validate(facts["spec"]), examples, arrays["row_numbers"], ids)


def read_table_of(path: Path, info: ModelInfo, spec: TableSpec) -> Dataset:
    """It may have more features than the model: a selection's model shares the table of its parent."""
    table = read_table(path)
    same_rows = (table.examples.n_rows, table.spec.classes) == (info.n_rows, spec.classes)
    if not same_rows or not set(table.spec.features) >= set(spec.features):
        raise _damaged(path, "belongs to another model")
    return table


def _arrow_stream(ids: pa.Array) -> Any:
    batch, sink = pa.record_batch({"ids": ids}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _read(path: Path, is_wanted: Callable[[str], bool] = bool) -> tuple[dict[str, Any], Arrays]:
    try:
        return read_arrays(path, is_wanted)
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
