"""The options of a training, and how a model records them so that they train it again."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from woodlot.hyperparameters import ForestOptions, Preset
from woodlot.tables.options import ColumnOptions, ReadOptions
from woodlot.tables.spec import TableSpec

LONGEST_NAME = 500
CHOSEN = ("max_features", "min_samples_leaf", "min_samples_split", "splitter")  # by a preset, unless they are given

_HOW_TREES_GROW = ForestOptions.model_fields.keys() - {"n_estimators", "random_state", "monotonic"}


class ModelOptions(ForestOptions):
    preset: Preset | None = Field(
        None,
        description="classic: Breiman's forest. tuned: one forest, with chosen settings and calibrated outputs. "
        "best: a calibrated blend. Default: tuned, or classic if an option says how trees grow, sample or vote.",
    )


class TrainOptions(ReadOptions, ModelOptions, ColumnOptions):
    name: str | None = Field(None, max_length=LONGEST_NAME, description="Free text. By default, the file's name.")


class RetrainOptions(TrainOptions):
    """Whatever is not given is the parent's."""

    target: str | None = Field(None, description="The column to predict.")
    append: bool = Field(False, description="Add the table's rows to the parent's.")


def given_options(options: ForestOptions) -> dict[str, Any]:
    """Those that were set and shape the model."""
    return options.model_dump(mode="json", exclude_unset=True, include=TrainOptions.model_fields.keys() - {"name"})


def default_preset(given: Mapping[str, Any], spec: TableSpec) -> Preset:
    says_how = any(given.get(name) is not None for name in _HOW_TREES_GROW)
    return "classic" if says_how or spec.task == "unsupervised" else "tuned"


def of_forest(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in ForestOptions.model_fields}


def beside_forest(options: Mapping[str, Any]) -> dict[str, Any]:
    """The preset, and the options on reading and on columns."""
    return {name: value for name, value in options.items() if name not in ForestOptions.model_fields}


def narrowed_to(options: Mapping[str, Any], spec: TableSpec) -> dict[str, Any]:
    """The options of a model whose features a selection has cut down to the spec's."""
    names = [feature.name for feature in spec.features]
    needed, narrowed = {*names, spec.target, spec.time_column}, {**options, "features": names}
    for option in ("column_types", "monotonic"):
        if options.get(option):
            narrowed[option] = {name: value for name, value in options[option].items() if name in needed}
    if spec.time_column is not None and spec.time_column not in names and not spec.time_is_named:
        narrowed["time_column"] = "none"
    return narrowed


def columns_of_format_1(info: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 kept no options on columns. These follow from what its models say of themselves."""
    types = {feature.name: feature.type for feature in info["features"]}
    options = {
        "preset": "classic",
        "features": list(types),
        "column_types": types,
        "ignore": [column.name for column in info["ignored"] if column.reason == "listed in ignore"],
        **{name: info.get(name) for name in ("target", "task", "id_column", "weight_column", "group_column")},
    }
    if options["id_column"] and not options["group_column"]:  # repeated ids were no groups then
        options["group_column"] = "none"
    return {name: value for name, value in options.items() if value}


def reading_of_format_1(spec: TableSpec) -> dict[str, Any]:
    """Nor did it keep those on reading. A notation on which all columns agree may have been given."""
    notations: dict[str, set[Any]] = {
        "decimal": {column.decimal for column in (spec.target_spec, *spec.features) if column} - {None},
        "date_format": {feature.date_format for feature in spec.features} - {None},
    }
    options: dict[str, Any] = {name: found.pop() for name, found in notations.items() if len(found) == 1}
    return options | ({"missing_values": list(spec.missing_values)} if spec.missing_values else {})
