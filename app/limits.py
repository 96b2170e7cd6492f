"""Bounds on the size of one request. Each is a setting."""

from pydantic import BaseModel, Field, PositiveInt

MIB = 1 << 20
GIB = 1 << 30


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


def setting_name(limit: str) -> str:
    """The environment variable that sets a limit, for error messages."""
    return f"WOODLOT_{limit.upper()}"
