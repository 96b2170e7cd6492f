"""What a forest learns from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from woodlot.forest.arrays import Floats, Floats2, Ints


@dataclass(frozen=True)
class Examples:
    x: Floats2  # (n_rows, n_features), finite or NaN for missing; a category holds its level's number
    y: Floats  # (n_rows,) the target, or its class's number
    n_classes: int  # 0 for regression
    n_levels: Ints  # (n_features,) 0 for a number
    weights: Floats | None = None  # (n_rows,) at least 0
    groups: Ints | None = None  # (n_rows,) numbered from 0; a group is in or out of bag whole
    tickets: Ints | None = None  # (n_rows,) at least 1: a bootstrap of rows draws each as if it came this many times

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return len(self.n_levels)

    def take_rows(self, rows: Ints) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        tickets = None if self.tickets is None else self.tickets[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weights=weights, groups=groups, tickets=tickets)

    def take_features(self, features: Ints) -> Self:
        return replace(self, x=self.x.take(features, axis=1), n_levels=self.n_levels[features])
