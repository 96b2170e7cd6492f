"""Bounds on the size of one request. Each is a setting."""

from collections.abc import Callable
from contextvars import ContextVar

from pydantic import BaseModel, Field, PositiveInt

from woodlot.errors import InvalidInputError

MIB = 1 << 20
GIB = 1 << 30

memory_accountant: ContextVar[Callable[[str, int], None] | None] = ContextVar("memory_accountant", default=None)


class Limits(BaseModel):
    max_upload_bytes: PositiveInt = 2 * GIB
    max_json_bytes: PositiveInt = 256 * MIB
    max_unpacked_bytes: PositiveInt = 8 * GIB
    max_rows: int = Field(20_000_000, gt=0, le=1 << 30)
    max_columns: int = Field(60_000, gt=0, le=65_535)  # a node holds its feature in 16 bits
    max_cells: PositiveInt = 1_000_000_000
    max_classes: PositiveInt = 2_000
    max_trees: PositiveInt = 20_000
    max_search_forests: PositiveInt = 2_000
    max_reply_cells: PositiveInt = 20_000_000
    max_diagnostic_steps: PositiveInt = 200_000_000_000  # estimated for one request; a step is about 0.5 ns

    def limits_only(self) -> Limits:
        """Without the other fields of a subclass, such as a server's secrets, for sending to another process."""
        return Limits.model_construct(**{name: getattr(self, name) for name in Limits.model_fields})


def setting_name(limit: str) -> str:
    """The environment variable that sets a limit, for error messages."""
    return f"WOODLOT_{limit.upper()}"


def claim_memory(purpose: str, n_bytes: int) -> None:
    """Call it before allocating. Claims for different purposes add up, and for one purpose the largest counts.

    It does nothing unless the caller keeps a budget, as the server does. That may refuse the work, or unwind it to
    start it again when there is room. Helper threads don't share the context, so their claims go uncounted.
    """
    if accountant := memory_accountant.get():
        accountant(purpose, n_bytes)


def check_steps(n_steps: float, limits: Limits, what: str, advice: str) -> None:
    """Refuse a diagnostic before it starts, if its estimated work is past the limit."""
    if n_steps > limits.max_diagnostic_steps:
        limit = f"{setting_name('max_diagnostic_steps')} ({limits.max_diagnostic_steps:,})"
        raise InvalidInputError("too_costly", f"{what} would take more steps than {limit} allows. {advice}.")
