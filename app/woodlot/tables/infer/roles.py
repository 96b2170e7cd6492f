"""The columns that are not features: the target, the weights, the groups, the times and the ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats, Ints
from woodlot.limits import Limits, setting_name
from woodlot.tables.cells import count_of, plain_number, quote
from woodlot.tables.column import Column
from woodlot.tables.infer.features import Feature, FeatureReader, count_distinct, is_whole, likely_type
from woodlot.tables.infer.screening import TIME_NAME, gap_code
from woodlot.tables.labels import find_levels
from woodlot.tables.options import ColumnOptions
from woodlot.tables.spec import ColumnType
from woodlot.tables.table import Table
from woodlot.tables.values import as_arrow, to_values

_MOST_NUMBERED_CLASSES = 20
_FEWEST_ROWS_PER_CLASS = 3
LARGEST_TARGET = 1e300  # so that its sum over all trees is finite
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,14})$"


def read_target(reader: FeatureReader, name: str, options: ColumnOptions, limits: Limits) -> Feature:
    """A number for regression, or a category whose levels are the classes."""
    column = reader.column(name)
    types: dict[str, ColumnType] = {"classification": "category", "regression": "number"}
    forced = types.get(options.task) or (options.column_types or {}).get(column.name)
    feature = reader.read(column, forced)
    if feature.spec.type == "datetime":
        advice = "Predict a number, such as the days from another date, or set task to classification."
        raise InvalidInputError("invalid_target", f"The target {quote(name)} holds dates. {advice}")
    if feature.spec.type == "number":
        are_classes, doubt = (False, ()) if forced or not is_whole(feature.values) else _guess_task(column, feature)
        feature = feature._replace(warnings=feature.warnings + doubt)
        if not are_classes:
            check_regression_target(column, feature.values)
            if code := gap_code(reader.table, feature):
                problem = "far from the rest. If that marks a gap, list it in missing_values; if not, set that to []."
                raise column.refuse(feature.values == code, "invalid_target", problem)
            return feature
    classes = reader.category(column, *feature.warnings, keep_text=column.table.delimiter is None)
    _check_classes(classes, limits, chosen=forced is not None)
    return classes


def check_regression_target(column: Column, y: Floats) -> Floats:
    if (huge := np.abs(y) > LARGEST_TARGET).any():
        raise column.refuse(huge, "invalid_target", f"but a target must be within ±{LARGEST_TARGET}. Scale it down.")
    return y


def _guess_task(column: Column, whole: Feature) -> tuple[bool, tuple[str, ...]]:
    """Whether they are classes, and a warning if in doubt: a quantity thins out at its ends, and codes don't."""
    values, counts = np.unique(whole.values[~np.isnan(whole.values)], return_counts=True)
    # A client that has numbers and sends "1" and "2" as strings means labels.
    rows_per_class = 2 if column.kind != "number" and column.table.delimiter is None else _FEWEST_ROWS_PER_CLASS
    do_repeat = counts.sum() >= rows_per_class * len(values)
    are_classes = bool(do_repeat and len(values) <= _MOST_NUMBERED_CLASSES)
    is_even = len(values) > 1 and counts.min() >= max(counts.mean() / 5, 2)
    may_be_codes = do_repeat and is_even and not TIME_NAME.fullmatch(column.name)
    in_doubt = len(values) > (10 if is_even else 4) if are_classes else may_be_codes
    taken, other = ("classes", "regression") if are_classes else ("a quantity", "classification")
    said = f"The target {quote(column.name)} has {len(values):,} different whole numbers, which are taken as {taken}."
    return are_classes, (f"{said} If that is wrong, set task to {other}.",) if in_doubt else ()


def _check_classes(target: Feature, limits: Limits, *, chosen: bool) -> None:
    classes, n_labelled = target.spec.levels, len(target.values) - target.spec.n_missing
    if len(classes) == 1:
        advice = "" if isinstance(classes[0], str | bool) else " If it is a quantity, set task to regression."
        code, problem = "one_class", f"has only one class, {quote(classes[0])}. It needs two or more.{advice}"
    elif not chosen and n_labelled >= 10 and len(classes) > 0.8 * n_labelled:
        advice = "Choose another target, or set task to classification or regression."
        code, problem = "invalid_target", f"is text that is nearly all distinct ({len(classes):,} values). {advice}"
    elif len(classes) > limits.max_classes:
        advice = f"Merge some, set task to regression, or raise {setting_name('max_classes')}."
        code, problem = "too_many_classes", f"has {len(classes):,} classes, more than {limits.max_classes:,}. {advice}"
    else:
        return
    raise InvalidInputError(code, f"The target {quote(target.spec.name)} {problem}")


def labelled_rows(table: Table, target: str, y: Floats) -> tuple[Table, Floats, list[str]]:
    """The rows that have a target, with a warning about the rest."""
    kept = np.flatnonzero(~np.isnan(y))
    if not len(kept):
        raise InvalidInputError("invalid_target", f"The target {quote(target)} is empty in every row.")
    if len(kept) == len(y):
        return table, y, []
    count, first = count_of(len(y) - len(kept), "row"), table.place(int(np.isnan(y).argmax()))
    return table.take(kept), y[kept], [f"Left out {count} with no value in the target {quote(target)}, from {first}."]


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


def read_times(reader: FeatureReader, name: str, forced: ColumnType | None = None) -> Feature:
    column = reader.column(name)
    return reader.read(column, "datetime" if "datetime" in (forced, likely_type(column)[0]) else "number")


def find_times(features: list[Feature]) -> Feature | None:
    """Of several dates, the latest is that of the row itself: an order comes after a birth and a sign-up."""
    dates = [each for each in features if each.spec.type == "datetime" and count_distinct(each.values) > 2]
    filled = [each for each in dates if each.spec.n_missing <= 0.1 * len(each.values)]
    return max(filled, key=lambda each: np.nanmedian(each.values), default=None)


def read_ids(column: Column, *, numeric: bool = True) -> pa.Array:
    """Ids in the type they came in. Delimited text has none: there they are integers if `numeric` and all look it."""
    column = column.spelled_out()
    if column.kind == "text":
        text = pc.utf8_trim_whitespace(column.values).cast(pa.string()).combine_chunks()
        is_plain = numeric and column.table.delimiter and pc.all(pc.match_substring_regex(text, _PLAIN_INTEGER)).as_py()
        return text.cast(pa.int64()) if is_plain else text
    if column.kind == "number" and as_arrow(column.values).type == pa.int64():
        return as_arrow(column.values).combine_chunks()
    cells, codes = column.distinct()
    ids = as_arrow(to_values([plain_number(cell) if type(cell) is float else cell for cell in cells]))
    return (ids if ids.type in (pa.int64(), pa.float64()) else ids.cast(pa.string())).chunk(0).take(codes)
