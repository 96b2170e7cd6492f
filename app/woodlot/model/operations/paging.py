"""Replies that come a page at a time."""

from dataclasses import dataclass

from pydantic import Field

from woodlot.model.operations.replies import Reply
from woodlot.options import Options

_LARGEST = (1 << 31) - 1  # fits every database's integers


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
