from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from tests.support.examples import make_examples, make_trained
from tests.support.proximity import CASES, case, look_up, naive_proximities
from woodlot.diagnostics.proximity import embedding as embedding_module
from woodlot.diagnostics.proximity.clusters import clusters
from woodlot.diagnostics.proximity.embedding import embedding
from woodlot.errors import ConflictError


def separation(coordinates, y):
    return cross_val_score(KNeighborsClassifier(15), coordinates, y).mean()


def blobs(n_rows):
    examples = make_examples(n_rows, 3, 3)
    return replace(examples, x=examples.x + 4 * np.eye(3)[examples.y.astype(int)])


@pytest.fixture
def few_landmarks(monkeypatch):
    monkeypatch.setattr(embedding_module, "ALWAYS_EXACT_ROWS", 0)
    monkeypatch.setattr(embedding_module, "_SAMPLED_LANDMARKS", 300)


@pytest.mark.parametrize("kind", ["all", "gap"])
@pytest.mark.parametrize("name", CASES)
def test_coordinates_are_the_leading_eigenvectors_of_the_centred_matrix(name, kind):
    matrix = np.nan_to_num(naive_proximities(case(name), kind))
    centring = np.eye(len(matrix)) - 1 / len(matrix)
    centred = centring @ (matrix + matrix.T) / 2 @ centring
    values = np.append(np.linalg.eigvalsh(centred), np.zeros(3))
    found = embedding(look_up(case(name)), kind, 3)
    np.testing.assert_allclose(found.eigenvalues, np.sort(values)[::-1][:3], atol=1e-6)
    np.testing.assert_allclose(centred @ found.coordinates, found.coordinates * found.eigenvalues, atol=1e-4)
    np.testing.assert_allclose(found.coordinates.T @ found.coordinates, np.diag(found.eigenvalues), atol=1e-6)
    assert (found.coordinates.max(axis=0) >= -found.coordinates.min(axis=0)).all()


@pytest.mark.parametrize("sampled", [False, True])
def test_random_labels_show_no_classes_by_default(sampled, request):
    if sampled:
        request.getfixturevalue("few_landmarks")
    y = np.random.default_rng(3).integers(2, size=600).astype(float)
    lookup = look_up(make_trained(make_examples(600, 20, y=y), n_estimators=100))
    assert separation(embedding(lookup, "gap", 2).coordinates, y) < 0.58
    assert separation(embedding(lookup, "all", 2).coordinates, y) > 0.7


@pytest.mark.parametrize("kind", ["all", "gap"])
def test_landmarks_place_every_row_with_its_class(kind, few_landmarks):
    examples = blobs(3_000)
    found = clusters(look_up(make_trained(examples)), kind, 3)
    assert found.n_reference_rows == 300
    assert adjusted_rand_score(examples.y, found.clusters) > 0.9


def test_clusters_find_the_classes_and_are_numbered_by_size():
    examples = blobs(300)
    found = clusters(look_up(make_trained(examples, n_estimators=100)), "gap", 3)
    assert adjusted_rand_score(examples.y, found.clusters) > 0.9
    assert list(found.sizes) == list(np.bincount(found.clusters)) == sorted(found.sizes, reverse=True)


@pytest.mark.parametrize(("name", "sizes"), [("constant target", [150]), ("two rows", [1, 1])])
def test_there_are_no_more_clusters_than_distinct_rows(name, sizes):
    assert list(clusters(look_up(case(name)), "all", 5).sizes) == sizes


def test_without_bootstrap_only_the_classical_picture_exists():
    lookup = look_up(make_trained(bootstrap=False))
    with pytest.raises(ConflictError, match="kind=all"):
        embedding(lookup, "gap", 2)
    assert embedding(lookup, "all", 2).eigenvalues[1] > 0
