import pickle

import pytest

import woodlot
from tests.support.bundles import damaged_bundle, is_accepted, sound_bundles, table
from tests.support.services import refused
from woodlot.model.array_file import read_arrays, serialize

FEATURES = ["x", "day", "small", "large"]


@pytest.fixture(scope="module", params=["grade", "amount"])
def model(request):
    return woodlot.train(table(), target=request.param, features=FEATURES, id_column="tag", n_estimators=20)


def reloaded(model, folder, **options):
    model.save(folder / "model.woodlot", **options)
    return woodlot.load(folder / "model.woodlot")


def test_without_its_table_a_model_predicts_explains_and_shows_its_figures(model, tmp_path):
    loaded = reloaded(model, tmp_path)
    assert loaded.info == model.info
    for method in ("predict", "explain"):
        assert getattr(loaded, method)(table()).to_json() == getattr(model, method)(table()).to_json()
    for method in ("oob", "importance"):
        assert getattr(loaded, method)().to_json() == getattr(model, method)().to_json()
    assert loaded.evaluate(table()).n_rows == 120
    assert "Which columns matter" in loaded.report()
    for method in (loaded.proximity, loaded.oob_predictions, loaded.tune, lambda: loaded.save(tmp_path / "x", True)):
        with refused("table_not_kept"):
            method()


def test_with_its_table_a_model_does_all_that_it_did(model, tmp_path):
    for loaded in (reloaded(model, tmp_path, include_table=True), pickle.loads(pickle.dumps(model))):
        for method in ("proximity", "oob_predictions", "imputed", "importance"):
            assert getattr(loaded, method)().to_json() == getattr(model, method)().to_json()
        grown = [each.grow(n_estimators=25).predict(table()).predictions for each in (loaded, model)]
        assert grown[0] == grown[1]


def test_a_bundle_holds_no_rows_unless_asked(model):
    x = model.dataset.examples.x
    for include_table in (False, True):
        content = model.export(format="woodlot", include_table=include_table)
        assert (b"row-17" in content, x[17].tobytes() in content) == (include_table, include_table)


def test_a_bundle_holds_no_column_that_a_selection_dropped():
    parent = woodlot.train(table(), target="amount", features=FEATURES, n_estimators=20, random_state=0)
    child = parent.select_features(rule="one_se", validation_folds=0)
    loaded = woodlot.load(child.export(format="woodlot", include_table=True))
    assert loaded.read_full_table().examples.x.shape[1] == len(child.spec.features) < len(FEATURES)
    with refused("table_not_kept"):
        loaded.tune()
    assert loaded.tune(validation_folds=0).info.parent_id == child.id


@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", b"WOODLOT\n", b"".join(serialize({}, {}))])
def test_other_files_are_refused(content):
    with refused("invalid_bundle"):
        woodlot.load(content)


@pytest.mark.parametrize(("name", "value"), [("features", 200), ("roots", 3), ("table/y", 3), ("table/x", 1e9)])
def test_an_index_out_of_range_is_refused_although_the_checksums_hold(name, value):
    facts, arrays = read_arrays(sound_bundles()[1])
    arrays[name][-1] = value
    with refused("invalid_bundle"):
        woodlot.load(b"".join(serialize(facts, arrays)))


@pytest.mark.parametrize(
    ("bundle", "damage"),
    [
        (0, lambda facts: facts["spec"].update(n_rows=-1)),
        (0, lambda facts: facts["figures"]["oob"].update(calibration_class=0.5)),
        (9, lambda facts: facts["group_labels"].pop()),
    ],
)
def test_facts_that_disagree_are_refused(bundle, damage):
    facts, arrays = read_arrays(sound_bundles()[bundle])
    damage(facts)
    with refused("invalid_bundle"):
        woodlot.load(b"".join(serialize(facts, arrays)))


def test_a_damaged_bundle_is_refused_or_works():
    n_accepted = sum(is_accepted(damaged_bundle(seed)) for seed in range(150))
    assert 10 < n_accepted < 100
