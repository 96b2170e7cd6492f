from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from tests.support.examples import make_dataset, make_examples, make_model
from woodlot.errors import InvalidInputError
from woodlot.hyperparameters import ForestOptions, describe, resolve
from woodlot.limits import Limits
from woodlot.model.operations.prediction import DecisionOptions, decision_rule
from woodlot.tables.labels import class_number

CLASSES = make_dataset(replace(make_examples(40, 100), y=np.repeat([0.0, 1.0], [10, 30])))
NUMBERS = make_dataset(make_examples(40, 100, n_classes=0))


def resolved(dataset=CLASSES, **options):
    return resolve(ForestOptions(**options), dataset, Limits())


def test_defaults_follow_the_task():
    for params, expected in [
        (resolved(), ("gini", 10, 2, "vote")),
        (resolved(NUMBERS), ("squared_error", 33, 5, "mean")),
    ]:
        assert (params.criterion, params.max_features, params.min_samples_split, params.aggregation) == expected
        assert 0 <= params.random_state < 2**32


@pytest.mark.parametrize(
    ("given", "count"), [(1, 1), ("1", 1), (1.0, 100), ("1.0", 100), (0.29, 29), (0.001, 1), ("log2", 6), ("all", 100)]
)
def test_a_count_is_told_from_a_fraction(given, count):
    assert resolved(max_features=given).max_features == count


def test_class_weights_by_name_by_position_or_balanced():
    assert resolved(class_weight={"1": 3}).class_weight == resolved(class_weight=[1, 3]).class_weight == (1, 3)
    assert resolved(class_weight="balanced").class_weight == pytest.approx((2, 2 / 3))


def test_described_parameters_resolve_to_themselves():
    params = resolved(class_weight="balanced", max_samples=13, max_depth=3)
    assert resolved(**describe(params, CLASSES)) == params


@pytest.mark.parametrize(
    "options",
    [{"max_features": value} for value in (0, 1.5, True, "most", "²", [1])]
    + [{"class_weight": value} for value in ("even", {"0": -1}, {"0": "x"})]
    + [{"min_impurity_decrease": float("nan")}, {"n_estimators": 0}, {"n_estimators": True}, {"random_state": -1}],
)
def test_malformed_options_are_named(options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        ForestOptions(**options)


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (CLASSES, {"criterion": "squared_error"}),
        (CLASSES, {"max_features": 101}),
        (CLASSES, {"max_samples": 41}),
        (CLASSES, {"n_estimators": 20_001}),
        (CLASSES, {"class_weight": {"2": 1}}),
        (CLASSES, {"class_weight": [0, 0]}),
        (CLASSES, {"class_weight": [1]}),
        (NUMBERS, {"criterion": "gini"}),
        (NUMBERS, {"sampling": "balanced"}),
        (NUMBERS, {"aggregation": "vote"}),
    ],
)
def test_options_that_do_not_suit_the_table_are_named(dataset, options):
    with pytest.raises(InvalidInputError, match=next(iter(options))):
        resolved(dataset, **options)


@pytest.mark.parametrize(
    ("classes", "label"),
    [((False, True), "True"), ((1, 2), "2.0"), (("1", "2"), 2), (("01", "1"), "1"), ((0.5, 1.5), 1.5)],
)
def test_a_label_may_be_spelled_as_text(classes, label):
    assert class_number(classes, label, "positive") == 1


def test_a_tie_goes_to_the_first_class_and_a_threshold_to_the_rarer():
    shares = np.array([[0.5, 0.5], [0.2, 0.8], [0.1, 0.9]])
    model = make_model(CLASSES.examples)
    assert decision_rule(model, DecisionOptions())(shares).tolist() == [0, 1, 1]
    assert decision_rule(model, DecisionOptions(threshold=0.2))(shares).tolist() == [0, 0, 1]
