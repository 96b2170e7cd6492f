"""From an uploaded table to a training set, and the spec that says how it was read."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from woodlot.errors import InvalidInputError
from woodlot.forest.examples import Examples
from woodlot.limits import Limits
from woodlot.tables.cells import first_warnings, quote, suggest
from woodlot.tables.column import in_parallel
from woodlot.tables.dataset import Dataset
from woodlot.tables.infer import roles, screening
from woodlot.tables.infer.features import Feature, FeatureReader
from woodlot.tables.options import ColumnOptions
from woodlot.tables.spec import ColumnType, IgnoredColumn, TableSpec
from woodlot.tables.table import Table

_PREVIEW_ROWS = 1000
_ROLES = ("target", "id_column", "weight_column", "group_column")
_NO_COLUMN = {"target": (), "group_column": ("", "none"), "time_column": ("", "auto", "none")}


class ColumnPreview(NamedTuple):
    name: str
    type: ColumnType | None
    note: str | None  # why the column would be left out or refused


def build_dataset(table: Table, options: ColumnOptions, limits: Limits) -> tuple[Dataset, list[str]]:
    """The training set, and warnings about the table."""
    table = table.without_blank_rows().matching([name for _, name in _named_columns(options)])
    if table.columns:
        screening.check_header(table, options.target)
        _check_options(table, options)
    if table.n_rows < 2:
        count = "one row" if table.n_rows else "no rows"
        raise InvalidInputError("empty_table", f"The table has {count}. Training needs two or more.")
    reader, warnings, target, y = FeatureReader(table), list(table.warnings), None, np.zeros(table.n_rows)
    if options.target is not None:
        target = roles.read_target(reader, options.target, options, limits)
        labelled, y, unlabelled = roles.labelled_rows(table, options.target, target.values)
        reader = reader if labelled is table else FeatureReader(labelled)
        warnings += [*unlabelled, *screening.feature_warnings(table, target, is_alone=True)]
    features, ignored = _choose_features(reader, options)
    remarks = (screening.feature_warnings(table, each, is_alone=len(features) == 1) for each in features)
    warnings += first_warnings([text for texts in remarks for text in texts])

    weights = groups = labels = None
    if options.weight_column:
        column = reader.column(options.weight_column)
        weights = roles.check_weights(column, reader.read(column, "number").values)
    ids = roles.read_ids(reader.column(options.id_column)) if options.id_column else None
    if grouping := _column_of(options, "group_column") if options.group_column else options.id_column:
        groups, labels = roles.read_groups(reader.column(grouping), strict=bool(options.group_column))
    times = roles.find_times(features) if options.time_column == "auto" else None
    if timed := _column_of(options, "time_column"):
        times = roles.read_times(reader, timed, (options.column_types or {}).get(timed))
    spec = TableSpec(
        target=options.target,
        task="unsupervised" if not target else "regression" if target.spec.type == "number" else "classification",
        classes=target.spec.levels if target else (),
        features=tuple(feature.spec for feature in features),
        ignored=tuple(ignored),
        id_column=options.id_column or None,
        weight_column=options.weight_column or None,
        group_column=None if groups is None else grouping,
        time_column=times.spec.name if times else None,
        time_is_named=bool(timed),
        n_rows=len(y),
        columns=tuple(table.columns),
        missing_values=tuple(table.options.missing_values or ()),
        target_spec=target.spec if target and target.spec.type == "number" else None,
        numeric_ids=ids is not None and not pa.types.is_string(ids.type),
    )
    examples = Examples(reader.stack(features), y, len(spec.classes), spec.n_levels(), weights, groups)
    return Dataset(spec, examples, reader.table.numbers(), ids, times.values if times else None, labels), warnings


def preview_columns(table: Table) -> list[ColumnPreview]:
    """What training would probably make of each column, from the first rows."""
    reader = FeatureReader(table.take(np.arange(min(table.n_rows, _PREVIEW_ROWS))))
    plain, is_alone = reader.read_many(table.columns if table.n_rows else ()), len(table.columns) <= 2

    def preview(name: str) -> tuple[ColumnType | None, str | None]:
        try:
            found = screening.screen(reader, name, plain.get(name), None, is_wanted=False, is_alone=is_alone)
        except InvalidInputError as error:
            found = error.detail
        return (None, found) if isinstance(found, str) else (found.spec.type, None)

    return [ColumnPreview(name, *preview(name)) for name in table.columns]


def _column_of(options: ColumnOptions, role: str) -> str | None:
    name: str | None = getattr(options, role)
    return None if name in _NO_COLUMN.get(role, ("",)) else name


def _named_columns(options: ColumnOptions) -> list[tuple[str, str]]:
    """Each option with a column that it names."""
    single = [(role, name) for role in (*_ROLES, "time_column") if (name := _column_of(options, role)) is not None]
    listed = {"features": options.features, "ignore": options.ignore, "column_types": options.column_types}
    return single + [(option, name) for option, names in listed.items() for name in names or ()]


def _check_options(table: Table, options: ColumnOptions) -> None:
    for option, name in _named_columns(options):
        if name not in table.columns:
            raise _unknown_column(table, option, name)
        if name in table.unusable and option != "ignore":
            raise InvalidInputError("invalid_value", f"Column {quote(name)} holds {table.unusable[name]}.")
        if name == options.target and option not in ("target", "column_types"):
            raise InvalidInputError("conflicting_columns", f"Both target and {option} name {quote(name)}. Choose one.")
    if both := set(options.features or ()) & set(options.ignore or ()):
        raise InvalidInputError("conflicting_columns", f"Both features and ignore name {quote(min(both))}. Choose one.")


def _unknown_column(table: Table, option: str, name: str) -> InvalidInputError:
    advice = suggest(name, table.columns, "The table has")
    if not advice.endswith("?") and (table.delimiter or table.lines is not None):
        if len(table.columns) == 1:
            advice += " If that is several columns, set delimiter."
        advice += " If the names are on another line, set header_row; if there are none, set header_row=0."
    detail = " ".join((f"{option} names {quote(name)}, but there is no such column.", advice, *table.warnings))
    return InvalidInputError("unknown_column", detail)


def _choose_features(reader: FeatureReader, options: ColumnOptions) -> tuple[list[Feature], list[IgnoredColumn]]:
    table, wanted, forced = reader.table, set(options.features or ()), options.column_types or {}
    reasons = dict.fromkeys(table.columns if wanted else (), "not listed in features")
    reasons |= dict.fromkeys(options.ignore or (), "listed in ignore")
    reasons |= {name: f"used as {role}" for role, name in _named_columns(options) if role in _ROLES}
    names = [name for name in table.columns if name in wanted or name not in reasons]
    plain = reader.read_many(name for name in names if forced.get(name, "number") == "number")

    def choose(name: str) -> Feature | str:
        is_wanted = name in wanted or name in forced
        return screening.screen(reader, name, plain.get(name), forced.get(name), is_wanted, is_alone=len(names) == 1)

    found = reasons | dict(zip(names, in_parallel(choose, names, table.n_rows), strict=True))
    outcomes = [(name, found[name]) for name in table.columns if name != options.target]
    ignored = [IgnoredColumn(name=name, reason=each) for name, each in outcomes if isinstance(each, str)]
    if len(ignored) == len(outcomes):
        left_out = "; ".join(f"{quote(column.name)} ({column.reason})" for column in ignored[:5])
        advice = f"Left out: {left_out}. Name a column in features to keep it." if ignored else "Add some."
        raise InvalidInputError("no_features", f"The table has no column to learn from besides the target. {advice}")
    return [each for _, each in outcomes if isinstance(each, Feature)], ignored
