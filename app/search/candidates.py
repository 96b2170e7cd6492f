"""What a search varies: a forest's features and options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from app.forest.arrays import Ints
from app.forest.params import ForestParams
from app.forest.sampling import count_units, fitting_weights
from app.limits import Limits
from app.model.options import ForestOptions, resolve
from app.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Candidate:
    features: Ints  # ascending
    # As a user gives them, so that `sqrt` or `balanced` is worked out anew for each set of features and rows.
    options: Mapping[str, Any]

    def with_options(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, options={**self.options, **changes})

    def fitted(self) -> Self:
        """With a count of features to draw cut down to the features that are left."""
        count = self.options.get("max_features")
        return self.with_options({"max_features": min(count, len(self.features))}) if type(count) is int else self

    def resolve(self, dataset: Dataset, rows: Ints | None, limits: Limits) -> ForestParams:
        # No option depends on the features' values, so those aren't copied.
        whole = dataset.examples
        outline = replace(whole, x=np.empty((whole.n_rows, 0)), n_levels=whole.n_levels[self.features])
        if rows is not None:
            outline = outline.take_rows(rows)
        options = ForestOptions.model_validate(self.fitted().options)
        if not isinstance(n_draws := options.max_samples, int):
            return resolve(options, replace(dataset, examples=outline), limits)
        # A fold may have fewer rows than the count.
        params = self.with_options({"max_samples": None}).resolve(dataset, rows, limits)
        return replace(params, max_samples=min(1.0, n_draws / count_units(outline, fitting_weights(outline, params))))
