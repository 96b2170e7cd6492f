import numpy as np
import pytest

from tests.forest import naive
from tests.forest.growing import grow
from tests.support.examples import make_examples
from woodlot.forest.archive import from_arrays, to_arrays
from woodlot.forest.nodes import CUT, LEAF, LEVEL_LIST, LEVEL_MASK, MIXED_LEAF
from woodlot.forest.validation import check_arrays

SHARES = {"aggregation": "mean", "min_samples_leaf": 3, "level_penalty": 0}


def stored(n_classes, **options):
    examples = make_examples(151, 2, n_classes, n_levels=(5, 64, 900), missing=0.1)
    return examples, to_arrays(grow(examples, n_estimators=3, **options))


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (0, {"level_penalty": 0}),
        (0, {"min_samples_split": 1000}),
        (3, {"splitter": "random"}),
        (4, SHARES),
        (2, SHARES | {"monotonic": (1, -1, 0, 0, 0)}),
    ],
)
def test_grown_forests_pass_with_and_without_bags(n_classes, options):
    examples, arrays = stored(n_classes, **options)
    check_arrays(arrays, examples.n_levels, n_classes)
    bare = {name: array for name, array in arrays.items() if not name.startswith("in_bag")}
    check_arrays(bare, examples.n_levels, n_classes)
    assert (from_arrays(bare).predict(examples.x) == from_arrays(arrays).predict(examples.x)).all()


def first_of(arrays, kind):
    """The place of the first such node among the splits, or among the leaves."""
    kinds = arrays["kinds"] % 8
    is_leaf = np.isin(kinds, (LEAF, MIXED_LEAF))
    return np.argmax(kinds[is_leaf == (kind in (LEAF, MIXED_LEAF))] == kind)


def list_of(arrays, kind):
    return int(arrays["leaf_values" if kind == MIXED_LEAF else "split_values"][first_of(arrays, kind)])


@pytest.mark.parametrize(
    ("name", "place", "value", "fault"),
    [
        ("n_classes", lambda a: 0, 5, "not for 4 classes"),
        ("gains", lambda a: 0, -1, "negative"),
        ("kinds", lambda a: 1, 7, "unknown kind"),
        ("kinds", lambda a: 0, LEAF, "do not fit together"),
        ("roots", lambda a: 1, -(2**63), "out of order"),
        ("roots", lambda a: 1, 3, "do not fit together"),
        ("roots", lambda a: -1, 10**6, "do not span"),
        ("features", lambda a: 0, 5, "unknown feature"),
        ("features", lambda a: first_of(a, CUT), 2, "feature's type"),
        ("split_values", lambda a: first_of(a, CUT), np.nan, "not finite"),
        ("split_values", lambda a: first_of(a, LEVEL_MASK), -1.0, "unknown ones"),
        ("split_values", lambda a: first_of(a, LEVEL_LIST), 1e9, "out of bounds"),
        ("leaf_values", lambda a: first_of(a, LEAF), 4, "unknown class"),
        ("extras", lambda a: 0, 1e9, "impossible length"),
        ("extras", lambda a: list_of(a, MIXED_LEAF) + 1, 0.5, "unknown class"),
        ("extras", lambda a: list_of(a, MIXED_LEAF) + 2, 1.0, "add up to 1"),
        ("extras", lambda a: list_of(a, LEVEL_LIST) + 1, 2.0**52, "out of order|unknown levels"),
        ("in_bag_shape", lambda a: 1, 2**62, "count for each row"),
        ("in_bag", lambda a: slice(None), 0, "bag is empty"),
    ],
)
def test_a_fault_is_named(name, place, value, fault):
    examples, arrays = stored(4, **SHARES)
    changed = arrays[name].copy()
    changed[place(arrays)] = value
    with pytest.raises(ValueError, match=fault):
        check_arrays(arrays | {name: changed}, examples.n_levels, 4)


def test_an_array_that_is_absent_or_of_another_type_or_size_is_refused():
    examples, arrays = stored(4, **SHARES)
    for name, array in arrays.items():
        others = {other: arrays[other] for other in arrays if other != name}
        changes = [array[:-1], array[:0], np.append(array, array[-1]), array[None], array.astype(">f8")]
        for damaged in [others, *(others | {name: changed} for changed in changes)]:
            with pytest.raises(ValueError, match="malformed"):
                check_arrays(damaged, examples.n_levels, 4)


@pytest.mark.parametrize("n_classes", [0, 4])
def test_whatever_passes_can_be_walked_within_bounds(n_classes):
    examples, arrays = stored(n_classes, **SHARES)
    random, n_passed = np.random.default_rng(0), 0
    for name in random.choice(list(arrays), 600):
        changed = arrays[name].copy()
        if random.random() < 0.5:
            changed.view(np.uint8)[random.integers(changed.nbytes)] ^= 1 << random.integers(8)
        else:
            places = random.integers(len(changed), size=2)
            changed[places] = changed[places[::-1]]
        try:
            check_arrays(arrays | {name: changed}, examples.n_levels, n_classes)
        except ValueError:
            continue
        forest, x, n_passed = from_arrays(arrays | {name: changed}), examples.x[:5], n_passed + 1
        leaves = [[naive.leaf(forest.trees, tree, row) for row in x] for tree in range(3)]
        outputs = [[naive.output(forest.trees, leaf, n_classes) for leaf in tree] for tree in leaves]
        np.testing.assert_allclose(forest.predict(x), np.mean(outputs, axis=0), atol=1e-12)
    assert 100 < n_passed < 500
