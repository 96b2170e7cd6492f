from dataclasses import replace

import numpy as np
import pytest

from tests.support.proximity import CASES, case, look_up, same_leaf
from woodlot.diagnostics.leaf_index import invert, leaf_sizes, leaf_weights
from woodlot.errors import InvalidInputError
from woodlot.forest.workers import Workers


@pytest.mark.parametrize("name", CASES)
def test_leaves_have_their_rows_and_weights(name):
    model = case(name)
    index, leaves = look_up(model).index(), model.forest.leaves(model.dataset.examples.x)
    weights = np.empty(leaves.shape)
    leaf_weights(index, model.forest.in_bag, leaves, weights)
    together = same_leaf(model)
    assert (leaf_sizes(index, leaves) == together.sum(axis=2)).all()
    assert (index.n_meetings == together.sum(axis=(1, 2))).all()
    assert np.allclose(weights, np.einsum("tij,tj->ti", together, model.forest.in_bag * model.fitting_weights()))
    assert (invert(index, range(model.forest.n_trees), Workers(2)) == leaves).all()
    assert (np.diff(model.dataset.examples.y[index.rows]) >= 0).all()


def test_an_index_of_some_rows_groups_their_slots_by_leaf():
    model, rows = case("classes"), np.array([90, 3, 17, 4, 3])
    leaves = model.forest.leaves(model.dataset.examples.x[rows])
    assert (look_up(model, Workers(3)).build(rows).members == leaves.argsort(axis=1, kind="stable")).all()


def test_the_index_is_built_once_and_outlasts_its_eviction():
    lookup = look_up(case("classes"))
    index = lookup.index()
    assert replace(lookup).index() is index
    lookup.cache.entries.clear()
    assert lookup.index() is index


def test_an_index_past_the_limit_is_refused():
    with pytest.raises(InvalidInputError, match=r"150 rows in 30 trees.*WOODLOT_MAX_CELLS"):
        look_up(case("classes"), max_cells=4_499).index()


def test_affordable_rows_are_counted_by_the_leaves_they_reach():
    lookup = look_up(case("huge leaves"))
    x = lookup.dataset.examples.x
    steps = 1e6 * same_leaf(lookup).sum(axis=(0, 2)).cumsum()
    assert lookup.affordable_rows(x, steps[40] + 1e6, lambda sizes: sizes * 1e6) == 41
    assert lookup.affordable_rows(x, steps[-1] * 1.01, lambda sizes: sizes * 1e6) == len(x)
