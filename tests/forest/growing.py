"""Forests straight from the engine, with Breiman's defaults."""

from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import rank
from woodlot.forest.training import grow_trees


def make_params(examples, **options):
    defaults = {
        "n_estimators": 30,
        "criterion": "gini" if examples.n_classes else "squared_error",
        "max_features": max(1, int(examples.n_features**0.5) if examples.n_classes else examples.n_features // 3),
        "aggregation": "vote" if examples.n_classes else "mean",
        "min_samples_split": 2 if examples.n_classes else 5,
        "level_penalty": 1.0,
        "random_state": 0,
    }
    return ForestParams(**defaults | options)


def grow(examples, **options):
    params = make_params(examples, **options)
    return grow_trees(rank(examples), params, range(params.n_estimators))


def contents(forest):
    return [array.tobytes() for array in (*forest.trees, forest.in_bag, forest.gains)]
