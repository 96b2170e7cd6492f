"""Slow and obvious proximities, as dense matrices, and the models to compare them on."""

import functools
from dataclasses import replace

import numpy as np

from tests.support.examples import make_examples, make_trained
from woodlot.cache import Cache
from woodlot.forest.workers import SERIAL
from woodlot.limits import Limits


def look_up(model, workers=SERIAL, **limits):
    """With an empty cache."""
    return replace(model, workers=workers, limits=Limits(**limits), cache=Cache())


def _examples(n_classes, n_rows=150, **fields):
    return make_examples(n_rows, 3, n_classes, n_levels=(4,), missing=0.1, **fields)


def _weights(n_rows):
    return np.random.default_rng(1).choice([0.0, 0.3, 1.0, 7.0], n_rows)


def _lone_class():
    y = _examples(2).y.copy()
    y[5] = 2
    return make_trained(_examples(3, y=y))


_CASES = {
    "classes": lambda: make_trained(_examples(3)),
    "classes in huge leaves": lambda: make_trained(_examples(2, 500), max_depth=1),
    "balanced classes": lambda: make_trained(_examples(3, weights=_weights(150)), sampling="balanced"),
    "a class of one row": _lone_class,
    "two rows": lambda: make_trained(make_examples(2)),
    "regression": lambda: make_trained(_examples(0)),
    "weights": lambda: make_trained(_examples(0, weights=_weights(150))),
    "groups": lambda: make_trained(_examples(0, groups=np.arange(150) // 3)),
    "huge leaves": lambda: make_trained(_examples(0, 700, weights=_weights(700)), max_depth=2),
    "one tree": lambda: make_trained(_examples(0), n_estimators=1),
    "constant target": lambda: make_trained(_examples(0, y=np.full(150, 4.0))),
}
CASES = list(_CASES)
CLASSIFICATIONS, REGRESSIONS = CASES[:5], CASES[5:]


@functools.cache
def case(name):
    return _CASES[name]()


def new_rows(n_rows=20):
    return _examples(0, n_rows, seed=9).x


def same_leaf(model, x=None):
    """(tree, query, training row)"""
    training = model.forest.leaves(model.dataset.examples.x)
    return (training if x is None else model.forest.leaves(x))[:, :, None] == training[:, None, :]


def leaf_shares(model, x=None):
    """(tree, query, training row): the training row's part of the in-bag weight in the query's leaf."""
    weights = same_leaf(model, x) * (model.forest.in_bag * model.fitting_weights())[:, None, :]
    return weights / weights.sum(axis=2, keepdims=True)


def naive_proximities(model, kind):
    is_out = model.forest.in_bag == 0
    with np.errstate(invalid="ignore"):
        if kind == "gap":
            return (leaf_shares(model) * is_out[:, :, None]).sum(axis=0) / is_out.sum(axis=0)[:, None]
        if kind == "oob":
            both_out = is_out[:, :, None] & is_out[:, None, :]
            return (same_leaf(model) & both_out).sum(axis=0) / both_out.sum(axis=0)
    return same_leaf(model).mean(axis=0)
