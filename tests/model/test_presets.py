"""What must hold under every preset."""

import functools
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from sklearn.datasets import make_classification

import woodlot
from tests.support.examples import make_dataset, make_examples, make_model
from tests.support.services import refused
from woodlot.forest.examples import Examples
from woodlot.forest.workers import SERIAL, Workers
from woodlot.limits import Limits
from woodlot.model.model import Model
from woodlot.model.options import ModelOptions
from woodlot.model.training import Run, outline, training_bytes
from woodlot.search.compute import LocalCompute

SHAPE = {"n_features": 3, "n_levels": (4, 70), "missing": 0.05}
NEW_X = make_examples(40, **SHAPE, seed=1).x

presets = pytest.mark.parametrize("preset", ["tuned", "best"])
tasks = pytest.mark.parametrize("n_classes", [0, 2, 3])


@functools.cache
def model_of(preset, n_classes):
    """Half of the target is linear, so that a blend needs both its trend and its forests."""
    examples = make_examples(500, n_classes=0, **SHAPE)
    y = examples.y + 3 * np.abs(np.nan_to_num(examples.x[:, 2]))
    y = (y.argsort().argsort() * n_classes // len(y)).astype(float) if n_classes else y
    return make_model(replace(examples, y=y, n_classes=n_classes), preset=preset)


def outputs(model, x=NEW_X):
    return model.ensemble.predict(x, model.workers)


def as_table(model, x):
    columns = {}
    for feature, values in zip(model.spec.features, x.T, strict=True):
        cells = (
            [None if np.isnan(value) else feature.levels[int(value)] for value in values] if feature.levels else values
        )
        columns[feature.name] = pa.array(cells, from_pandas=True)
    return pa.table(columns)


def test_the_blends_under_test_have_every_kind_of_part():
    for n_classes in (0, 2, 3):
        ensemble = model_of("best", n_classes).ensemble
        assert ensemble.blend.trend and len(ensemble.members) > 1
        assert any(member.direction for member in ensemble.members) == bool(n_classes)


@pytest.mark.parametrize(
    ("options", "preset"),
    [
        ({}, "tuned"),
        (
            {"n_estimators": 9, "random_state": 1, "monotonic": {"x": 1}, "weight_column": "w", "max_depth": None},
            "tuned",
        ),
        ({"max_depth": 3}, "classic"),
        ({"splitter": "random"}, "classic"),
        ({"bootstrap": True}, "classic"),
        ({"max_depth": 3, "preset": "best"}, "best"),
    ],
)
def test_the_default_is_tuned_unless_an_option_says_how_trees_grow(options, preset):
    table = pa.table({"x": np.arange(50) / 7, "w": np.ones(50), "y": np.arange(50) / 3})
    model = woodlot.train(table, target="y", **{"n_estimators": 5} | options)
    assert model.info.preset == preset
    assert bool(model.info.trials) == (model.ensemble.blend.calibration is not None) == (preset != "classic")


@presets
def test_options_that_are_given_stay_fixed(preset):
    model = make_model(make_examples(n_classes=0), preset=preset, min_samples_leaf=7, max_depth=4)
    assert {(member.params.min_samples_leaf, member.params.max_depth) for member in model.ensemble.members} == {(7, 4)}
    assert {trial.params["splitter"] for trial in model.info.trials if trial.params} == {"best", "random"}


def test_tuned_takes_large_leaves_for_a_noisy_target_and_small_ones_for_a_clean_one():
    leaves = [
        make_model(make_examples(2000, n_classes=0, noise=noise), preset="tuned").info.params["min_samples_leaf"]
        for noise in (0.0, 6.0)
    ]
    assert leaves[0] == 1 < leaves[1]


def test_the_noise_of_a_few_deep_trees_does_not_lose_them_the_race():
    x, y = make_classification(5000, 16, n_informative=12, n_classes=26, flip_y=0.1, random_state=0)
    examples = Examples(np.ascontiguousarray(x), y.astype(float), 26, np.zeros(16, np.int64))
    assert make_model(examples, preset="tuned", n_estimators=2).info.params["min_samples_leaf"] == 1


@presets
@tasks
def test_threads_do_not_change_the_model(preset, n_classes):
    model = model_of(preset, n_classes)
    again = make_model(model.dataset.examples, Workers(3), preset=preset)
    np.testing.assert_array_equal(outputs(again), outputs(model))
    assert (again.info.oob, again.info.trials) == (model.info.oob, model.info.trials)


@presets
@tasks
def test_contributions_add_up_to_the_prediction(preset, n_classes):
    model = model_of(preset, n_classes)
    x = NEW_X.copy()
    x[0, :3], x[1, :3] = 1e6, -1e6  # past the calibration's limits
    found = model.explain(as_table(model, x))
    totals = np.array(found.baseline) + np.sum(found.contributions, axis=1)
    np.testing.assert_allclose(totals.reshape(len(x), -1), outputs(model, x), atol=1e-10)


@presets
@tasks
@pytest.mark.parametrize("feature", [0, 3])
def test_partial_dependence_is_the_whole_models_mean_prediction(preset, n_classes, feature):
    model = model_of(preset, n_classes)
    found, x = model.partial_dependence(feature=f"x{feature}", n_values=4), model.dataset.examples.x.copy()
    levels = model.spec.features[feature].levels
    for value, mean in zip(found.values, found.predictions, strict=True):
        x[:, feature] = levels.index(value) if levels else value
        np.testing.assert_allclose(mean, outputs(model, x).mean(axis=0), atol=1e-10)


@presets
@tasks
def test_onnx_and_bundles_predict_what_the_model_does(preset, n_classes):
    model = model_of(preset, n_classes)
    content = model.export(inputs="matrix")
    onnx.checker.check_model(content, full_check=True)
    exported = onnxruntime.InferenceSession(content).run(None, {"features": NEW_X})[-1]
    np.testing.assert_allclose(exported.reshape(len(NEW_X), -1), outputs(model), atol=1e-10)
    for include_table in (False, True):
        loaded = woodlot.load(model.export(format="woodlot", include_table=include_table))
        np.testing.assert_array_equal(outputs(loaded), outputs(model))
        assert loaded.oob().error == model.info.oob["error"]


@presets
@pytest.mark.parametrize("n_classes", [0, 2])
def test_growing_equals_training_with_that_many_trees(preset, n_classes):
    parent = model_of(preset, n_classes)
    grown, direct = parent.grow(n_estimators=90), make_model(parent.dataset.examples, preset=preset, n_estimators=90)
    np.testing.assert_array_equal(outputs(grown), outputs(direct))
    for field in ("oob", "params", "options", "trials"):
        assert getattr(grown.info, field) == getattr(direct.info, field)
    assert [step.oob_error for step in grown.info.search.steps] == [parent.info.oob["error"], direct.info.oob["error"]]


@presets
@pytest.mark.parametrize("n_classes", [0, 2])
def test_monotonic_constraints_hold_exactly_even_against_the_data(preset, n_classes):
    examples = make_examples(400, n_classes=n_classes, **SHAPE)
    model = make_model(examples, preset=preset, monotonic={"x0": 1, "x1": -1, "x2": 1})
    for feature, sign in enumerate((1, -1, 1)):
        x = np.repeat(NEW_X, 50, axis=0)
        x[:, feature] = np.tile(np.linspace(-7, 7, 50), len(NEW_X))
        steps = sign * np.diff(outputs(model, x)[:, -1].reshape(len(NEW_X), 50))
        assert steps.min() >= 0 and (feature or steps.max() > 0)


@presets
def test_on_shuffled_labels_the_error_is_at_chance(preset):
    ratios = []
    for seed in range(6):
        examples = make_examples(150, 8, n_classes=2 * (seed % 2), seed=seed)
        shuffled = replace(examples, y=np.random.default_rng(seed).permutation(examples.y))
        expected = make_model(shuffled, preset=preset).info.expected_error
        ratios.append(expected.value / expected.baseline)
    assert 0.97 < np.mean(ratios) < 1.1


@presets
def test_copies_in_a_group_do_not_flatter_the_error(preset):
    examples = make_examples(60, 30, n_classes=0, noise=100).take_rows(np.arange(300) // 5)
    assert make_model(replace(examples, groups=np.arange(300) // 5), preset=preset).info.oob["r2"] < 0.1


@presets
@pytest.mark.parametrize("n_classes", [0, 2])
def test_rows_without_weight_have_no_say(preset, n_classes):
    examples = make_examples(300, n_classes=n_classes, weights=np.arange(300) % 3 / 2)
    spoilt = replace(examples, y=np.where(examples.weights > 0, examples.y, 1 - examples.y if n_classes else 1e4))
    clean, other = (outputs(make_model(each, preset=preset), examples.x) for each in (examples, spoilt))
    np.testing.assert_allclose(other, clean, atol=1e-9)


@presets
def test_calibration_keeps_what_class_weights_ask_for(preset):
    examples = make_examples(1000, n_classes=0, noise=3)
    examples = replace(examples, y=(examples.y > 5) * 1.0, n_classes=2)
    x = make_examples(1000, seed=1).x
    plain, balanced = (outputs(make_model(examples, preset=preset, class_weight=own), x) for own in (None, "balanced"))
    assert plain[:, 1].mean() == pytest.approx(examples.y.mean(), abs=0.02)
    assert balanced[:, 1].mean() > 0.3


@presets
@pytest.mark.parametrize(("n_rows", "n_classes"), [(2, 0), (2, 2), (21, 0), (21, 20), (400, 200)])
@pytest.mark.parametrize("n_estimators", [1, 10])
def test_tiny_tables_and_rare_classes_work(preset, n_rows, n_classes, n_estimators):
    examples = make_examples(n_rows, n_classes=n_classes)
    found = outputs(make_model(examples, preset=preset, n_estimators=n_estimators), examples.x)
    assert np.isfinite(found).all() and (not n_classes or np.allclose(found.sum(axis=1), 1))


@presets
@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_the_size_of_the_targets_and_the_features_changes_nothing(preset, scale):
    examples = make_examples(n_classes=0)
    scaled = replace(examples, x=examples.x * scale, y=examples.y * scale)
    plain, other = (outputs(make_model(each, preset=preset), each.x) for each in (examples, scaled))
    np.testing.assert_allclose(other / scale, plain, atol=1e-9)


@presets
def test_one_huge_target_does_not_flatten_the_other_predictions(preset):
    examples, new = make_examples(500, n_classes=0), make_examples(500, n_classes=0, seed=1)
    examples.y[0] = 1e6
    assert np.median(np.abs(outputs(make_model(examples, preset=preset), new.x)[:, 0] - new.y)) < 1


def test_a_search_keeps_tuned_calibrated_and_is_refused_for_a_blend():
    parent = model_of("tuned", 2)
    for child in (parent.tune(grid={"max_depth": [3]}, validation_folds=0), parent.select_features(validation_folds=0)):
        assert child.info.preset == "tuned" and child.ensemble.blend.calibration is not None
        assert child.info.params["splitter"] == parent.info.params["splitter"]
    for search in (model_of("best", 2).tune, model_of("best", 2).select_features):
        with refused("preset_not_searchable"):
            search()


@pytest.mark.parametrize(
    "options",
    [
        {"bootstrap": False},
        {"monotonic": {"x3": 1}},
        {"monotonic": {"x9": 1}},
        {"monotonic": {"x0": 1}, "n_classes": 3},
    ],
)
def test_options_that_cannot_hold_are_refused(options):
    examples = make_examples(n_classes=options.pop("n_classes", 2), **SHAPE)
    with refused("invalid_option"):
        make_model(examples, preset="tuned", **options)


@presets
def test_progress_rises_to_the_end_and_the_memory_estimate_covers_the_model(preset):
    dataset, shares = make_dataset(make_examples(1000, n_classes=0, noise=0.0)), []
    info = outline(dataset, ModelOptions(preset=preset, n_estimators=100, random_state=0), Limits(), [], name="test")
    model = Model.fit(info, dataset, Run(SERIAL, Limits(), LocalCompute(SERIAL), shares.append))
    assert shares == sorted(shares) and 0.75 < shares[-1] <= 1 and shares.count(1) <= 1
    assert training_bytes(info, dataset, Limits(), 1) > 1.5 * model.ensemble.nbytes
