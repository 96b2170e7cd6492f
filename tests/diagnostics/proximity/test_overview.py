import numpy as np

from tests.support.examples import make_trained
from tests.support.proximity import case, look_up
from woodlot.diagnostics.proximity import overview
from woodlot.diagnostics.proximity.clusters import clusters
from woodlot.diagnostics.proximity.embedding import embedding
from woodlot.diagnostics.proximity.imputation import imputed_training_rows
from woodlot.diagnostics.proximity.matrix import proximities
from woodlot.diagnostics.proximity.neighbors import training_neighbors
from woodlot.diagnostics.proximity.outliers import training_scores, worst_first
from woodlot.diagnostics.proximity.overview import proximity_map, top_outliers
from woodlot.forest.workers import Workers


def test_a_small_models_overview_agrees_with_the_routes():
    lookup = look_up(case("classes"))
    assert (proximity_map(lookup).coordinates == embedding(lookup, "gap", 2).coordinates).all()
    assert (top_outliers(lookup).positions == worst_first(lookup)[:10]).all()


def test_a_large_models_overview_is_sampled_and_builds_no_index(monkeypatch):
    monkeypatch.setattr(overview, "_PAIRS_SCORED", 150 * 12)
    cache = look_up(case("classes"))
    drawn, worst = proximity_map(cache, 60), top_outliers(cache)
    assert (len(set(drawn.positions)), drawn.coordinates.shape, drawn.kind) == (60, (60, 2), "gap")
    assert worst.n_trees == 12
    assert not cache.cache.entries
    smaller = make_trained(cache.dataset.examples, n_estimators=12)
    assert (worst.positions == worst_first(look_up(smaller))[:10]).all()


def test_without_bootstrap_the_map_is_the_classical_one():
    assert proximity_map(look_up(make_trained(bootstrap=False))).kind == "all"


def test_every_result_is_the_same_on_any_number_of_threads():
    def results(lookup):
        rows = np.arange(700)
        return [
            proximities(lookup, "gap", rows),
            training_neighbors(lookup, rows, 5).positions,
            training_scores(lookup).scores,
            embedding(lookup, "gap", 2).coordinates,
            clusters(lookup, "gap", 4).clusters,
            imputed_training_rows(lookup),
        ]

    np.testing.assert_equal(results(look_up(case("huge leaves"))), results(look_up(case("huge leaves"), Workers(7))))
