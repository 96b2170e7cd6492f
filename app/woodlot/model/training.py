"""From a table to a model, in two steps: a quick outline that refuses bad requests, and the fit, which may wait."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from woodlot.diagnostics.copies import keep_copies_together
from woodlot.ensemble.ensemble import Ensemble, Member
from woodlot.forest.archive import ENGINE_VERSION
from woodlot.forest.arrays import Bytes2, Floats2
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import rank
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import ForestOptions, describe
from woodlot.limits import Limits
from woodlot.model.contrast import supervised
from woodlot.model.info import FeatureInfo, ModelInfo
from woodlot.model.options import (
    CHOSEN,
    LONGEST_NAME,
    ModelOptions,
    TrainOptions,
    beside_forest,
    default_preset,
    given_options,
)
from woodlot.model.presets.fitting import Fitter
from woodlot.search.compute import Compute
from woodlot.search.later_rows import LaterRows, try_later_rows
from woodlot.search.plans import Plan
from woodlot.tables.dataset import Dataset
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.spec import TableSpec

_OWN_FIELDS = {"id", "created_at", "oob", "expected_error", "engine_version", "timings", "search"}


class Run(NamedTuple):
    """What a fit may use."""

    workers: Workers
    limits: Limits
    compute: Compute
    on_progress: Callable[[float], None]  # takes the share done, from any thread, and cancels by raising


class Fit(NamedTuple):
    info: ModelInfo
    dataset: Dataset
    ensemble: Ensemble
    bags: Sequence[Bytes2]  # each member's
    later: LaterRows | None
    oob_outputs: Floats2 | None  # if the preset has them at hand


def prepare(table: Source, options: TrainOptions, limits: Limits, file_name: str | None) -> tuple[ModelInfo, Dataset]:
    """Read a table, and outline the model that it is to give."""
    timings: dict[str, float] = {}
    with timed(timings, "read"):
        dataset, warnings = build_dataset(read_table(table, options, limits), options, limits)
        dataset, about_copies = keep_copies_together(dataset, options.group_column != "none")
    name = options.name or (file_name or options.target or options.task)[:LONGEST_NAME]
    return outline(dataset, options, limits, warnings + about_copies, name=name, timings=timings), dataset


def outline(
    dataset: Dataset, options: ForestOptions, limits: Limits, warnings: Sequence[str], **fields: Any
) -> ModelInfo:
    """It settles all that the fit depends on, the seed too, so that a fit can be repeated after a crash."""
    given, spec = given_options(options), dataset.spec
    preset = (options.preset or default_preset(given, spec)) if isinstance(options, ModelOptions) else "classic"
    seed = secrets.randbits(32) if options.random_state is None else options.random_state
    given |= {"task": spec.task, "preset": preset, "random_state": seed} | (
        {"target": spec.target} if spec.target else {}
    )
    learned = supervised(dataset, seed)
    fields = {"kind": "train", **fields, **_fields(given, dataset, learned, Fitter(given, learned, limits).usual)}
    fields |= spec_fields(spec)
    return ModelInfo(options=given, preset=preset, warnings=warnings, table_warnings=warnings, **fields)


def outline_child(parent: ModelInfo, plan: Plan, name: str | None) -> ModelInfo:
    inherited = parent.model_dump(include=ModelInfo.model_fields.keys() - _OWN_FIELDS)
    own = {"kind": plan.kind, "parent_id": parent.id, "warnings": parent.table_warnings}
    return ModelInfo(**inherited | own | {"name": parent.name if name is None else name})


def training_bytes(info: ModelInfo, dataset: Dataset, limits: Limits, n_threads: int) -> int:
    """About the most memory that `fit` takes, with the table."""
    learned = supervised(dataset, info.options["random_state"])
    tables = dataset.examples.x.nbytes + (0 if learned is dataset else learned.examples.x.nbytes)
    return tables + Fitter(info.options, learned, limits).estimate_bytes(n_threads)


def fit(info: ModelInfo, dataset: Dataset, run: Run, grown: Member | None = None) -> Fit:
    """`grown` is the forest, with its bags, if a search has made it already."""
    timings, learned = dict(info.timings), supervised(dataset, info.options["random_state"])
    fitter = Fitter(info.options, learned, run.limits)
    with timed(timings, "rank"):
        ranked = rank(learned.examples, run.workers)
    with timed(timings, "grow"):
        later = try_later_rows(learned, ranked, fitter.probe, run.compute, lambda _: run.on_progress(0))
        split = later.fold if later else None
        fitted = fitter.fit(ranked, split, run.compute, run.workers, run.on_progress, grown)
    if later and fitted.later_outputs is not None:
        later = later._replace(outputs=fitted.later_outputs)
    fields = _fields(info.options, dataset, learned, fitted.ensemble.members[0].params) | {
        **({} if info.kind in ("train", "retrain") else spec_fields(dataset.spec)),  # a search may drop features
        "trials": fitted.trials if grown is None else info.trials,
        "warnings": tuple(dict.fromkeys([*info.warnings, *run.compute.warnings])),
        "engine_version": ENGINE_VERSION,
        "timings": timings,
    }
    return Fit(info.model_copy(update=fields), dataset, fitted.ensemble, fitted.bags, later, fitted.oob_outputs)


@contextmanager
def timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(timings.get(stage, 0) + time.perf_counter() - start, 6)


def _fields(options: Mapping[str, Any], dataset: Dataset, learned: Dataset, main: ForestParams) -> dict[str, Any]:
    params = describe(main, learned) | beside_forest(options)
    if options["preset"] == "best":  # its forests differ in these
        params |= {name: None for name in CHOSEN if options.get(name) is None}
    counts = {"n_rows": dataset.examples.n_rows, "class_counts": class_counts(dataset)}
    return counts | {"params": params}


def spec_fields(spec: TableSpec) -> dict[str, Any]:
    """What a model's info repeats of its column spec."""
    copied = ("task", "target", "classes", "ignored", "id_column", "weight_column", "group_column", "time_column")
    features = tuple(FeatureInfo(each.name, each.type, each.n_missing) for each in spec.features)
    return {name: getattr(spec, name) for name in copied} | {"features": features}


def class_counts(dataset: Dataset) -> tuple[int, ...]:
    n_classes = dataset.examples.n_classes
    return tuple(np.bincount(dataset.examples.y.astype(np.int64), minlength=n_classes).tolist()) if n_classes else ()
