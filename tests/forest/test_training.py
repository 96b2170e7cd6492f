import weakref
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestRegressor

from tests.forest import naive
from tests.forest.growing import contents, grow, make_params
from tests.support.examples import make_examples, make_trained
from woodlot.forest.archive import from_arrays, to_arrays
from woodlot.forest.covers import covers
from woodlot.forest.examples import Examples
from woodlot.forest.joining import join
from woodlot.forest.level_sets import count_levels, listed_levels
from woodlot.forest.nodes import LEVEL_LIST, LEVEL_MASK
from woodlot.forest.ranking import rank
from woodlot.forest.training import estimate_bytes, grow_trees
from woodlot.forest.workers import Workers


def mixed_examples(n_classes, n_rows=400):
    return make_examples(n_rows, 4, n_classes, n_levels=(5, 100, 300), missing=0.1)


def out_of_bag(model):
    totals = np.zeros((model.dataset.examples.n_rows, model.forest.n_outputs))
    model.forest.add_out_of_bag(model.dataset.examples.x, totals)
    return totals


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_seed_gives_one_forest_on_any_threads_and_in_any_parts(n_classes):
    examples = mixed_examples(n_classes, 3000)
    model = make_trained(examples, aggregation="mean", min_samples_leaf=2, level_penalty=0)
    for n_threads in (2, 7):
        ranked = rank(examples, Workers(n_threads))
        parts = [grow_trees(ranked, model.params, trees, Workers(n_threads)) for trees in (range(11), range(11, 30))]
        assert contents(join(parts)) == contents(model.forest)
        grown_on = grow_trees(ranked, model.params, range(11, 30), Workers(n_threads), earlier=parts[0])
        assert contents(grown_on) == contents(model.forest)
        assert (model.forest.predict(examples.x, Workers(n_threads)) == model.forest.predict(examples.x)).all()


@pytest.mark.parametrize(("n_classes", "aggregation"), [(0, "mean"), (3, "vote"), (3, "mean")])
@pytest.mark.parametrize("n_rows", [1, 7, 65, 400])
def test_walking_equals_the_naive_walk(n_classes, aggregation, n_rows):
    examples = mixed_examples(n_classes)
    forest = make_trained(examples, n_estimators=6, aggregation=aggregation, min_samples_leaf=3, level_penalty=0).forest
    x = make_examples(n_rows, 4, 0, n_levels=(5, 100, 300), missing=0.1, seed=1).x
    leaves = np.array([[naive.leaf(forest.trees, tree, row) for row in x] for tree in range(6)])
    np.testing.assert_array_equal(forest.leaves(x) + forest.trees.roots[:-1, None], leaves)
    outputs = [[naive.output(forest.trees, at, n_classes) for at in tree] for tree in leaves]
    np.testing.assert_allclose(forest.predict(x), np.mean(outputs, axis=0), atol=1e-12)
    assert (forest.predict(x[-1:]) == forest.predict(x)[-1:]).all()


