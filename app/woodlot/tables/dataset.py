"""A training table, encoded."""

from dataclasses import dataclass

import pyarrow as pa

from woodlot.forest.arrays import Floats, Ints
from woodlot.forest.examples import Examples
from woodlot.tables.spec import TableSpec


@dataclass(frozen=True)
class Dataset:
    spec: TableSpec
    examples: Examples
    row_numbers: Ints  # (n_rows,) ascending: each example's position among the upload's data rows
    ids: pa.Array | None = None  # (n_rows,) the id column's values
    times: Floats | None = None  # (n_rows,) the time column's seconds since 1970, or its numbers; NaN for a gap
    group_labels: pa.Array | None = None  # (n_groups,) by these, rows that are appended later join their groups
