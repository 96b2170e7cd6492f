import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest

from tests.forest.growing import contents, grow
from tests.support.examples import make_examples
from woodlot.forest import loading
from woodlot.forest.archive import from_arrays, to_arrays


@pytest.fixture
def may_finish(monkeypatch):
    """Every forest counts as large, and its nodes are held back until this is set."""
    event = threading.Event()
    monkeypatch.setattr(loading, "_FEWEST_NODES", 0)
    monkeypatch.setattr(loading, "from_arrays", lambda *arguments: event.wait(30) and from_arrays(*arguments))
    yield event
    event.set()


@pytest.mark.parametrize(
    ("n_features", "n_classes", "options"),
    [
        (3, 0, {}),
        (300, 3, {}),
        (3, 4, {"aggregation": "mean", "min_samples_leaf": 3}),
        (3, 2, {"min_samples_split": 999}),
    ],
)
def test_rows_get_the_same_answers_before_the_nodes_are_there(may_finish, n_features, n_classes, options):
    examples = make_examples(300, n_features, n_classes, n_levels=(5, 200), missing=0.1)
    forest = grow(examples, n_estimators=7, level_penalty=0, **options)
    loaded = loading.load_forest(to_arrays(forest))
    np.testing.assert_array_equal(loaded.predict(examples.x), forest.predict(examples.x))
    assert (loaded.nbytes, loaded.n_trees, "trees" in vars(loaded)) == (forest.nbytes, 7, False)
    with pytest.raises(ValueError, match="features"):
        loaded.predict(examples.x[:, :2].copy())

    may_finish.set()
    for whole in (loaded, replace(loaded), pickle.loads(pickle.dumps(loaded))):
        assert (contents(whole), whole.nbytes) == (contents(forest), forest.nbytes)
    np.testing.assert_array_equal(replace(loaded).predict(examples.x), forest.predict(examples.x))


def test_a_failure_to_load_reaches_whoever_needs_the_trees(may_finish, monkeypatch):
    def fail(*_):
        raise MemoryError

    forest = grow(make_examples())
    monkeypatch.setattr(loading, "from_arrays", fail)
    loaded = loading.load_forest(to_arrays(forest))
    with pytest.raises(MemoryError):
        loaded.part(0, 1)
    monkeypatch.setattr(loading, "from_arrays", from_arrays)
    assert contents(loaded) == contents(forest)
