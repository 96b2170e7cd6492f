"""The cells of a grid."""

import itertools
import math

from woodlot.errors import InvalidInputError
from woodlot.forest.params import ForestParams
from woodlot.hyperparameters import ForestOptions
from woodlot.limits import Limits, setting_name
from woodlot.options import check_names
from woodlot.search.options import Cell, Grid

_LEAF_SIZES = (1, 3, 10)


def default_grid(params: ForestParams, n_rows: int, n_features: int) -> Grid:
    """Around the parent's own values. These come first, so that a tie changes nothing."""
    counts = [min(n_features, max(1, int(params.max_features * factor))) for factor in (1, 0.5, 2, 4)]
    leaf_sizes = [params.min_samples_leaf, *(size for size in _LEAF_SIZES if 5 * size <= n_rows)]
    return {"max_features": list(dict.fromkeys(counts)), "min_samples_leaf": list(dict.fromkeys(leaf_sizes))}


def count_cells(grid: Grid) -> int:
    """Refuses a grid that isn't one. A value that is wrong only fails its own cells."""
    if not grid:
        raise InvalidInputError("invalid_option", "`grid` is empty. Name an option, or leave `grid` out.")
    check_names(grid, ForestOptions.model_fields)
    for name, values in grid.items():
        if not values:
            raise InvalidInputError("invalid_option", f"`grid` has no values for `{name}`.")
    return math.prod(len(values) for values in grid.values())


def list_cells(grid: Grid, limits: Limits) -> list[Cell]:
    """The last option varies fastest."""
    mean_length = sum(len(str(values)) / len(values) for values in grid.values())
    if count_cells(grid) * mean_length > limits.max_reply_cells:
        raise InvalidInputError(
            "search_too_large",
            f"The steps of this `grid` would not fit in a reply ({setting_name('max_reply_cells')}). Try fewer values.",
        )
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
