"""New rows into the matrix that a model takes, by the spec that it stored at training."""

from collections.abc import Sequence

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Bools, Floats, Floats2
from woodlot.forest.examples import Examples
from woodlot.limits import Limits
from woodlot.options import nearest_name
from woodlot.tables.cells import count_of, first_warnings, quote, quote_some, suggest
from woodlot.tables.column import Column, in_parallel
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.notation import read_quantity
from woodlot.tables.encode.novelty import Encoded, NoveltyCheck
from woodlot.tables.encode.row_packer import NOT_PLAIN, RowPacker
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.infer import roles
from woodlot.tables.infer.quantities import read_blocks
from woodlot.tables.labels import LevelIndex
from woodlot.tables.matrix import stack_columns
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import FeatureSpec, TableSpec
from woodlot.tables.table import Table

__all__ = ["Encoded", "Encoder"]


class Encoder:
    def __init__(self, spec: TableSpec) -> None:
        self.spec = spec
        self._names = [feature.name for feature in spec.features]
        self._indexes = {
            feature.name: LevelIndex(feature.levels, feature.gap_level) for feature in spec.features if feature.levels
        }
        self._rows = RowPacker(spec)
        self._novelty = NoveltyCheck(spec)
        self._plain = [each.name for each in spec.features if each.type == "number" and not (each.decimal or each.unit)]
        self._needed = {name.casefold() for name in (*self._names, spec.id_column or "")}

    def read(self, source: Source, options: ReadOptions, limits: Limits) -> Encoded:
        if isinstance(source, JsonBody | list):
            return self.encode_json(JsonBody.parsed(source) if isinstance(source, list) else source, options, limits)
        return self.encode(read_table(source, options, limits, self._needed))

    def encode(self, table: Table) -> Encoded:
        table = self.with_model_names(table)
        self.require(table, self._names)
        x, unseen = self._encode_features(table)
        warnings = [*table.warnings, *first_warnings([_unseen_warning(*each) for each in unseen.values()])]
        if table.blank_rows is not None:
            warnings.append(
                f"Every cell is empty in {count_of(len(table.blank_rows), 'row')}, from "
                f"{table.place(int(table.blank_rows[0]))}. Such a row is taken as all missing values."
            )
        ids = None
        if self.spec.id_column in table.columns:
            ids = roles.read_ids(self.column(table, self.spec.id_column), numeric=self.spec.numeric_ids)
        return self._novelty.encoded(x, ids, warnings, {each: int(rows.sum()) for each, (_, rows) in unseen.items()})

    def encode_json(self, body: JsonBody, options: ReadOptions, limits: Limits) -> Encoded:
        """Gives what `encode` gives for the body's table, without building one if every cell is plain."""
        rows = body.rows
        plain = rows and not options.missing_values and not options.date_format
        if plain and len(rows) <= limits.max_rows and len(rows) * body.width() <= limits.max_cells:
            try:
                x = self._rows.pack(rows, body.header)
                if body.is_strict or not np.isinf(x).any():
                    return self._novelty.encoded(x, self._rows.ids(rows, body.header), [], {})
            except NOT_PLAIN:
                pass  # the table path reads the odd cell, or says what is wrong with it
        return self.encode(body.table(options, limits))

    def encode_labelled(self, table: Table) -> tuple[Dataset, list[str]]:
        """Rows with their true targets, to score the model on."""
        spec = self.spec
        if spec.target is None:
            raise InvalidInputError("invalid_target", "The model is unsupervised: it has no target to compare with.")
        table = self.with_model_names(table.without_blank_rows(), spec.target, spec.weight_column, spec.group_column)
        self.require(table, [*self._names, spec.target])
        table, y, unlabelled = roles.labelled_rows(
            table, spec.target, self._encode_target(self.column(table, spec.target))
        )
        x, ids, warnings, *_ = self.encode(table)
        weights = None
        if spec.weight_column in table.columns:
            column = self.column(table, spec.weight_column)
            weights = roles.check_weights(column, self.read_numbers(column))
        groups, _ = (
            roles.read_groups(self.column(table, spec.group_column), strict=False)
            if spec.group_column in table.columns
            else (None, None)
        )
        examples = Examples(x, y, len(spec.classes), spec.n_levels(), weights, groups)
        return Dataset(spec, examples, table.numbers(), ids), warnings + unlabelled

    def with_model_names(self, table: Table, *others: str | None) -> Table:
        return table.matching([name for name in (*self._names, self.spec.id_column, *others) if name])

    def column(self, table: Table, name: str) -> Column:
        return Column(table, name, frozenset((*self.spec.missing_values, *(table.options.missing_values or ()))))

    def _encode_features(self, table: Table) -> tuple[Floats2, dict[int, tuple[Column, Bools]]]:
        """The matrix, and for each feature that has unseen levels, its column and those rows."""
        unseen: dict[int, tuple[Column, Bools]] = {}
        blocks = read_blocks(table, self._plain, self.column(table, self._names[0]).missing)
        plain: dict[str, Floats] = {
            name: values for names, block in blocks for name, values in zip(names, block, strict=True)
        }

        def encode(position: int) -> Floats:
            feature = self.spec.features[position]
            if feature.name in plain:
                return plain[feature.name]
            column = self.column(table, feature.name)
            if feature.type != "category":
                return read_quantity(column, feature)
            values, rows = self._indexes[feature.name].match(column)
            if rows.any():
                unseen[position] = column, rows
            return values

        columns = in_parallel(encode, range(len(self._names)), table.n_rows)
        return stack_columns(columns, table.n_rows), dict(sorted(unseen.items()))

    def _encode_target(self, column: Column) -> Floats:
        spec = self.spec
        if spec.task == "regression":
            return roles.check_regression_target(column, self.read_numbers(column))
        y, unseen = LevelIndex(spec.classes).match(column)
        if unseen.any():
            near = nearest_name(
                str(column.distinct().cells[column.distinct().codes[unseen.argmax()]]), map(str, spec.classes)
            )
            advice = (
                f"Did you mean {quote(near)}? Spell the labels as in training."
                if near
                else "Remove such rows, or list the value in missing_values to leave them out."
            )
            problem = f"which is not among the model's classes ({quote_some(spec.classes, 10)}). {advice}"
            raise column.refuse(unseen, "unknown_class", problem)
        return y

    def read_numbers(self, column: Column) -> Floats:
        """The target as training wrote it, or the weights with its decimal mark."""
        target = self.spec.target_spec
        as_weights = FeatureSpec(
            name=column.name, type="number", n_missing=0, decimal=target.decimal if target else None
        )
        return read_quantity(column, target if target and target.name == column.name else as_weights)

    def require(self, table: Table, names: Sequence[str]) -> None:
        if not table.n_rows:
            raise InvalidInputError("empty_table", "The table has no rows. Send one or more.")
        if absent := [name for name in names if name not in table.columns]:
            advice = suggest(absent[0], sorted(table.columns.keys() - names) or table.names, "It has")
            raise InvalidInputError(
                "missing_column",
                f"The model needs {'column' if len(absent) == 1 else 'columns'} {quote_some(absent, 10)}, which the "
                f"table lacks. {' '.join((advice, *table.warnings))} Send null or an empty cell for an unknown value.",
            )
        for name in names:
            if name in table.absent_keys:
                raise InvalidInputError(
                    "missing_column",
                    f"The model needs {quote(name)}, but row {table.absent_keys[name]} (counted from 0) lacks that "
                    "key. Send null for an unknown value.",
                )
            if name in table.unusable:
                raise InvalidInputError(
                    "invalid_value", f"Column {quote(name)} holds {table.unusable[name]}. Send single values."
                )


def _unseen_warning(column: Column, rows: Bools) -> str:
    return (
        f"Column {quote(column.name)} has values that training never saw, in {count_of(int(rows.sum()), 'row')}: "
        f"{quote_some(column.distinct().cells_of(rows))}. They are treated as missing."
    )
