"""Short columns of numbers, handled a block at a time: Python would take longer for each than its cells do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa

from woodlot.tables.values import NUMBER_IDS, Values

_Item = TypeVar("_Item")

_BLOCK_CELLS = 1 << 16  # a block stays in the processor's cache
_NARROWEST, _WIDEST = 5, 128  # Arrow reads a column of a Parquet file more slowly, the more it is given at once
_SINGLE_ID = pa.float32().id


class InBlock(NamedTuple):
    """A column that is still inside an Arrow table of numbers, which are all float32 if one is."""

    block: pa.Table
    position: int


class BlockedColumns(Mapping[str, Values]):
    def __init__(self, cells: dict[str, Values | InBlock]) -> None:
        self.cells = cells

    def __getitem__(self, name: str) -> Values:
        cells = self.cells[name]
        return cells.block.column(cells.position) if isinstance(cells, InBlock) else cells

    def __contains__(self, name: object) -> bool:
        return name in self.cells

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __len__(self) -> int:
        return len(self.cells)


def in_runs(positions: Sequence[_Item], n_rows: int) -> list[Sequence[_Item]]:
    """A block's worth each, or none at all if the columns are long."""
    width = min(_BLOCK_CELLS // max(n_rows, 1), _WIDEST)
    return [positions[at : at + width] for at in range(0, len(positions), width)] if width >= _NARROWEST else []


def plan_blocks(types: Sequence[pa.DataType], wanted: Iterable[int], n_rows: int) -> list[Sequence[int]]:
    """The positions of each block's columns."""
    ids = {position: types[position].id for position in wanted}
    singles = [position for position, own in ids.items() if own == _SINGLE_ID]
    others = [position for position, own in ids.items() if own != _SINGLE_ID and own in NUMBER_IDS]
    return in_runs(singles, n_rows) + in_runs(others, n_rows)
