from dataclasses import replace

import numpy as np
import pytest

from tests.support.examples import make_examples, make_trained
from woodlot.diagnostics.metrics import summarize
from woodlot.diagnostics.out_of_bag import oob_outcomes, oob_outputs
from woodlot.diagnostics.permutation import permutation_importance
from woodlot.forest.ranking import rank
from woodlot.forest.workers import SERIAL, Workers
from woodlot.limits import Limits
from woodlot.search.compute import LocalCompute
from woodlot.search.folds import make_folds
from woodlot.search.options import SelectionOptions, TuningOptions
from woodlot.search.plans import Planner
from woodlot.search.searching import run_search


def search(examples, request, workers=SERIAL, on_progress=lambda share: None, **given):
    given = {"n_estimators": 30, "random_state": 0, **given}
    parent = make_trained(examples, **given)
    planner = Planner(parent, given, None, Limits(), workers.n_threads, lambda n_bytes: None)
    plan = planner.selection(request) if isinstance(request, SelectionOptions) else planner.tuning(request)
    return run_search(plan, parent.spec, parent.dataset, rank(examples), LocalCompute(workers), Limits(), on_progress)


def numbers(names):
    return np.array([int(name[1:]) for name in names])


@pytest.mark.parametrize("rerank", [True, False])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_selection_equals_training_and_ranking_by_hand(n_classes, rerank):
    examples = make_examples(150, 7, n_classes, n_levels=[4], missing=0.05)
    steps = search(examples, SelectionOptions(rerank=rerank, validation_folds=0)).report.steps
    best_first = np.arange(8)
    for step in steps:
        features = np.sort(best_first[: step.n_features])
        assert numbers(step.features).tolist() == features.tolist()
        part = examples.take_features(features)
        forest = make_trained(part).forest
        assert step.oob_error == pytest.approx(summarize(oob_outcomes(part, forest)).error)
        if rerank or step is steps[0]:
            best_first = features[np.argsort(-permutation_importance(part, forest, 0).mean)]


