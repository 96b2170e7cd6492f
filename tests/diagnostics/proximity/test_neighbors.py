import tracemalloc

import numpy as np
import pytest

from tests.support.examples import make_examples, make_trained
from tests.support.proximity import CASES, case, look_up, same_leaf
from woodlot.diagnostics.proximity.neighbors import new_row_neighbors, quick_page_size, training_neighbors
from woodlot.errors import InvalidInputError


def assert_nearest(found, matrix, k):
    nearest = np.argsort(-matrix, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found.positions, nearest)
    np.testing.assert_allclose(found.proximities, np.take_along_axis(matrix, nearest, axis=1))


@pytest.mark.parametrize("k", [1, 10, 1_000])
@pytest.mark.parametrize("name", CASES)
def test_neighbours_are_the_top_of_each_matrix_row(name, k):
    model = case(name)
    matrix, x = same_leaf(model).mean(axis=0), model.dataset.examples.x[:20] + 0.0
    x[:, :3] += 0.1
    np.fill_diagonal(matrix, -1)
    assert_nearest(training_neighbors(look_up(model), np.arange(len(matrix)), k), matrix, min(k, len(matrix) - 1))
    assert_nearest(new_row_neighbors(look_up(model), x, k), same_leaf(model, x).mean(axis=0), k)


@pytest.fixture(scope="module")
def wide_square():
    """The square of its row count passes 2**31."""
    return make_trained(make_examples(46_341, 2, noise=0.0), n_estimators=10, max_depth=2)


def test_the_last_of_46341_rows_has_neighbours_in_bounded_memory(wide_square):
    matrix = same_leaf(wide_square, wide_square.dataset.examples.x[-1:]).mean(axis=0)
    matrix[0, -1] = -1
    training_neighbors(look_up(case("two rows")), np.array([0]), 1)  # loads the kernels
    tracemalloc.start()
    try:
        found = training_neighbors(look_up(wide_square), np.array([46_340]), 10)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_nearest(found, matrix, 10)
    assert peak < 20e6


def test_huge_leaves_shorten_the_default_page_and_refuse_a_long_one(wide_square):
    lookup, rows = look_up(wide_square, max_diagnostic_steps=10**9), np.arange(46_341)
    size = quick_page_size(lookup, rows, 10)
    assert 1_000 < size < 20_000
    with pytest.raises(InvalidInputError, match=f"WOODLOT_MAX_DIAGNOSTIC_STEPS.*at most {size:,} rows"):
        training_neighbors(lookup, rows, 10)
