"""A trained model."""

from dataclasses import dataclass

from woodlot.forest.arrays import Floats
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.sampling import fitting_weights
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec


@dataclass(frozen=True, eq=False)
class Model:
    dataset: Dataset
    params: ForestParams
    forest: Forest

    @property
    def spec(self) -> TableSpec:
        return self.dataset.spec

    def fitting_weights(self) -> Floats:
        """(n_rows,) row weight times class weight. In tree t, row i weighs this times `forest.in_bag[t, i]`."""
        return fitting_weights(self.dataset.examples, self.params)
