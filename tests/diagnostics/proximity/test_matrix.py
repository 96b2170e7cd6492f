import numpy as np
import pytest

from tests.support.examples import make_examples, make_trained
from tests.support.proximity import CASES, REGRESSIONS, case, look_up, naive_proximities
from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.proximity.matrix import proximities
from woodlot.errors import ConflictError


def whole_matrix(model, kind):
    return proximities(look_up(model), kind, np.arange(model.dataset.examples.n_rows))


@pytest.mark.parametrize("kind", ["all", "oob", "gap"])
@pytest.mark.parametrize("name", CASES)
def test_pages_and_squares_match_the_definition(name, kind):
    model = case(name)
    expected = naive_proximities(model, kind)
    np.testing.assert_allclose(whole_matrix(model, kind), expected, atol=1e-12)
    chosen = np.array([77, 0, 31, 77, 149, 8]) % len(expected)
    square = proximities(look_up(model), kind, chosen[1:4], chosen)
    np.testing.assert_allclose(square, expected[np.ix_(chosen[1:4], chosen)], atol=1e-12)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_gap_weights_reproduce_the_oob_means(name):
    model = case(name)
    examples = model.dataset.examples
    means = oob_outputs(examples, model.forest)[:, 0]
    np.testing.assert_allclose(whole_matrix(model, "gap") @ examples.y, means, atol=1e-10)


def test_gap_weights_reproduce_the_oob_votes():
    examples = make_examples(n_classes=3)
    model = make_trained(examples, class_weight={"0": 5, "1": 1, "2": 0.5})
    votes = whole_matrix(model, "gap") @ np.eye(3)[examples.y.astype(int)]
    np.testing.assert_allclose(votes, oob_outputs(examples, model.forest), atol=1e-12)


@pytest.mark.parametrize("kind", ["oob", "gap"])
def test_without_bootstrap_the_refusal_names_the_alternative(kind):
    with pytest.raises(ConflictError, match="kind=all"):
        whole_matrix(make_trained(bootstrap=False), kind)
