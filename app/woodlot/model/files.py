"""A model as two files: one with all that prediction needs, and its training table."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import TypeAdapter

from woodlot.ensemble.ensemble import Blend, Ensemble, Member
from woodlot.errors import ConflictError
from woodlot.forest.archive import bags_from_arrays, bags_to_arrays, to_arrays
from woodlot.forest.arrays import Bytes2, Floats
from woodlot.forest.examples import Examples
from woodlot.forest.loading import load_forest
from woodlot.forest.params import ForestParams
from woodlot.forest.workers import SERIAL, Workers
from woodlot.model.array_file import Arrays, DamagedFileError, NewerFormatError, read_arrays, write_arrays
from woodlot.model.blend_file import blend_contents, blends_from
from woodlot.model.info import ModelInfo
from woodlot.model.stored import Stored
from woodlot.model.training import class_counts
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

Facts = dict[str, Any]

LABELS = ("ids", "group_labels")  # a dataset's Arrow arrays

_PARAMS = TypeAdapter(ForestParams)


class ModelFile(NamedTuple):
    info: ModelInfo | None  # format 1 has none
    spec: TableSpec
    ensemble: Ensemble
    stored: Stored | None  # for a model that has no table


def write_model(path: Path, model: Model) -> None:
    write_arrays(path, *model_contents(model, model.stored))


def read_model(path: Path, workers: Workers = SERIAL) -> ModelFile:
    """All but the bags, which can be larger than the trees."""
    return model_from(*_read(path, lambda name: not is_bag(name), workers), workers)


def read_bags(path: Path) -> list[Bytes2]:
    return [bags_from_arrays(arrays) for arrays in member_arrays(*_read(path, is_bag))]


def model_contents(model: Model, stored: Stored | None) -> tuple[Facts, Arrays]:
    """With the bags, or else with what is stored in their place."""
    members = model.ensemble.members
    blends, arrays = blend_contents([model.ensemble.blend, *model.ensemble.fold_blends])
    for number, member in enumerate(members):
        own = {name: array for name, array in to_arrays(member.forest, model.workers).items() if not is_bag(name)}
        own |= {"covers": _compact_covers(stored.covers[number])} if stored else bags_to_arrays(model.bags[number])
        # The first member's arrays have plain names, as in format 1.
        arrays |= {f"{number}/{name}" if number else name: array for name, array in own.items()}
    info = model.info
    if info.classes and not info.class_counts:  # format 1 did not store them
        info = info.model_copy(update={"class_counts": class_counts(model.dataset)})
    facts = {
        "info": info.model_dump(mode="json", include=set(ModelInfo.model_fields)),
        "spec": model.spec,
        "members": [{"params": asdict(member.params), "direction": member.direction} for member in members],
        "blends": blends,
        "figures": stored and stored.figures.model_dump(mode="json"),
    }
    return facts, arrays | (stored.arrays() if stored else {})


def model_from(facts: Facts, arrays: Arrays, workers: Workers) -> ModelFile:
    members, by_member = [], member_arrays(facts, arrays)
    for member, own in zip(_member_facts(facts), by_member, strict=True):
        forest = load_forest({name: array for name, array in own.items() if not is_bag(name)}, workers)
        direction = None if member["direction"] is None else tuple(map(float, member["direction"]))
        members.append(Member(forest, _PARAMS.validate_python(member["params"]), direction))
    blend, *fold_blends = blends_from(facts["blends"], arrays) if "blends" in facts else [Blend()]
    spec, stored = TableSpec.model_validate(facts["spec"]), None
    if facts.get("figures") is not None:
        stored = Stored.read(facts["figures"], [own["covers"].astype(float) for own in by_member], arrays, spec)
    info = ModelInfo.model_validate(facts["info"]) if "info" in facts else None
    return ModelFile(info, spec, Ensemble(tuple(members), blend, tuple(fold_blends)), stored)


def member_arrays(facts: Facts, arrays: Arrays) -> list[Arrays]:
    by_owner = defaultdict[str, Arrays](dict)
    for name, array in arrays.items():
        owner, _, own_name = name.rpartition("/")
        by_owner[owner or "0"][own_name] = array
    return [by_owner[str(number)] for number in range(len(_member_facts(facts)))]


def is_bag(name: str) -> bool:
    return name.endswith(("in_bag", "in_bag_shape"))


def _compact_covers(weights: Floats) -> NDArray[Any]:
    """Without row or class weights they are counts, which take fewer bytes."""
    counts = weights.astype(np.min_scalar_type(int(weights.max())))
    return counts if (counts == weights).all() else weights


def _member_facts(facts: Mapping[str, Any]) -> list[dict[str, Any]]:
    return (
        list(facts["members"]) if "members" in facts else [{"params": facts["params"], "direction": None}]
    )  # format 1


def write_table(path: Path, dataset: Dataset) -> None:
    labels = {name: getattr(dataset, name) for name in LABELS}
    arrays = table_arrays(dataset) | {name: _arrow_stream(own) for name, own in labels.items() if own is not None}
    write_arrays(path, {"spec": dataset.spec}, arrays)


def read_table(path: Path) -> Dataset:
    facts, arrays = _read(path)
    streams = {name: pa.ipc.open_stream(pa.py_buffer(arrays[name])) for name in LABELS if name in arrays}
    labels = {name: stream.read_next_batch()["ids"] for name, stream in streams.items()}
    return table_from(TableSpec.model_validate(facts["spec"]), arrays, labels)


def table_arrays(dataset: Dataset) -> Arrays:
    examples = dataset.examples
    arrays = {
        "x": examples.x,
        "y": examples.y,
        "weights": examples.weights,
        "groups": examples.groups,
        "row_numbers": dataset.row_numbers,
        "times": dataset.times,
    }
    return {name: array for name, array in arrays.items() if array is not None}


def table_from(spec: TableSpec, arrays: Arrays, labels: Mapping[str, pa.Array]) -> Dataset:
    examples = Examples(
        arrays["x"], arrays["y"], len(spec.classes), spec.n_levels(), arrays.get("weights"), arrays.get("groups")
    )
    return Dataset(spec, examples, arrays["row_numbers"], times=arrays.get("times"), **labels)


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


def _read(
    path: Path, is_wanted: Callable[[str], bool] = bool, workers: Workers = SERIAL
) -> tuple[dict[str, Any], Arrays]:
    try:
        return read_arrays(path, is_wanted, workers)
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
