"""Outline the next model: the parent's options, on new rows alone or after the parent's own."""

from typing import TYPE_CHECKING, Any

from woodlot.diagnostics.copies import keep_copies_together
from woodlot.errors import InvalidInputError
from woodlot.model.info import ModelInfo
from woodlot.model.options import RetrainOptions, TrainOptions, given_options
from woodlot.model.training import outline, timed
from woodlot.options import check_options
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.appending import append_table
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions
from woodlot.tables.table import Table

if TYPE_CHECKING:
    from woodlot.model.model import Model


def prepare_retraining(parent: Model, source: Source, asked: RetrainOptions) -> tuple[ModelInfo, Dataset]:
    inherited, changes, limits = parent.info.options, given_options(asked), parent.limits
    if changes.get("target", inherited.get("target")) != inherited.get("target"):
        changes.setdefault("task", "auto")
    elif changes.get("task") == "unsupervised":
        changes["target"] = None
    options = check_options(TrainOptions, inherited | changes)
    timings: dict[str, float] = {}
    with timed(timings, "read"):
        table = read_table(source, options, limits)
        if asked.append:
            _check_same_columns(inherited, changes)
            dataset, warnings = append_table(parent.dataset, table, limits)
        else:
            dataset, warnings = build_dataset(table, _without_absent_ignored(options, table, changes), limits)
        dataset, about_copies = keep_copies_together(dataset, options.group_column != "none")
    fields = {"kind": "retrain", "parent_id": parent.id, "name": asked.name or parent.info.name, "timings": timings}
    return outline(dataset, options, limits, warnings + about_copies, **fields), dataset


def _check_same_columns(inherited: dict[str, Any], changes: dict[str, Any]) -> None:
    for name, field in ColumnOptions.model_fields.items():
        if name in changes and changes[name] != inherited.get(name, field.default):
            raise InvalidInputError(
                "invalid_option",
                f"`{name}` can't change with append=true, since the parent's rows are stored as it read them. "
                "Send all the rows, without `append`.",
            )


def _without_absent_ignored(options: TrainOptions, table: Table, changes: dict[str, Any]) -> TrainOptions:
    """A column that the parent left out need not come again."""
    if not options.ignore or "ignore" in changes:
        return options
    present = table.matching(options.ignore).columns
    return options.model_copy(update={"ignore": [name for name in options.ignore if name in present]})
