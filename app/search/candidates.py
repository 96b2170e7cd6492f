"""What a search varies: a forest's features and options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from app.forest.arrays import Ints
from app.forest.examples import Examples
from app.forest.params import ForestParams
from app.limits import Limits
from app.model.options import ForestOptions, resolve
from app.search.folds import count_units
from app.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Candidate:
    features: Ints  # ascending
    # As a user gives them, so that `sqrt` or `balanced` is worked out anew for each set of features and rows.
    options: Mapping[str, Any]

    def with_options(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, options={**self.options, **changes})

    def fitted_to(self, examples: Examples) -> Self:
        """With counts of features and of draws cut down to what is left of the table."""
        changes = {}
        if type(count := self.options.get("max_features")) is int:
            changes["max_features"] = min(count, len(self.features))
        if type(count := self.options.get("max_samples")) is int:
            changes["max_samples"] = min(count, count_units(examples))
        return self.with_options(changes)

    def resolve(self, dataset: Dataset, rows: Ints | None, limits: Limits) -> ForestParams:
        # No option depends on the features' values, so those aren't copied.
        whole = dataset.examples
        outline = replace(whole, x=np.empty((whole.n_rows, 0)), n_levels=whole.n_levels[self.features])
        if rows is not None:
            outline = outline.take_rows(rows)
        options = ForestOptions.model_validate(self.fitted_to(outline).options)
        return resolve(options, replace(dataset, examples=outline), limits)
