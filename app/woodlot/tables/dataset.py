"""A training table, encoded."""

from dataclasses import dataclass

import numpy as np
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

    def copies(self) -> Ints | None:
        """(n_rows,) numbered from 0, and equal where all features and the target are. None if no row has a copy."""
        columns = [*self.examples.x.T, self.examples.y]
        hashes = np.zeros(self.examples.n_rows, np.uint64)
        for count, values in enumerate(columns, 1):
            hashes = (hashes ^ (hashes >> np.uint64(29))) + (values + 0.0).view(np.uint64)
            hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            # Most tables show within a column or two that their rows differ.
            if (count & (count - 1) == 0 or count == len(columns)) and np.diff(np.sort(hashes)).all():
                return None
        return np.unique(hashes, return_inverse=True)[1]
