"""Answer from a large forest as soon as its arrays are read. Its nodes take more than twice as long to put together."""

import contextlib
import threading
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.forest.archive import MISSING_RIGHT, bags_from_arrays, from_arrays, is_split
from woodlot.forest.arrays import Bytes, Floats, Floats2, Ints, Ints2, Matrix, array_type, read_only
from woodlot.forest.forest import Forest
from woodlot.forest.jit import kernel, signed, unsigned
from woodlot.forest.nodes import NODE, Trees, goes_right
from woodlot.forest.workers import SERIAL, Workers

_FEWEST_NODES = 1 << 22  # fewer are put together in a moment
_MOST_WALKS = 20_000  # more wait for the nodes, which are many times faster to walk
_NODES_PER_COUNT = 64

_Arrays = Mapping[str, NDArray[Any]]
_Features = Annotated[NDArray[np.unsignedinteger], array_type(np.uint8), array_type(np.uint16)]


def load_forest(arrays: _Arrays, workers: Workers = SERIAL) -> Forest:
    """`from_arrays`, but for a large forest it returns at once, and a thread carries on."""
    if len(arrays["kinds"]) < _FEWEST_NODES:
        return from_arrays(arrays, workers)
    forest = _LoadingForest.start(arrays, workers)
    threading.Thread(target=forest.finish_quietly, name="loading").start()
    return forest


class _Stored(NamedTuple):
    arrays: _Arrays
    splits_before: Ints  # for every _NODES_PER_COUNT-th node, the splits that come before it


class _LoadingForest(Forest):
    """Reading `trees` waits for them. A copy that `replace` makes has them from the start, and nothing stored."""

    _stored: _Stored | None = None
    _workers: Workers
    _lock: threading.Lock

    @classmethod
    def start(cls, arrays: _Arrays, workers: Workers) -> _LoadingForest:
        forest = cls.__new__(cls)
        fields = vars(forest)  # it is frozen
        fields.update(in_bag=bags_from_arrays(arrays), gains=arrays["gains"], n_classes=int(arrays["n_classes"][0]))
        fields.update(_stored=_Stored(arrays, _count_splits(arrays["kinds"])), _workers=workers, _lock=threading.Lock())
        return forest

    def __getattr__(self, name: str) -> Trees:
        """Python calls this only while `trees` is not set."""
        if name != "trees":
            raise AttributeError(name)
        with self._lock:
            if stored := self._stored:
                vars(self).update(trees=from_arrays(stored.arrays, self._workers).trees, _stored=None)
        return self.trees

    def finish_quietly(self) -> None:
        with contextlib.suppress(Exception):  # whoever needs the trees tries again, and gets the error
            _ = self.trees

    def __reduce__(self) -> tuple[Any, ...]:
        return Forest, (self.trees, self.in_bag, self.gains, self.n_classes)

    @property
    def nbytes(self) -> int:
        if not (stored := self._stored):
            return super().nbytes
        kept = (stored.arrays["roots"], stored.arrays["extras"], self.in_bag, self.gains)
        return len(stored.arrays["kinds"]) * NODE.itemsize + sum(array.nbytes for array in kept)

    def predict(self, x: Matrix, workers: Workers = SERIAL) -> Floats2:
        stored = self._stored
        if not stored or len(x) * self.n_trees > _MOST_WALKS:
            return super().predict(x, workers)
        self.check_matrix(x)
        arrays, rows = stored.arrays, np.ascontiguousarray(x, np.float64)
        splits = arrays["kinds"], arrays["features"], arrays["split_values"], arrays["extras"]
        reached, leaf_numbers = _find_leaves(arrays["roots"], *splits, stored.splits_before, rows)
        leaves = np.zeros(reached.shape, NODE)
        leaves["kind"], leaves["value"] = arrays["kinds"][reached], arrays["leaf_values"][leaf_numbers]
        # Each row's leaves are a forest of one-node trees, whose outputs add up just as the whole forest's do.
        roots, outputs = read_only(np.arange(self.n_trees + 1)), np.empty((len(x), self.n_outputs))
        for row, own in enumerate(read_only(leaves)):
            trees = Trees(own, roots, read_only(arrays["extras"]))
            outputs[row] = Forest(trees, self.in_bag, self.gains, self.n_classes).predict(rows[row : row + 1])
        return outputs


@kernel
def _count_splits(kinds: Bytes) -> Ints:
    splits_before = np.zeros(len(kinds) // _NODES_PER_COUNT + 1, np.int64)
    for count in range(len(splits_before) - 1):
        n_splits = 0
        for at in range(_NODES_PER_COUNT):
            n_splits += is_split(kinds[unsigned(count * _NODES_PER_COUNT + at)])
        splits_before[count + 1] = splits_before[count] + n_splits
    return splits_before


@kernel
def _find_leaves(
    roots: Ints, kinds: Bytes, features: _Features, values: Floats, extras: Floats, splits_before: Ints, x: Floats2
) -> tuple[Ints2, Ints2]:
    """(row, tree): the node that each row reaches, and its number among the leaves."""
    reached = np.empty((len(x), len(roots) - 1), np.int64)
    leaf_numbers, room = np.empty_like(reached), np.zeros(1, NODE)
    for tree in range(len(roots) - 1):
        for row in range(len(x)):
            at, node = roots[tree], room[0]
            while True:
                split = splits_before[at // _NODES_PER_COUNT]
                for earlier in range(at - at % _NODES_PER_COUNT, at):
                    split += is_split(kinds[unsigned(earlier)])
                if not is_split(kinds[at]):
                    break
                node["value"] = values[split]
                node["missing_right"], node["kind"] = divmod(signed(kinds[at]), MISSING_RIGHT)
                # Before a split's children come the roots so far, and two children for each earlier split.
                at = tree + 1 + 2 * split + goes_right(node, x[row, features[split]], extras)
            reached[row, tree], leaf_numbers[row, tree] = at, at - split
    return reached, leaf_numbers
