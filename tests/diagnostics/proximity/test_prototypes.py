import numpy as np
import pytest

from tests.support.proximity import CLASSIFICATIONS, case, look_up, same_leaf
from woodlot.diagnostics.proximity import prototypes as prototypes_module
from woodlot.diagnostics.proximity.prototypes import prototypes
from woodlot.errors import ConflictError


@pytest.mark.parametrize("name", CLASSIFICATIONS)
def test_a_prototype_has_most_classmates_and_describes_them(name):
    model = case(name)
    examples, counts = model.dataset.examples, same_leaf(model).sum(axis=0)
    np.fill_diagonal(counts, 0)
    classmates = [
        [other for other in np.argsort(-near, kind="stable")[:15] if near[other] and examples.y[other] == label]
        for near, label in zip(counts, examples.y, strict=True)
    ]
    found = prototypes(look_up(model), 15).by_class
    assert [prototype.class_number for prototype in found] == list(range(examples.n_classes))
    for prototype in found:
        rows = np.flatnonzero(examples.y == prototype.class_number)
        best = max(rows, key=lambda row: (len(classmates[row]), counts[row, classmates[row]].sum()))
        assert (prototype.position, list(prototype.classmates)) == (best, classmates[best])
        for feature, column in enumerate(examples.x[classmates[best] or [best]].T):
            observed = column[~np.isnan(column)]
            if not len(observed):
                assert np.isnan(prototype.quartiles[feature]).all()
            elif examples.n_levels[feature]:
                assert prototype.quartiles[feature, 1] == max(sorted(observed), key=list(observed).count)
            else:
                np.testing.assert_allclose(prototype.quartiles[feature], np.percentile(observed, [25, 50, 75]))


def test_a_sample_keeps_every_class(monkeypatch):
    monkeypatch.setattr(prototypes_module, "ALWAYS_EXACT_ROWS", 21)
    model = case("a class of one row")
    assert list(np.bincount(model.dataset.examples.y[model.sample_rows(21)].astype(int))) == [10, 10, 1]
    found = prototypes(look_up(model), 5)
    assert (found.n_reference_rows, len(found.by_class)) == (21, 3)


def test_regression_has_no_prototypes():
    with pytest.raises(ConflictError, match="clusters"):
        prototypes(look_up(case("regression")), 10)
