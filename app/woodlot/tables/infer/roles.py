"""The columns that are not features: the target, the weights, the groups, the times and the ids."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats, Ints
from woodlot.limits import Limits, setting_name
from woodlot.tables.cells import count_of, plain_number, quote
from woodlot.tables.column import Column
from woodlot.tables.infer.features import Feature, FeatureReader, count_distinct, is_whole
from woodlot.tables.infer.screening import gap_code
from woodlot.tables.labels import find_levels
from woodlot.tables.options import ColumnOptions
from woodlot.tables.spec import ColumnType
from woodlot.tables.table import Table
from woodlot.tables.values import as_arrow, to_values

_MOST_NUMBERED_CLASSES = 20
_FEWEST_ROWS_PER_CLASS = 3
_LARGEST_TARGET = 1e300  # so that its sum over all trees is finite
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,14})$"


def read_target(reader: FeatureReader, name: str, options: ColumnOptions, limits: Limits) -> Feature:
    """A number for regression, or a category whose levels are the classes."""
    column = reader.column(name)
    types: dict[str, ColumnType] = {"classification": "category", "regression": "number"}
    forced = types.get(options.task) or (options.column_types or {}).get(column.name)
    feature = None if forced == "category" else reader.read(column, forced)
    if feature and feature.spec.type == "datetime":
        raise InvalidInputError(
            "invalid_target",
            f"The target {quote(column.name)} holds dates. Predict a number, such as the days from another date, "
            "or set task to classification.",
        )
    is_number = feature is not None and feature.spec.type == "number"
    are_classes, doubt = (
        _are_classes(column, feature.values) if feature and is_number and not forced else (not is_number, ())
    )
    if feature and not are_classes:
        check_regression_target(column, feature.values)
        if column.table.options.missing_values is None and (code := gap_code(feature)) is not None:
            problem = (
                "far from its other values. If that marks a gap, list it in missing_values; if not, set that to []."
            )
            raise column.refuse(feature.values == code, "invalid_target", problem)
        return replace(feature, warnings=feature.warnings + doubt)
    remarks = (*feature.warnings, *doubt) if feature else ()
    classes = reader.category(column, *remarks, keep_text=column.table.delimiter is None)
    _check_classes(classes, limits, chosen=forced is not None)
    return classes


def check_regression_target(column: Column, y: Floats) -> Floats:
    if (huge := np.abs(y) > _LARGEST_TARGET).any():
        raise column.refuse(huge, "invalid_target", f"but a target must be within ±{_LARGEST_TARGET}. Scale it down.")
    return y


def _are_classes(column: Column, numbers: Floats) -> tuple[bool, tuple[str, ...]]:
    """With a warning if that is in doubt. A quantity thins out towards its ends, and the codes of classes don't."""
    if not is_whole(numbers):
        return False, ()
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    # A client that has numbers and sends "1" and "2" as strings means labels.
    rows_per_class = 2 if column.kind != "number" and column.table.delimiter is None else _FEWEST_ROWS_PER_CLASS
    do_repeat = counts.sum() >= rows_per_class * len(values)
    are_classes = bool(do_repeat and len(values) <= _MOST_NUMBERED_CLASSES)
    is_even = len(values) > 1 and counts.min() >= max(counts.mean() / 5, 2)
    if not (len(values) > 10 or (len(values) > 4 and not is_even) if are_classes else do_repeat and is_even):
        return are_classes, ()
    taken, other = ("classes", "regression") if are_classes else ("a quantity", "classification")
    return are_classes, (
        f"The target {quote(column.name)} has {len(values):,} different whole numbers, which are taken as {taken}. "
        f"If that is wrong, set task to {other}.",
    )