def test_rows_in_several_passes_get_what_they_would_alone():
    examples = make_examples(1100, 120, 0)
    forest, totals = grow(examples, n_estimators=5), np.zeros((1100, 1))
    leaves = np.hstack([forest.leaves(row[None]) for row in examples.x])
    values = forest.trees.nodes["value"][leaves + forest.trees.roots[:-1, None]]
    forest.add_out_of_bag(examples.x, totals)
    np.testing.assert_array_equal(forest.leaves(examples.x), leaves)
    np.testing.assert_array_equal(forest.predict(examples.x)[:, 0], values.mean(axis=0))
    np.testing.assert_array_equal(totals[:, 0], (values * (forest.in_bag == 0)).sum(axis=0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_matrix_is_walked_in_either_order_and_precision(dtype, order):
    examples = mixed_examples(3)
    forest, x = grow(examples, level_penalty=0), examples.x.astype(dtype, order)
    assert (forest.predict(x, Workers(2)) == forest.predict(x.astype(np.float64, "C"))).all()
    assert (forest.leaves(x) == forest.leaves(x.astype(np.float64, "C"))).all()
    with pytest.raises(ValueError, match="contiguous"):
        forest.predict(x[::-1])


@pytest.mark.parametrize("n_levels", [63, 64, 65, 300, 5000])
def test_level_sets_of_any_size_are_routed_and_listed(n_levels):
    examples = make_examples(600, 0, 0, n_levels=(n_levels,), missing=0.05)
    forest = make_trained(examples, n_estimators=1).forest
    x = np.append(np.arange(0, n_levels, 1 + n_levels // 400), [n_levels - 1, np.nan, *examples.x[:100, 0]])[:, None]
    assert forest.leaves(x)[0].tolist() == [naive.leaf(forest.trees, 0, row) for row in x]
    splits = forest.trees.nodes[np.isin(forest.trees.nodes["kind"], (LEVEL_MASK, LEVEL_LIST))]
    sets = [naive.level_bits(forest.trees, node) for node in splits]
    assert [sum(1 << level for level in listed_levels(node, forest.trees.extras)) for node in splits] == sets
    assert count_levels(splits, forest.trees.extras).tolist() == [bits.bit_count() for bits in sets]


def test_parts_of_very_different_sizes_join():
    examples = mixed_examples(3)
    parts = [make_trained(examples, n_estimators=3, max_depth=depth).forest for depth in (1, 4, None)]
    np.testing.assert_array_equal(
        join(parts).leaves(examples.x), np.vstack([part.leaves(examples.x) for part in parts])
    )


def test_leaves_and_covers_are_the_weighted_bag():
    examples = replace(mixed_examples(0), weights=np.random.default_rng(0).integers(4, size=400).astype(float))
    model = make_trained(examples, n_estimators=3)
    forest, found = model.forest, covers(model.forest, examples.x, model.fitting_weights())
    for tree in range(3):
        weights = forest.in_bag[tree] * model.fitting_weights()
        for at, _, rows, right in naive.visit(forest.trees, tree, examples.x, np.flatnonzero(weights)):
            assert found[at] == pytest.approx(weights[rows].sum())
            if right is None:
                assert forest.trees.nodes[at]["value"] == pytest.approx(
                    np.average(examples.y[rows], None, weights[rows])
                )


@pytest.mark.parametrize(
    "options", [{"level_penalty": 0}, {"aggregation": "mean", "max_depth": 3}, {"min_samples_split": 1000}]
)
def test_a_forest_survives_its_archive(options, monkeypatch):
    monkeypatch.setattr("woodlot.forest.archive._NODES_PER_BLOCK", 30)
    forest = make_trained(mixed_examples(3, 401), n_estimators=5, **options).forest
    assert contents(from_arrays(to_arrays(forest))) == contents(forest)
    forest.in_bag[0, 0] = 200
    assert contents(from_arrays(to_arrays(forest, Workers(3)))) == contents(forest)


def test_bags_follow_the_sampling():
    y = np.repeat([0.0, 1.0], [90, 10])
    examples = replace(make_examples(100), y=y)

    def draws_by_class(**options):
        return np.unique(make_trained(examples, **options).forest.in_bag @ np.eye(2)[y.astype(int)], axis=0)

    assert set(draws_by_class().sum(axis=1)) == {100}
    assert set(draws_by_class(max_samples=30).sum(axis=1)) == {30}
    assert draws_by_class(sampling="stratified", max_samples=0.5).tolist() == [[45, 5]]
    assert draws_by_class(sampling="balanced").tolist() == [[10, 10]]
    without_replacement = make_trained(examples, bootstrap=False, max_samples=0.4).forest.in_bag
    assert (without_replacement.max(), set(without_replacement.sum(axis=1))) == (1, {40})
    assert (make_trained(make_examples(2000)).forest.in_bag == 0).mean() == pytest.approx(0.368, abs=0.01)


def test_rows_are_drawn_by_their_tickets_up_to_what_a_byte_can_count():
    in_bag = grow(make_examples(300, tickets=np.repeat([1, 9, 1000], [200, 99, 1])), max_samples=0.5).in_bag
    assert [in_bag[:, :200].mean(), in_bag[:, 200:299].mean()] == pytest.approx([0.5, 4.5], rel=0.05)
    assert set(in_bag[:, -1]) == {255}


@pytest.mark.parametrize("sampling", ["uniform", "stratified", "balanced"])
def test_a_group_is_in_or_out_of_bag_whole(sampling):
    in_bag = make_trained(make_examples(200, groups=np.arange(200) // 4), sampling=sampling).forest.in_bag
    assert (in_bag == 0).any()
    assert (np.ptp(in_bag.reshape(30, 50, 4), axis=2) == 0).all()


def test_weights_count_only_in_proportion_and_zero_is_never_drawn():
    weights = np.random.default_rng(0).integers(4, size=200).astype(float)
    forest = make_trained(make_examples(weights=weights), min_samples_leaf=3).forest
    assert not forest.in_bag[:, weights == 0].any()
    assert contents(make_trained(make_examples(weights=1000 * weights), min_samples_leaf=3).forest) == contents(forest)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
def test_weights_far_apart_still_give_a_sound_forest(criterion):
    examples = replace(mixed_examples(3), weights=10.0 ** np.random.default_rng(0).integers(-300, 300, 400))
    shares = make_trained(examples, criterion=criterion, aggregation="mean").forest.predict(examples.x)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize(
    "options", [{}, {"sampling": "stratified"}, {"sampling": "balanced"}, {"class_weight": "balanced"}]
)
def test_out_of_bag_error_on_coin_flips_is_chance(options):
    examples = make_examples(1000, 2, n_levels=(200,), missing=0.1)
    examples = replace(examples, y=np.random.default_rng(1).integers(2, size=1000).astype(float))
    assert 0.44 < (out_of_bag(make_trained(examples, **options)).argmax(axis=1) != examples.y).mean() < 0.56


def test_the_level_penalty_cuts_the_cost_of_noise_with_many_levels():
    def error(examples, **options):
        return (out_of_bag(make_trained(examples, n_estimators=100, **options)).argmax(axis=1) != examples.y).mean()

    clean = make_examples(1000, 3, noise=1)
    noise = np.random.default_rng(1).integers(200, size=(1000, 3))
    noisy = replace(clean, x=np.hstack([clean.x, noise]), n_levels=np.array([0, 0, 0, 200, 200, 200]))
    assert error(noisy) - error(clean) < (error(noisy, level_penalty=0) - error(clean)) / 2


def test_iris_is_learned_from_twenty_trees():
    x, y = load_iris(return_X_y=True)
    iris, errors = Examples(x, y.astype(float), 3, np.zeros(4, int)), []
    for seed in range(50):
        order = np.random.default_rng(seed).permutation(150)
        forest = make_trained(iris.take_rows(order[:105]), n_estimators=20, random_state=seed).forest
        errors.append((forest.predict(x[order[105:]]).argmax(axis=1) != y[order[105:]]).mean())
    assert np.mean(errors) < 0.07


def test_histograms_are_as_accurate_as_scikit_learn():
    examples = make_examples(6000, 6, 0)
    training, test = examples.take_rows(np.arange(3000)), examples.take_rows(np.arange(3000, 6000))
    ours = make_trained(training, max_features=2).forest.predict(test.x)[:, 0]
    peer = RandomForestRegressor(30, max_features=2, min_samples_split=5, random_state=0).fit(training.x, training.y)
    assert np.mean((ours - test.y) ** 2) < 1.05 * np.mean((peer.predict(test.x) - test.y) ** 2)


def test_codes_keep_order_and_their_bounds_hold():
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(size=3000), random.integers(255, size=3000), random.zipf(1.3, 3000)])
    x[::10] = np.nan
    ranked = rank(Examples(x, np.zeros(3000), 0, np.zeros(3, int)))
    assert ranked.merged.tolist() == [True, False, True]
    assert (ranked.by_row == ranked.by_feature.T).all()
    for column, codes, bounds in zip(x.T, ranked.by_feature, ranked.bounds, strict=True):
        assert ((codes == 0) == np.isnan(column)).all()
        used = range(1, int(codes.max()) + 1)
        assert [[column[codes == code].min(), column[codes == code].max()] for code in used] == bounds[used].tolist()
        assert (np.diff(bounds[used].ravel()) >= 0).all()


@pytest.mark.parametrize("n_classes", [0, 2, 20])
def test_the_memory_estimate_covers_pure_noise(n_classes):
    examples = make_examples(3000, n_classes=n_classes, noise=1000)
    model = make_trained(examples)
    assert 1.8 * model.forest.nbytes < estimate_bytes(examples, model.params, 1) < 6 * model.forest.nbytes


def test_the_memory_estimate_covers_the_shares_of_many_classes():
    examples, options = make_examples(2000, n_classes=200, noise=1000), {"aggregation": "mean", "min_samples_leaf": 20}
    assert 1.8 * grow(examples, **options).nbytes < estimate_bytes(examples, make_params(examples, **options), 1)


def test_raising_in_the_progress_call_stops_the_growth():
    examples, finished = make_examples(20_000), []

    def cancel(n_trees):
        finished.append(n_trees)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        grow_trees(rank(examples), make_trained().params, range(1000), Workers(2), cancel)
    assert 0 < sum(finished) < 200


def test_nested_maps_keep_nothing_alive():
    workers = Workers(2)

    def outer(_):
        results = [weakref.ref(result) for result in workers.map(np.zeros, [1, 2, 3])]
        return [result() for result in results]

    assert workers.map(outer, range(4)) == [[None] * 3] * 4
