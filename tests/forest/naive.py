"""A slow, obvious tree: every cut of every feature, scored from the definitions."""

import itertools
import math

import numpy as np

from woodlot.forest.nodes import CUT, LEAF, LEVEL_MASK


def impurity(y, weights, criterion):
    if criterion == "squared_error":
        return np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    shares = np.bincount(y.astype(int), weights) / weights.sum()
    shares = shares[shares > 0]
    return 1 - (shares**2).sum() if criterion == "gini" else -(shares * np.log2(shares)).sum()


def gain(y, weights, right, criterion):
    sides = sum(weights[side].sum() * impurity(y[side], weights[side], criterion) for side in (right, ~right))
    return weights.sum() * impurity(y, weights, criterion) - sides


def ways_to_split(column, is_category):
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    if is_category:
        subsets = itertools.chain.from_iterable(itertools.combinations(values, n) for n in range(len(values)))
        observed_right = [np.isin(column, subset) for subset in subsets]
    else:
        observed_right = [column > value for value in values]
    return [side for right in observed_right for side in (right, right | missing) if 0 < side.sum() < len(side)]


def merit(y, weights, right, criterion):
    """What the criterion maximises among the features that it may choose from."""
    if criterion != "gain_ratio":
        return gain(y, weights, right, criterion)
    return gain(y, weights, right, criterion) / impurity(right, weights, "entropy")


def best_merit(x, y, weights, n_levels, criterion, min_samples_leaf=1):
    """None if no feature can split."""
    best_ways = []
    for column, is_category in zip(x.T, n_levels > 0, strict=True):
        ways = [way for way in ways_to_split(column, is_category) if min(way.sum(), (~way).sum()) >= min_samples_leaf]
        if ways:
            best_ways.append(max(ways, key=lambda right: gain(y, weights, right, criterion)))
    if not best_ways:
        return None
    gains = np.array([gain(y, weights, right, criterion) for right in best_ways])
    eligible = itertools.compress(best_ways, gains >= gains.mean() - 1e-12)
    return max(merit(y, weights, right, criterion) for right in eligible)


def goes_right(trees, at, value):
    node = trees.nodes[at]
    if math.isnan(value):
        return bool(node["missing_right"])
    if node["kind"] == CUT:
        return value > node["value"]
    return bool(level_bits(trees, node) >> int(value) & 1) != bool(node["missing_right"])


def level_bits(trees, node):
    if node["kind"] == LEVEL_MASK:
        return int(node["value"].view(np.uint64))
    start = int(node["value"]) + 1
    blocks = (divmod(int(entry), 2**32) for entry in trees.extras[start : start + int(trees.extras[start - 1])])
    return sum(bits << 32 * block for block, bits in blocks)


def leaf(trees, tree, row):
    at = trees.roots[tree]
    while trees.nodes[at]["step"]:
        at += int(trees.nodes[at]["step"]) + goes_right(trees, at, row[trees.nodes[at]["feature"]])
    return at


def output(trees, at, n_classes):
    node = trees.nodes[at]
    if not n_classes:
        return np.array([node["value"]])
    if node["kind"] == LEAF:
        return np.eye(n_classes)[int(node["value"])]
    start = int(node["value"]) + 1
    pairs = trees.extras[start : start + int(trees.extras[start - 1])]
    return np.bincount(pairs[::2].astype(int), pairs[1::2], n_classes)


def visit(trees, tree, x, rows):
    """Each node's number and depth, its rows, and which of them go right (None at a leaf)."""
    pending = [(trees.roots[tree], 0, rows)]
    while pending:
        at, depth, rows = pending.pop()
        step, right = int(trees.nodes[at]["step"]), None
        if step:
            right = np.array([goes_right(trees, at, value) for value in x[rows, trees.nodes[at]["feature"]]])
            pending += [(at + step, depth + 1, rows[~right]), (at + step + 1, depth + 1, rows[right])]
        yield at, depth, rows, right
