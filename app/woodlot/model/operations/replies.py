"""What results have in common. A `Reply` class only documents one: the result itself is made of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Ints
from woodlot.limits import Limits, claim_memory, setting_name
from woodlot.options import Options
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.encoding import Encoded
from woodlot.tables.spec import Label

_LARGEST = (1 << 31) - 1  # fits every database's integers
_BYTES_PER_CELL = 48  # as an array, and as JSON on its way out


class Reply(BaseModel):
    model_config = ConfigDict(protected_namespaces=())


class RowLabels(Reply):
    rows: list[int] = Field(description="Each row's 0-based position among the training upload's data rows.")
    ids: list[Label | None] | None = Field(None, description="Each row's `id_column` value, if the model has one.")


class NewRowsReply(Reply):
    rows: list[int] = Field(description="Each row's 0-based position in the table sent.")
    ids: list[Label | None] | None = Field(None, description="Its `id_column` value, if the table has that column.")
    warnings: list[str]


def new_row_fields(encoded: Encoded) -> dict[str, Any]:
    ids = {} if encoded.ids is None else {"ids": encoded.ids}
    return {"rows": np.arange(len(encoded.x)), **ids, "warnings": encoded.warnings}


def row_labels(dataset: Dataset, positions: Ints | slice) -> dict[str, Any]:
    """`rows` and, if the table has them, `ids`, for the examples at these positions."""
    rows = dataset.row_numbers[positions]
    if dataset.ids is None:
        return {"rows": rows}
    ids = dataset.ids[positions] if isinstance(positions, slice) else dataset.ids.take(positions)
    return {"rows": rows, "ids": ids.to_pylist()}


def row_positions(dataset: Dataset, row_numbers: Sequence[int]) -> Ints:
    """The positions of the examples that have these row numbers."""
    known = dataset.row_numbers
    last = int(known[-1])
    wanted = np.array([row if 0 <= row <= last else -1 for row in row_numbers], np.int64)
    positions = np.searchsorted(known, wanted)
    if len(absent := np.flatnonzero(known[positions] != wanted)):
        raise InvalidInputError(
            "unknown_row",
            f"The model has no row {row_numbers[absent[0]]}. Its rows run from {known[0]} to {last}, "
            "less those that were left out of training.",
        )
    return positions


def check_reply_cells(n_cells: int, limits: Limits, advice: str = "Ask for fewer rows at a time.") -> None:
    if n_cells > limits.max_reply_cells:
        raise InvalidInputError(
            "reply_too_large",
            f"The reply would have {n_cells:,} cells, and {setting_name('max_reply_cells')} "
            f"allows {limits.max_reply_cells:,}. {advice}",
        )
    claim_memory("reply", _BYTES_PER_CELL * n_cells)


class Paged(Reply):
    total: int = Field(description="Items on all pages together.")
    next_offset: int | None = Field(description="The next page's `offset`; null on the last page.")


@dataclass(frozen=True)
class Page:
    start: int
    stop: int
    total: int

    @property
    def slice(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def size(self) -> int:
        return self.stop - self.start

    def fields(self) -> dict[str, int | None]:
        return {"total": self.total, "next_offset": self.stop if self.stop < self.total else None}


class PageOptions(Options):
    offset: int = Field(0, ge=0, le=_LARGEST, description="Items to skip.")
    limit: int | None = Field(None, ge=1, le=_LARGEST, description="Most items on the page.")

    def page(self, total: int, default_limit: int = 1000) -> Page:
        start = min(self.offset, total)
        return Page(start, min(start + (self.limit or default_limit), total), total)
