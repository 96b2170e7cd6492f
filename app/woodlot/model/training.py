"""From a table to a model, in two steps: a quick outline that refuses bad requests, and the fit, which may wait."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import Field

from woodlot.diagnostics.copies import keep_copies_together
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.ensemble.ensemble import Ensemble, Member
from woodlot.forest.archive import ENGINE_VERSION
from woodlot.forest.arrays import Bytes2
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import rank
from woodlot.forest.training import estimate_bytes
from woodlot.forest.workers import Workers
from woodlot.hyperparameters import ForestOptions, describe, resolve
from woodlot.limits import Limits
from woodlot.model.info import FeatureInfo, ModelInfo
from woodlot.search.compute import Compute, Progress
from woodlot.search.growth import grow
from woodlot.search.later_rows import LaterRows, try_later_rows
from woodlot.search.plans import Plan
from woodlot.search.searching import run_search
from woodlot.tables.dataset import Dataset
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.spec import TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

LONGEST_NAME = 500


class TrainOptions(ReadOptions, ForestOptions, ColumnOptions):
    name: str | None = Field(None, max_length=LONGEST_NAME, description="Free text. By default, the file's name.")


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
    later: LaterRows | None = None


def prepare(table: Source, options: TrainOptions, limits: Limits, file_name: str | None) -> tuple[ModelInfo, Dataset]:
    """Read a table, and outline the model that it is to give."""
    timings: dict[str, float] = {}
    with timed(timings, "read"):
        dataset, warnings = build_dataset(read_table(table, options, limits), options, limits)
        dataset, about_copies = keep_copies_together(dataset)
    name = options.name or (file_name or options.target or options.task)[:LONGEST_NAME]
    return outline(dataset, options, limits, warnings + about_copies, name=name, timings=timings), dataset


def outline(
    dataset: Dataset, options: ForestOptions, limits: Limits, warnings: Sequence[str], **fields: Any
) -> ModelInfo:
    """It settles all that the fit depends on, the seed too, so that a fit can be repeated after a crash."""
    given = options.model_dump(mode="json", exclude_unset=True, include=set(ForestOptions.model_fields))
    fields |= _table_fields(dataset, resolve(options, dataset, limits))
    return ModelInfo(kind="train", options=given, warnings=warnings, table_warnings=warnings, **fields)


def outline_child(parent: ModelInfo, plan: Plan, name: str | None) -> ModelInfo:
    inherited = parent.model_dump(include=ModelInfo.model_fields.keys() - _OWN_FIELDS)
    own = {"kind": plan.kind, "parent_id": parent.id, "warnings": parent.table_warnings}
    return ModelInfo(**inherited | own | {"name": parent.name if name is None else name})


_OWN_FIELDS = {"id", "created_at", "oob", "expected_error", "engine_version", "timings", "search"}


def forest_params(info: ModelInfo, dataset: Dataset, limits: Limits) -> ForestParams:
    return resolve(ForestOptions.model_validate(info.params), dataset, limits)


def training_bytes(info: ModelInfo, dataset: Dataset, limits: Limits, n_threads: int) -> int:
    """About the most memory that `fit` takes, with the table."""
    examples = dataset.examples
    return examples.x.nbytes + estimate_bytes(examples, forest_params(info, dataset, limits), n_threads)


def fit(info: ModelInfo, dataset: Dataset, run: Run) -> Fit:
    params, timings = forest_params(info, dataset, run.limits), dict(info.timings)
    with timed(timings, "rank"):
        ranked = rank(dataset.examples, run.workers)
    with timed(timings, "grow"):
        later = try_later_rows(dataset, ranked, params, run.compute, lambda _: run.on_progress(0))
        trees = range(params.n_estimators)
        forest = run.compute.grow_trees(ranked, params, trees, Progress(len(trees), run.on_progress))
    return _measured(info, TrainedForest(dataset, params, forest), run, [], timings)._replace(later=later)


def improve(info: ModelInfo, parent: "Model", plan: Plan, run: Run) -> Fit:
    """Search or grow, as `plan` says."""
    timings: dict[str, float] = {}
    table = parent.read_full_table() if plan.needs_full_table else parent.dataset
    with timed(timings, "rank"):
        ranked = rank(table.examples, run.workers)
    if plan.kind == "grow":
        # Another engine's trees differ from those that training from the start would give today.
        keeps_trees = parent.info.engine_version == ENGINE_VERSION
        with timed(timings, "grow"):
            trained, options, report = grow(plan, parent.trained, keeps_trees, ranked, run.compute, run.on_progress)
        report.inherit_validation(parent.info.search)
    else:
        with timed(timings, "search"):
            trained, options, report = run_search(
                plan, parent.spec, table, ranked, run.compute, run.limits, run.on_progress
            )
    info = info.model_copy(
        update={"options": options, "search": report} | _table_fields(trained.dataset, trained.params)
    )
    later = None
    if report.validation is None and trained.dataset.times is not None:
        later = try_later_rows(trained.dataset, rank(trained.examples, run.workers), trained.params, run.compute)
    return _measured(info, trained, run, [*report.warnings(), *plan.warnings], timings)._replace(later=later)


@contextmanager
def timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 6)


def _measured(info: ModelInfo, trained: TrainedForest, run: Run, warnings: list[str], timings: dict[str, float]) -> Fit:
    warnings = [*info.warnings, *warnings, *run.compute.warnings]
    figures = {
        "warnings": tuple(dict.fromkeys(warnings)),
        "engine_version": ENGINE_VERSION,
        "timings": timings,
    }
    ensemble = Ensemble((Member(trained.forest.without_bags(), trained.params),))
    return Fit(info.model_copy(update=figures), trained.dataset, ensemble, [trained.forest.in_bag])


def _table_fields(dataset: Dataset, params: ForestParams) -> dict[str, Any]:
    counts = {"n_rows": dataset.examples.n_rows, "class_counts": class_counts(dataset)}
    return spec_fields(dataset.spec) | counts | {"params": describe(params, dataset)}


def spec_fields(spec: TableSpec) -> dict[str, Any]:
    """What a model's info repeats of its column spec."""
    copied = ("task", "target", "classes", "ignored", "id_column", "weight_column", "group_column", "time_column")
    features = tuple(FeatureInfo(name=each.name, type=each.type, n_missing=each.n_missing) for each in spec.features)
    return {name: getattr(spec, name) for name in copied} | {"features": features}


def class_counts(dataset: Dataset) -> tuple[int, ...]:
    n_classes = dataset.examples.n_classes
    return tuple(np.bincount(dataset.examples.y.astype(np.int64), minlength=n_classes).tolist()) if n_classes else ()
