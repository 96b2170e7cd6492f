"""What a search varies: a forest's features and options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from woodlot.forest.arrays import Ints
from woodlot.forest.params import ForestParams
from woodlot.forest.sampling import count_units, fitting_weights
from woodlot.hyperparameters import ForestOptions, resolve
from woodlot.limits import Limits
from woodlot.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Candidate:
    features: Ints  # ascending
    # As a user gives them, so that `sqrt` or `balanced` is worked out anew for each set of features and rows.
    options: Mapping[str, Any]

    def with_options(self, changes: Mapping[str, Any]) -> Self:
        options = {**self.options, **changes}
        if options["random_state"] is None:  # a new seed for each forest would make the winner differ from its step
            options["random_state"] = self.options["random_state"]
        return replace(self, options=options)

    def forest_options(self) -> ForestOptions:
        """A count of features to draw is cut down to the features that are left."""
        options = ForestOptions.model_validate(self.options)
        if isinstance(options.max_features, int) and options.max_features > len(self.features):
            return options.model_copy(update={"max_features": len(self.features)})
        return options

    def resolve(self, dataset: Dataset, rows: Ints | None, limits: Limits) -> ForestParams:
        # No option depends on the features' values, so those aren't copied.
        whole = dataset.examples
        outline = replace(whole, x=np.empty((whole.n_rows, 0)), n_levels=whole.n_levels[self.features])
        if rows is not None:
            outline = outline.take_rows(rows)
        options = self.forest_options()
        if not isinstance(n_draws := options.max_samples, int):
            return resolve(options, replace(dataset, examples=outline), limits)
        # A fold may have fewer rows than the count.
        params = self.with_options({"max_samples": None}).resolve(dataset, rows, limits)
        return replace(params, max_samples=min(1.0, n_draws / count_units(outline, fitting_weights(outline, params))))
