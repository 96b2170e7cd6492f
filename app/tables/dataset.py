"""A training table, encoded."""

from dataclasses import dataclass

import pyarrow as pa

from app.forest.arrays import Ints
from app.forest.examples import Examples
from app.tables.spec import TableSpec


@dataclass(frozen=True)
class Dataset:
    spec: TableSpec
    examples: Examples
    row_numbers: Ints  # (n_rows,) ascending: each example's position among the upload's data rows
    ids: pa.Array | None = None  # (n_rows,) the id column's values
