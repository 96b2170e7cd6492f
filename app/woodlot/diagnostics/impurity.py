"""What the splits themselves say about each feature."""

import numpy as np

from woodlot.forest.arrays import Bools, Floats, Ints
from woodlot.forest.forest import Forest
from woodlot.forest.nodes import CUT, EVERY_NUMBER, Nodes


def impurity_shares(forest: Forest) -> Floats:
    """Each feature's share of the decrease in impurity. All are 0 if no tree has a split."""
    return forest.gains / max(forest.gains.sum(dtype=np.float64), 1.0)


def has_cut_point(nodes: Nodes) -> Bools:
    """True for splits on a number, unless they only set missing values apart."""
    has_point: Bools = (nodes["kind"] == CUT) & (nodes["value"] != EVERY_NUMBER)
    return has_point


def most_used_cuts(forest: Forest, n_cuts: int) -> dict[int, tuple[Floats, Ints]]:
    """For each feature that is ever cut, its commonest cut points and how many nodes use each. Ties go to the lower."""
    nodes = forest.trees.nodes
    is_cut = has_cut_point(nodes)
    features = nodes["feature"][is_cut]
    cuts = nodes["value"][is_cut][np.argsort(features, kind="stable")]
    sizes = np.bincount(features)
    ends = sizes.cumsum()
    commonest = {}
    for feature in np.flatnonzero(sizes).tolist():
        values, counts = np.unique(cuts[ends[feature] - sizes[feature] : ends[feature]], return_counts=True)
        best = np.argsort(-counts, kind="stable")[:n_cuts]
        commonest[feature] = values[best], counts[best]
    return commonest
