import numpy as np
import pytest

from tests.support.examples import make_examples, make_model
from woodlot.diagnostics.partial_dependence import choose_grid, mean_over_grid
from woodlot.forest.workers import Workers


@pytest.mark.parametrize("feature", range(4))
def test_means_match_predicting_once_per_value(varied_model, feature):
    examples, forest = varied_model.dataset.examples, varied_model.forest
    grid = choose_grid(examples, feature, None)
    found = mean_over_grid(examples, np.arange(160), forest, feature, grid)
    x = examples.x.copy()
    for value, means in zip(grid, found, strict=True):
        x[:, feature] = value
        np.testing.assert_allclose(means, np.average(forest.predict(x), 0, examples.weights), atol=1e-12)
    np.testing.assert_array_equal(found, mean_over_grid(examples, np.arange(160), forest, feature, grid, Workers(7)))


def test_a_grid_of_numbers_runs_through_the_quantiles():
    examples = make_examples(201)
    assert choose_grid(examples, 0, 5).tolist() == np.sort(examples.x[:, 0])[::50].tolist()


def test_a_short_grid_of_levels_has_the_commonest():
    examples = make_examples(n_levels=(9,))
    sizes = np.bincount(examples.x[:, 5].astype(int))
    assert sorted(sizes[choose_grid(examples, 5, 3).astype(int)]) == sorted(sizes)[-3:]


def test_a_sample_is_disclosed_and_follows_the_whole():
    model = make_model(make_examples(1000, n_classes=0))
    whole, sample = model.partial_dependence(feature="x0"), model.partial_dependence(feature="x0", max_rows=300)
    assert (whole.n_rows, sample.n_rows) == (1000, 300)
    assert sample.predictions == pytest.approx(whole.predictions, abs=0.2)
    assert whole.predictions[-1] - whole.predictions[0] > 4