def test_the_validated_error_equals_searching_each_fold_by_hand():
    examples = make_examples(90, 12, noise=2, groups=np.arange(90) // 3)
    report = search(examples, SelectionOptions(drop_fraction=0.5, validation_folds=3), split_search="exact").report
    wrong = []
    for training, held_out in make_folds(examples, np.arange(90), 3, 0):
        request = SelectionOptions(drop_fraction=0.5, validation_folds=0)
        winner = search(examples.take_rows(training), request, split_search="exact").trained
        x = examples.take_rows(held_out).take_features(numbers(f.name for f in winner.spec.features)).x
        wrong.append(winner.forest.predict(x).argmax(axis=1) != examples.y[held_out])
    assert report.validation.fold_errors == pytest.approx([fold.mean() for fold in wrong])
    assert report.validated_error == pytest.approx(np.concatenate(wrong).mean())


def test_features_that_no_tree_uses_are_ordered_by_their_own_signal():
    examples = make_examples(100, 400).take_features(np.arange(400)[::-1])
    request = SelectionOptions(drop_fraction=0.9, validation_folds=0)
    steps = search(examples, request, n_estimators=2, max_features=1, max_depth=2).report.steps
    assert {"x398", "x399"} <= set(steps[1].features)


@pytest.mark.parametrize(
    "request_", [SelectionOptions(drop_fraction=0.5), TuningOptions(grid={"max_depth": [1, 4]}, folds=2)]
)
def test_threads_change_nothing_and_progress_adds_up(request_):
    examples, shares = make_examples(80, 8, 0), []
    assert search(examples, request_, Workers(3), shares.append).report == search(examples, request_).report
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


def test_relative_options_follow_the_features_that_are_left():
    model, options, _ = search(make_examples(100, 64, noise=0), SelectionOptions(drop_fraction=0.75))
    assert model.params.max_features == int(len(model.spec.features) ** 0.5) < 8
    assert "max_features" not in options


def test_counts_that_no_longer_fit_are_cut_down():
    model, options, report = search(make_examples(60, 9, noise=0), SelectionOptions(), max_features=9, max_samples=60)
    assert model.params.max_features == options["max_features"] == len(model.spec.features) < 9
    assert report.validated_error < 0.25


def test_cross_validated_scores_equal_those_by_hand():
    weights = np.random.default_rng(0).uniform(0.1, 3, 120)
    examples = make_examples(120, noise=2, y=(np.arange(120) % 4 == 0) * 1.0, weights=weights)
    grid = {"class_weight": [None, "balanced"], "max_samples": [40], "split_search": ["exact"]}
    report = search(examples, TuningOptions(grid=grid, folds=3, scoring="error", validation_folds=0)).report
    for step in report.steps:
        wrong = np.empty(120)
        for training, held_out in make_folds(examples, np.arange(120), 3, 0):
            forest = make_trained(examples.take_rows(training), **step.params).forest
            wrong[held_out] = forest.predict(examples.x[held_out]).argmax(axis=1) != examples.y[held_out]
        assert step.score == pytest.approx(np.average(wrong, weights=weights))


def test_a_cell_cannot_win_by_keeping_the_hard_rows_in_bag():
    examples = make_examples(100, noise=0)
    examples = replace(examples, y=(examples.x[:, 0] > np.quantile(examples.x[:, 0], 0.7)) * 1.0)
    hiding = {"sampling": "balanced", "bootstrap": False}
    assert np.isnan(oob_outputs(examples, make_trained(examples, **hiding).forest)[examples.y == 1]).all()
    request = TuningOptions(grid={"bootstrap": [False, True]}, scoring="error", validation_folds=0)
    report = search(examples, request, sampling="balanced").report
    assert report.steps[0].score >= 0.3
    assert report.best_params == {"bootstrap": True}


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_a_target_whose_squares_leave_float64_selects_the_same_features(scale):
    examples, request = make_examples(80, 8, 0), SelectionOptions(validation_folds=2)
    assert (
        search(replace(examples, y=examples.y * scale), request).trained.spec == search(examples, request).trained.spec
    )


@pytest.mark.parametrize("request_", [SelectionOptions(), TuningOptions(), TuningOptions(folds=3)])
@pytest.mark.parametrize(
    ("fields", "n_folds"),
    [
        ({"y": (np.arange(24) == 5) * 1.0}, 5),
        ({"groups": np.arange(24) % 3}, 3),
        ({"groups": np.arange(24) % 3, "y": (np.arange(24) % 3 == 0) * 1.0}, 3),
        ({"weights": (np.arange(24) < 4) * 1.0, "y": np.arange(24) % 2 * 1.0}, 4),
    ],
)
def test_tiny_classes_and_few_groups_are_still_validated(request_, fields, n_folds):
    report = search(make_examples(24, 3, **fields), request_, n_estimators=10, class_weight="balanced").report
    assert report.validation.folds == n_folds
    assert 0 <= report.validated_error <= 1


def test_the_parents_settings_stay_unless_clearly_beaten():
    examples, grid = make_examples(300, noise=1), {"max_depth": [1, 20, 30, None], "min_samples_leaf": [1, 2]}
    kept = search(examples, TuningOptions(grid=grid, validation_folds=0)).report
    assert (kept.kept_parent, kept.best_params) == (True, {"max_depth": None, "min_samples_leaf": 1})
    beaten = search(make_examples(300, n_classes=0), TuningOptions(grid=grid, validation_folds=2), max_depth=1).report
    assert not beaten.kept_parent
    assert beaten.validated_score < beaten.parent_score / 2


def test_a_grid_of_worse_cells_is_warned_of():
    report = search(make_examples(300, n_classes=0), TuningOptions(grid={"max_depth": [1]}, validation_folds=2)).report
    assert "parent's settings have a clearly better error" in report.warnings()[-1]


def test_selection_counts_the_folds_that_keep_each_feature():
    frequencies = search(make_examples(200, 10, 0), SelectionOptions(drop_fraction=0.5)).report.feature_frequencies
    assert (frequencies.pop("x0"), frequencies.pop("x1")) == (1, 1)
    assert max(frequencies.values(), default=0) < 1