def _check_classes(target: Feature, limits: Limits, *, chosen: bool) -> None:
    name, classes = quote(target.spec.name), target.spec.levels
    n_labelled = len(target.values) - target.spec.n_missing
    if len(classes) == 1:
        advice = "" if isinstance(classes[0], str | bool) else " If it is a quantity, set task to regression."
        raise InvalidInputError(
            "one_class", f"The target {name} has only one class, {quote(classes[0])}. It needs two or more.{advice}"
        )
    if not chosen and n_labelled >= 10 and len(classes) > 0.8 * n_labelled:
        raise InvalidInputError(
            "invalid_target",
            f"The target {name} is text that is nearly all distinct ({len(classes):,} values in {n_labelled:,} rows), "
            "so there are no classes to learn. Choose another target, or set task to classification or regression.",
        )
    if len(classes) > limits.max_classes:
        raise InvalidInputError(
            "too_many_classes",
            f"The target {name} has {len(classes):,} classes, more than {limits.max_classes:,}. "
            f"Merge some, set task to regression, or raise {setting_name('max_classes')}.",
        )


def labelled_rows(table: Table, target: str, y: Floats) -> tuple[Table, Floats, list[str]]:
    """The rows that have a target, with a warning about the rest."""
    kept = np.flatnonzero(~np.isnan(y))
    if not len(kept):
        raise InvalidInputError("invalid_target", f"The target {quote(target)} is empty in every row.")
    if len(kept) == len(y):
        return table, y, []
    first = table.place(int(np.isnan(y).argmax()))
    warning = (
        f"Left out {count_of(len(y) - len(kept), 'row')} with no value in the target {quote(target)}, from {first}."
    )
    return table.take(kept), y[kept], [warning]


def check_weights(column: Column, weights: Floats) -> Floats:
    if (wrong := ~(weights >= 0)).any():
        raise column.refuse(wrong, "invalid_weight", "but weight_column needs a number of 0 or more in every row.")
    if not weights.any():
        raise InvalidInputError("invalid_weight", f"Every weight in weight_column {quote(column.name)} is 0.")
    return weights


def read_groups(column: Column, *, strict: bool) -> tuple[Ints, pa.Array] | tuple[None, None]:
    """Each row's group, and the labels. Unless `strict`, a row with a gap is alone, and some label must repeat."""
    if not strict and column.kind != "other" and len(pc.unique(column.values)) == len(column):
        return None, None  # without the work of listing them
    levels, groups = find_levels(column)
    gaps = np.isnan(groups)
    if not strict and not 1 < len(levels) < len(column) - gaps.sum():
        return None, None
    if strict and gaps.any():
        raise column.refuse(gaps, "invalid_group", "but group_column needs a value in every row.")
    if len(levels) < 2:
        detail = f"group_column {quote(column.name)} has one value in all rows. It needs two or more."
        raise InvalidInputError("invalid_group", detail)
    return np.where(gaps, len(levels) + np.cumsum(gaps) - 1, groups).astype(np.int64), pa.array(levels)


def read_times(reader: FeatureReader, options: ColumnOptions, features: list[Feature]) -> Feature | None:
    """Of several dates, the latest is that of the row itself: an order comes after a birth and a sign-up."""
    if options.time_column in ("", "auto", "none"):
        dates = [each for each in features if each.spec.type == "datetime" and options.time_column == "auto"]
        dates = [each for each in dates if np.isnan(each.values).mean() <= 0.1 and count_distinct(each.values) > 2]
        return max(dates, key=lambda each: np.nanmedian(each.values), default=None)
    return reader.read_times(options.time_column, (options.column_types or {}).get(options.time_column))


def read_ids(column: Column, *, numeric: bool = True) -> pa.Array:
    """Ids in the type they came in. Delimited text has none: there they are integers if `numeric` and all look it."""
    column = column.spelled_out()
    if column.kind == "text":
        text = pc.utf8_trim_whitespace(column.values).cast(pa.string()).combine_chunks()
        if numeric and column.table.delimiter and pc.all(pc.match_substring_regex(text, _PLAIN_INTEGER)).as_py():
            return text.cast(pa.int64())
        return text
    if column.kind == "number" and as_arrow(column.values).type == pa.int64():
        return as_arrow(column.values).combine_chunks()
    distinct = column.distinct()
    ids = as_arrow(to_values([plain_number(cell) if type(cell) is float else cell for cell in distinct.cells]))
    return (ids if ids.type in (pa.int64(), pa.float64()) else ids.cast(pa.string())).chunk(0).take(distinct.codes)
