import math

import pytest

from woodlot.search.options import SelectionOptions
from woodlot.search.selection import choose_step, schedule


@pytest.mark.parametrize(
    ("n_features", "options", "sizes"),
    [
        (20, {}, [20, 16, 13, 10, 8, 6, 5, 4, 3, 2]),
        (100, {"drop_fraction": 0.9, "min_features": 5}, [100, 10, 5]),
        (4, {"drop_fraction": 1e-9, "min_features": 1}, [4, 3, 2, 1]),
        (1, {}, [1]),
    ],
)
def test_schedule(n_features, options, sizes):
    assert schedule(n_features, SelectionOptions(**options)) == sizes


@pytest.mark.parametrize(
    ("errors", "rule", "step"),
    [
        ([0.4, 0.3, 0.1 + 0.2, 0.34, 0.5], "lowest_error", 2),
        ([0.4, 0.3, 0.4, 0.34, 0.5], "one_se", 3),
        ([math.nan, math.nan], "one_se", 0),
    ],
)
def test_the_smallest_forest_that_is_good_enough_wins(errors, rule, step):
    assert choose_step(errors, [0.05] * len(errors), SelectionOptions(rule=rule)) == step
