"""Short columns of numbers, handled a block at a time: Python would take longer for each than its cells do."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woodlot.forest.arrays import Floats2, Ints
from woodlot.tables.cells import LARGEST_EXACT_INTEGER
from woodlot.tables.scans import is_within
from woodlot.tables.values import NUMBER_IDS, Values, as_arrow, is_usable, to_values, widen

_BLOCK_CELLS = 1 << 16  # a block stays in the processor's cache
_NARROWEST, _WIDEST = 5, 64  # narrow enough to share a modest table among threads
_SINGLE_ID = pa.float32().id


class Block(NamedTuple):
    numbers: Floats2  # (n_columns, n_rows) NaN for a gap, and all small enough to be exact
    schema: pa.Schema | None = None  # the types that the columns came in, unless that is float64


class InBlock(NamedTuple):
    """A column that is still inside its block."""

    block: Block
    position: int

    def values(self) -> Values:
        numbers, schema = self.block
        values = as_arrow(to_values(numbers[self.position]))
        return values if schema is None else values.cast(schema.field(self.position).type)


class BlockedColumns(Mapping[str, Values]):
    def __init__(self, cells: dict[str, Values | InBlock]) -> None:
        self.cells = cells

    def __getitem__(self, name: str) -> Values:
        cells = self.cells[name]
        return cells.values() if isinstance(cells, InBlock) else cells

    def __contains__(self, name: object) -> bool:
        return name in self.cells

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)


def take_rows(columns: Mapping[str, Values | InBlock], rows: Ints) -> BlockedColumns:
    indices, blocks = pa.array(rows), dict[int, Block]()

    def take(cells: Values | InBlock) -> Values | InBlock:
        if not isinstance(cells, InBlock):
            return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells.take(indices)
        if (key := id(cells.block)) not in blocks:
            blocks[key] = cells.block._replace(numbers=cells.block.numbers.take(rows, axis=1))
        return InBlock(blocks[key], cells.position)

    return BlockedColumns({name: take(cells) for name, cells in columns.items()})


def in_runs[Item](positions: Sequence[Item], n_rows: int) -> list[Sequence[Item]]:
    """A block's worth each, or none at all if the columns are long."""
    width = min(_BLOCK_CELLS // max(n_rows, 1), _WIDEST)
    return [positions[at : at + width] for at in range(0, len(positions), width)] if width >= _NARROWEST else []


def may_hold(columns: Sequence[Values], text: str) -> bool:
    """False only if no cell contains the text."""
    strings = [values for values in columns if not isinstance(values, list) and values.type == pa.string()]
    if len(strings) < len(columns):
        return True
    joined = pa.concat_arrays([chunk for values in strings for chunk in values.chunks] or [pa.array([""])])
    return bool(pc.any(pc.match_substring(joined, text)).as_py())


def plan_blocks(types: Sequence[pa.DataType], wanted: Iterable[int], n_rows: int) -> list[Sequence[int]]:
    """The positions of each block's columns."""
    ids = {position: types[position].id for position in wanted}
    singles = [position for position, own in ids.items() if own == _SINGLE_ID]
    others = [position for position, own in ids.items() if own != _SINGLE_ID and own in NUMBER_IDS]
    return in_runs(singles, n_rows) + in_runs(others, n_rows)


def arrow_cells(table: pa.Table) -> list[Any]:
    """Each column, for `table_from_columns`."""
    table.validate()
    types, fields = table.schema.types, range(table.num_columns)
    blocks = [(block, block_cells(table.select(block))) for block in plan_blocks(types, fields, len(table))]
    return field_cells(types, fields, blocks, table.select)


def block_cells(table: pa.Table) -> list[Any]:
    """Each column of a planned block. The table can then be freed, while it is still in the processor's cache."""
    numbers = table.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
    numbers = widen(numbers) if table.field(0).type.id == _SINGLE_ID else numbers.astype(np.float64, copy=False)
    return _in_block(Block(numbers, table.schema)) or table.columns


def field_cells(
    types: Sequence[pa.DataType],
    wanted: Iterable[int],
    blocks: Iterable[tuple[Sequence[int], list[Any]]],
    read_others: Callable[[Sequence[int]], pa.Table],
) -> list[Any]:
    """A column that is not wanted, or not usable, is left unread."""
    found: dict[int, Any] = {}
    for block, cells in blocks:
        found.update(zip(block, cells, strict=True))
    others = read_others(fields := [field for field in wanted if field not in found and is_usable(types[field])])
    found |= zip(fields, others.columns, strict=True)
    unread = pa.chunked_array([pa.nulls(len(others), pa.struct([]))])
    return [found.get(field, unread) for field in range(len(types))]


def matrix_cells(matrix: Floats2) -> Iterable[Any]:
    """Each column, for `table_from_columns`."""
    blocks = [matrix.T[run[0] : run[-1] + 1] for run in in_runs(range(matrix.shape[1]), len(matrix))]
    return [cells for block in blocks for cells in _in_block(Block(np.ascontiguousarray(block))) or block] or matrix.T


def _in_block(block: Block) -> list[InBlock]:
    """Empty if a number is infinite or may have been rounded."""
    if not is_within(block.numbers, LARGEST_EXACT_INTEGER):
        return []
    return [InBlock(block, at) for at in range(len(block.numbers))]
