"""Slow, obvious versions of the diagnostics."""

import itertools
import math

import numpy as np

from woodlot.forest.level_sets import listed_levels
from woodlot.forest.nodes import CUT


def tree_outputs(forest, x):
    """(n_trees, n_rows, n_outputs)"""
    return np.array([forest.part(tree, tree + 1).predict(x) for tree in range(forest.n_trees)])


def oob_means(forest, x):
    left_out = (forest.in_bag == 0)[:, :, None]
    with np.errstate(invalid="ignore"):
        return (tree_outputs(forest, x) * left_out).sum(axis=0) / left_out.sum(axis=0)


def losses(y, outputs):
    return (outputs[:, 0] - y) ** 2 if outputs.shape[1] == 1 else (outputs.argmax(axis=1) != y).astype(float)


def row_weights(examples):
    return np.ones(examples.n_rows) if examples.weights is None else examples.weights


def goes_right(node, value, extras):
    if node["kind"] == CUT:
        return bool(node["missing_right"]) if math.isnan(value) else value > node["value"]
    return (value in listed_levels(node, extras)) != bool(node["missing_right"])


def leaf_output(forest, at):
    node, extras = forest.trees.nodes[at], forest.trees.extras
    if not forest.n_classes:
        return np.array([node["value"]])
    output, start = np.zeros(forest.n_classes), int(node["value"])
    if node["kind"] == 0:
        output[start] = 1
    else:
        pairs = extras[start + 1 : start + 1 + int(extras[start])]
        output[pairs[::2].astype(int)] = pairs[1::2]
    return output


def expected_output(forest, covers, at, row, known):
    """Follow the row on known features, and go both ways by cover on the others."""
    node = forest.trees.nodes[at]
    if node["step"] == 0:
        return leaf_output(forest, at)
    left = at + int(node["step"])
    if node["feature"] in known:
        right = int(goes_right(node, row[node["feature"]], forest.trees.extras))
        return expected_output(forest, covers, left + right, row, known)
    return sum(covers[to] / covers[at] * expected_output(forest, covers, to, row, known) for to in (left, left + 1))


def shapley_values(forest, covers, row):
    """(n_features, n_outputs), from every subset of the features."""
    n = len(row)
    subsets = [frozenset(subset) for size in range(n + 1) for subset in itertools.combinations(range(n), size)]
    worth = {
        subset: np.mean([expected_output(forest, covers, root, row, subset) for root in forest.trees.roots[:-1]], 0)
        for subset in subsets
    }
    return np.array(
        [
            sum((worth[s | {feature}] - worth[s]) / (n * math.comb(n - 1, len(s))) for s in subsets if feature not in s)
            for feature in range(n)
        ]
    )
