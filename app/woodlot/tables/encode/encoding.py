"""New rows into the matrix that a model takes, by the spec that it stored at training."""

from collections.abc import Sequence
from functools import cached_property
from operator import length_hint

import numpy as np

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats
from woodlot.forest.examples import Examples
from woodlot.limits import Limits
from woodlot.options import nearest_name
from woodlot.tables.cells import count_of, first_warnings, quote, quote_some, suggest
from woodlot.tables.column import Column, NamedColumns, in_parallel, named_column, stack_columns
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.notation import read_quantity
from woodlot.tables.encode.novelty import Encoded, NoveltyCheck
from woodlot.tables.encode.row_packer import NOT_PLAIN, RowPacker
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.infer import roles
from woodlot.tables.infer.quantities import read_blocks
from woodlot.tables.labels import LevelIndex
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import FeatureSpec, TableSpec
from woodlot.tables.table import Table

__all__ = ["Encoded", "Encoder"]

_FOR_A_GAP = "Send null or an empty cell for an unknown value."


class Encoder:
    def __init__(self, spec: TableSpec) -> None:
        self.spec = spec
        self._names = [feature.name for feature in spec.features]
        self._plain = [each.name for each in spec.features if each.type == "number" and not (each.decimal or each.unit)]
        self._needed = {name.casefold() for name in (*self._names, spec.id_column or "")}

    # Each is made on first use: for a wide table that takes a while, and a model may be trained only to be stored.
    @cached_property
    def _indexes(self) -> dict[str, LevelIndex]:
        return {each.name: LevelIndex(each.levels, each.gap_level) for each in self.spec.features if each.levels}

    @cached_property
    def _rows(self) -> RowPacker:
        return RowPacker(self.spec)

    @cached_property
    def _novelty(self) -> NoveltyCheck:
        return NoveltyCheck(self.spec)

    def read(self, source: Source, options: ReadOptions, limits: Limits) -> Encoded:
        if isinstance(source, JsonBody | list):
            return self.encode_json(JsonBody.parsed(source) if isinstance(source, list) else source, options, limits)
        return self.encode(read_table(source, options, limits, self._needed))

    def encode(self, table: Table) -> Encoded:
        table = self.with_model_names(table)
        self.require(table, self._names)
        blocks = self.plain_numbers(table)
        plain = {name for names, _ in blocks for name in names}
        others = [position for position, name in enumerate(self._names) if name not in plain]
        found = in_parallel(lambda at: self._encode(table, self.spec.features[at]), others, table.n_rows)
        blocks += [named_column(self._names[at], values) for at, (values, *_) in zip(others, found, strict=True)]
        warnings = [*table.warnings, *first_warnings([warning for *_, warning in found if warning])]
        if table.blank_rows is not None:
            rows = f"{count_of(len(table.blank_rows), 'row')}, from {table.place(int(table.blank_rows[0]))}"
            warnings.append(f"Every cell is empty in {rows}. Such a row is taken as all missing values.")
        x, ids = stack_columns(self._names, blocks, table.n_rows), None
        if self.spec.id_column and self.spec.id_column in table.columns:
            ids = roles.read_ids(self.column(table, self.spec.id_column), numeric=self.spec.numeric_ids)
        unseen = {position: n_unseen for position, (_, n_unseen, _) in zip(others, found, strict=True) if n_unseen}
        return self._novelty.encoded(x, ids, warnings, unseen)

    def plain_numbers(self, table: Table) -> list[NamedColumns]:
        """The features that can be read in blocks."""
        return read_blocks(table, self._plain, self._missing(table))

    def encode_json(self, body: JsonBody, options: ReadOptions, limits: Limits) -> Encoded:
        """Gives what `encode` gives for the body's table, without building one if every cell is plain."""
        rows = body.rows
        plain = rows and not options.missing_values and not options.date_format
        if plain and len(rows) <= limits.max_rows and len(rows) * length_hint(rows[0]) <= limits.max_cells:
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
        y = self._encode_target(self.column(table, spec.target))
        table, y, unlabelled = roles.labelled_rows(table, spec.target, y)
        x, ids, warnings, *_ = self.encode(table)
        weights = groups = None
        if spec.weight_column and spec.weight_column in table.columns:
            column = self.column(table, spec.weight_column)
            weights = roles.check_weights(column, read_quantity(column, self.number_spec(column.name)))
        if spec.group_column and spec.group_column in table.columns:
            groups, _ = roles.read_groups(self.column(table, spec.group_column), strict=False)
        examples = Examples(x, y, len(spec.classes), spec.n_levels(), weights, groups)
        return Dataset(spec, examples, table.numbers(), ids), warnings + unlabelled

    def with_model_names(self, table: Table, *others: str | None) -> Table:
        return table.matching([name for name in (*self._names, self.spec.id_column, *others) if name])

    def column(self, table: Table, name: str) -> Column:
        return Column(table, name, self._missing(table))

    def _missing(self, table: Table) -> frozenset[str]:
        return frozenset((*self.spec.missing_values, *(table.options.missing_values or ())))

    def number_spec(self, name: str) -> FeatureSpec:
        """How the target was written. The weights have its decimal mark."""
        spec, target = self.spec, self.spec.target_spec
        decimal = target.decimal if target else spec.target_decimal
        plain = FeatureSpec(name=name, type="number", n_missing=0, decimal=decimal, unit=spec.target_unit)
        return target if target and target.name == name else plain

    def _encode(self, table: Table, feature: FeatureSpec) -> tuple[Floats, int, str]:
        """The values, how many are levels that training never saw, and a warning of those."""
        column = self.column(table, feature.name)
        if feature.type != "category":
            return read_quantity(column, feature), 0, ""
        values, unseen = self._indexes[feature.name].match(column)
        if not (n_unseen := int(unseen.sum())):
            return values, 0, ""
        rows = f"{count_of(n_unseen, 'row')}: {quote_some(column.cells_of(unseen))}. They are treated as missing."
        return values, n_unseen, f"Column {quote(column.name)} has values that training never saw, in {rows}"

    def _encode_target(self, column: Column) -> Floats:
        if not (classes := self.spec.classes):
            return roles.check_regression_target(column, read_quantity(column, self.number_spec(column.name)))
        y, unseen = LevelIndex(classes).match(column)
        if unseen.any():
            near = nearest_name(column.map(str, object)[unseen.argmax()], map(str, classes))
            advice = f"Did you mean {quote(near)}?" if near else "Remove such rows, or list it in missing_values."
            problem = f"which is not among the model's classes ({quote_some(classes, 10)}). {advice}"
            raise column.refuse(unseen, "unknown_class", problem)
        return y

    def require(self, table: Table, names: Sequence[str]) -> None:
        if not table.n_rows:
            raise InvalidInputError("empty_table", "The table has no rows. Send one or more.")
        cells = table.cells
        if absent := [name for name in names if name not in cells]:
            advice = suggest(absent[0], sorted(table.columns.keys() - names) or table.names, "It has")
            needs = f"The model needs {'column' if len(absent) == 1 else 'columns'} {quote_some(absent, 10)}"
            detail = " ".join((f"{needs}, which the table lacks.", advice, *table.warnings, _FOR_A_GAP))
            raise InvalidInputError("missing_column", detail)
        for name in names if table.absent_keys or table.unusable else ():
            if name in table.absent_keys:
                detail = f"The model needs {quote(name)}, but row {table.absent_keys[name]} (from 0) lacks that key."
                raise InvalidInputError("missing_column", f"{detail} {_FOR_A_GAP}")
            if fault := table.unusable.get(name):
                raise InvalidInputError("invalid_value", f"Column {quote(name)} holds {fault}. Send single values.")
