"""A grown forest."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from woodlot.forest.arrays import Bytes2, Floats2, Indices2, Ints, Matrix, Out
from woodlot.forest.nodes import Trees
from woodlot.forest.walking import add_outputs, find_leaves
from woodlot.forest.workers import SERIAL, Workers

_NO_ROWS_SKIPPED = np.zeros((0, 0), np.uint8)
_WALKS_WORTH_A_THREAD = 10_000
_ROWS_PER_BLOCK = 1 << 18  # so that work can be cancelled between blocks


@dataclass(frozen=True)
class Forest:
    trees: Trees
    in_bag: Bytes2  # (n_trees, n_rows) how often each tree drew each training row; no columns when only serving
    gains: Ints  # (n_features,) each tree's shares of impurity decrease, summed in fixed point so order can't matter
    n_classes: int  # 0 for regression

    @property
    def n_trees(self) -> int:
        return len(self.in_bag)

    @property
    def n_outputs(self) -> int:
        return self.n_classes or 1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.trees, self.in_bag, self.gains))

    def predict(self, x: Matrix, workers: Workers = SERIAL) -> Floats2:
        """The mean over the trees, (n_rows, n_outputs): class shares, or the target."""
        totals = np.zeros((len(x), self.n_outputs))
        self._walk(add_outputs, x, workers, _NO_ROWS_SKIPPED, totals)
        totals /= self.n_trees
        return totals

    def add_out_of_bag(self, training_x: Floats2, totals: Out[Floats2], workers: Workers = SERIAL) -> None:
        """Add to each training row's totals the outputs of the trees that did not draw it."""
        self._walk(add_outputs, training_x, workers, self.in_bag, totals)

    def leaves(self, x: Matrix, workers: Workers = SERIAL) -> Indices2:
        """(n_trees, n_rows): the leaf that each row reaches, counted from its tree's root."""
        leaves = np.empty((self.n_trees, len(x)), np.uint32)
        self._walk(find_leaves, x, workers, leaves)
        return leaves

    def part(self, start: int, stop: int) -> Forest:
        """A view of trees start to stop. Its `gains` are still the whole forest's."""
        trees = self.trees._replace(roots=self.trees.roots[start : stop + 1])
        return Forest(trees, self.in_bag[start:stop], self.gains, self.n_classes)

    def without_bags(self) -> Forest:
        """All that prediction needs."""
        return replace(self, in_bag=np.empty((self.n_trees, 0), np.uint8))

    def check_matrix(self, x: Matrix) -> None:
        """Kernels don't check bounds."""
        if x.shape[1] != len(self.gains):
            raise ValueError(f"The forest has {len(self.gains)} features, and the matrix {x.shape[1]} columns.")
        if not ((flags := x.flags).forc and flags.aligned):
            raise ValueError("The matrix must be contiguous, by rows or by columns.")

    def _walk(self, kernel: Callable[..., None], x: Matrix, workers: Workers, *arguments: object) -> None:
        self.check_matrix(x)
        fewest_rows = 1 + _WALKS_WORTH_A_THREAD // self.n_trees
        if len(x) <= fewest_rows:  # sharing out a lone row would take longer than walking it
            kernel(self.trees, x, 0, len(x), *arguments)
        else:
            blocks = workers.blocks(len(x), fewest_rows, _ROWS_PER_BLOCK)
            workers.map(lambda rows: kernel(self.trees, x, rows.start, rows.stop, *arguments), blocks)
