"""Small models that between them have every kind of node, leaf and weight."""

import numpy as np
import pytest

from tests.support.examples import make_examples, make_trained
from woodlot.forest.examples import Examples

_WEIGHTS = np.random.default_rng(1).integers(4, size=160) * 0.7
_KINDS = {
    "two classes": ({"n_classes": 2}, {}),
    "votes with weights": ({"n_classes": 4, "weights": _WEIGHTS}, {"class_weight": "balanced"}),
    "mixed leaves": ({"n_classes": 3}, {"aggregation": "mean", "min_samples_leaf": 6}),
    "two mixed classes": ({"n_classes": 2}, {"aggregation": "mean", "max_depth": 3}),
    "regression": ({"n_classes": 0}, {}),
    "weighted regression": ({"n_classes": 0, "weights": _WEIGHTS}, {}),
}


@pytest.fixture(scope="package", params=_KINDS)
def varied_model(request):
    table, options = _KINDS[request.param]
    return make_trained(make_examples(160, 2, n_levels=(5, 70), missing=0.1, **table), n_estimators=6, **options)


@pytest.fixture(scope="package")
def deep_model():
    """One tree in which each split peels off one row."""
    x = np.arange(3000.0)[:, None]
    examples = Examples(x, x[:, 0] % 2, 2, np.zeros(1, int))
    return make_trained(examples, n_estimators=1, bootstrap=False, split_search="exact")
