"""Put together forests that were grown on the same examples."""

import threading
from collections.abc import Sequence

import numpy as np

from woodlot.forest.arrays import read_only
from woodlot.forest.forest import Forest
from woodlot.forest.nodes import LEVEL_LIST, NODE, Trees

_SPARE_ROOM = 1.25  # over the expected size; the system provides only the pages that get used


class Joiner:
    """Takes a forest's parts from any thread and copies each as soon as it can, so that no tree is held twice."""

    def __init__(self, n_trees: int, n_rows: int, n_features: int, n_classes: int) -> None:
        self._nodes = np.empty(0, NODE)
        self._roots = np.zeros(n_trees + 1, np.int64)
        self._extras = [np.empty(0)]
        self._in_bag = np.empty((n_trees, n_rows), np.uint8)
        self._gains = np.zeros(n_features, np.int64)
        self._n_classes = n_classes
        self._n_joined = self._n_extras = 0
        self._early: dict[int, Forest] = {}
        self._lock = threading.Lock()

    def add(self, first_tree: int, part: Forest) -> None:
        with self._lock:
            self._early[first_tree] = part
            while self._n_joined in self._early:
                self._append(self._early.pop(self._n_joined))

    def finish(self) -> Forest:
        self._nodes.resize(self._roots[-1], refcheck=False)
        trees = Trees(read_only(self._nodes), read_only(self._roots), read_only(np.concatenate(self._extras)))
        return Forest(trees, self._in_bag, self._gains, self._n_classes)

    def _append(self, part: Forest) -> None:
        trees = slice(self._n_joined, self._n_joined + part.n_trees)
        start = self._roots[trees.start]
        stop = start + len(part.trees.nodes)
        # Nodes are copied as plain words, which NumPy moves many times faster than records.
        if stop > len(self._nodes):
            joined, self._nodes = self._nodes, np.empty(int(_SPARE_ROOM * stop / trees.stop * len(self._in_bag)), NODE)
            self._nodes[:start].view(np.uint64)[:] = joined[:start].view(np.uint64)
        nodes = self._nodes[start:stop]
        nodes.view(np.uint64)[:] = part.trees.nodes.view(np.uint64)
        if len(part.trees.extras):
            nodes["value"][np.flatnonzero(nodes["kind"] >= LEVEL_LIST)] += self._n_extras
            self._extras.append(part.trees.extras)
        self._roots[trees.start + 1 : trees.stop + 1] = part.trees.roots[1:] + start
        self._in_bag[trees] = part.in_bag
        self._gains += part.gains
        self._n_joined, self._n_extras = trees.stop, self._n_extras + len(part.trees.extras)


def join(parts: Sequence[Forest]) -> Forest:
    """One forest of all the trees, in order."""
    firsts = np.cumsum([0, *(part.n_trees for part in parts)]).tolist()
    joiner = Joiner(firsts[-1], parts[0].in_bag.shape[1], len(parts[0].gains), parts[0].n_classes)
    for first, part in zip(firsts, parts, strict=False):
        joiner.add(first, part)
    return joiner.finish()
