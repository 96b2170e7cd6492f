from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import woodlot
from tests.support.examples import make_examples, make_trained
from woodlot.ensemble.ensemble import Ensemble, Member
from woodlot.errors import InvalidInputError
from woodlot.forest.nodes import LEVEL_LIST, LEVEL_MASK, MIXED_LEAF
from woodlot.limits import GIB
from woodlot.model.export.graph import export_onnx


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Large trees get a batch each, and small ones share."""
    monkeypatch.setattr("woodlot.model.export.graph._NODES_PER_BATCH", 20)


def alone(forest):
    return Ensemble((Member(forest, None),))


def load(spec, forest, inputs):
    content = b"".join(export_onnx(spec, alone(forest), inputs, GIB))
    onnx.checker.check_model(content, full_check=True)
    return onnxruntime.InferenceSession(content)


def assert_same(model, x):
    expected = model.forest.predict(x)
    outputs = load(model.spec, model.forest, "matrix").run(None, {"features": x})
    np.testing.assert_allclose(outputs[-1].reshape(expected.shape), expected, rtol=1e-12, atol=1e-14)
    if model.params.aggregation == "vote":
        np.testing.assert_array_equal(outputs[1], expected)
        np.testing.assert_array_equal(outputs[0], expected.argmax(axis=1))


@pytest.mark.parametrize("n_classes", [0, 2, 7])
@pytest.mark.parametrize("options", [{}, {"max_depth": 1}, {"max_depth": 2}, {"aggregation": "mean", "max_depth": 6}])
def test_predictions_equal_ours(n_classes, options):
    shape = {"n_features": 2, "n_classes": n_classes, "n_levels": (2, 12, 60, 150), "missing": 0.1}
    model = make_trained(make_examples(2000, **shape), n_estimators=10, **options)
    assert_same(model, make_examples(500, **shape, seed=1).x)


def test_every_kind_of_node_is_exported():
    examples = make_examples(3000, 1, 4, n_levels=(30, 100), missing=0.05)
    model = make_trained(examples, aggregation="mean", min_samples_leaf=5, max_features="all")
    assert {LEVEL_LIST, LEVEL_MASK, MIXED_LEAF} <= set(model.forest.trees.nodes["kind"])
    assert_same(model, examples.x)


@pytest.mark.parametrize(("n_classes", "aggregation"), [(0, "mean"), (3, "vote"), (3, "mean")])
@pytest.mark.parametrize("min_samples_split", [4, 6, 100])
def test_trees_of_a_few_nodes_or_one(n_classes, aggregation, min_samples_split):
    examples = make_examples(9, 2, n_classes)
    assert_same(make_trained(examples, aggregation=aggregation, min_samples_split=min_samples_split), examples.x)


@pytest.mark.parametrize("pair", [(1700000000, 1700000001), (1, np.nextafter(1, 2)), (1e308, 1.7e308), (1, np.nan)])
def test_cuts_keep_double_precision(pair):
    x = np.array(pair * 5, float)[:, None]
    model = make_trained(replace(make_examples(10, 1), x=x, y=np.array([0.0, 1.0] * 5)), bootstrap=False)
    assert load(model.spec, model.forest, "matrix").run(None, {"features": x[:2]})[0].tolist() == [0, 1]


@pytest.mark.parametrize("classes", [("a", "企鹅"), (False, True), (-1, 2**62), (0.5, 1.5)])
def test_labels_keep_their_type(classes):
    model = make_trained()
    session = load(model.spec.model_copy(update={"classes": classes}), model.forest, "matrix")
    labels = sorted(set(session.run(None, {"features": model.dataset.examples.x})[0].tolist()))
    assert [(label, type(label)) for label in labels] == [(label, type(label)) for label in classes]


def test_columns_may_be_named_like_the_graphs_own_values():
    model, names = make_trained(), ["predictions", "constant_0", "Unsqueeze_0", "体重 (g)", "features"]
    features = [replace(old, name=name) for old, name in zip(model.spec.features, names, strict=True)]
    session = load(model.spec.model_copy(update={"features": features}), model.forest, "columns")
    x = model.dataset.examples.x
    shares = session.run(["probabilities"], dict(zip(names, x.T.copy(), strict=True)))[0]
    np.testing.assert_array_equal(shares, model.forest.predict(x))


def test_an_export_past_the_memory_limit_is_refused():
    model = make_trained()
    with pytest.raises(InvalidInputError, match="WOODLOT_MAX_TRAINING_BYTES"):
        export_onnx(model.spec, alone(model.forest), "matrix", 1000)


@pytest.mark.parametrize("inputs", ["columns", "matrix"])
def test_missing_values_are_honoured_and_dates_in_another_unit_stop_the_run(inputs):
    x, days = np.where(np.arange(90) % 3, np.arange(90.0), np.nan), pd.date_range("2020-01-01", periods=90)
    table = pd.DataFrame({"x": np.nan_to_num(x, nan=-999), "day": days, "y": np.nan_to_num(x, nan=500) + 0.5})
    model = woodlot.train(table, target="y", missing_values=["-999", "?"], n_estimators=10, time_column="none")
    session = onnxruntime.InferenceSession(model.export(inputs=inputs))

    def run(unit):
        columns = {"x": table["x"].to_numpy(), "day": days.as_unit(unit).asi8.astype(float)}
        feed = columns if inputs == "columns" else {"features": np.column_stack(list(columns.values()))}
        return session.run(None, feed)[0]

    np.testing.assert_allclose(run("s"), model.predict(table).predictions)
    for unit in ("ms", "us", "ns"):
        with pytest.raises(Exception, match="Give dates as seconds since 1970"):
            run(unit)
