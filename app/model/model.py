"""A trained model."""

from dataclasses import dataclass

from app.forest.arrays import Floats
from app.forest.forest import Forest
from app.forest.params import ForestParams
from app.forest.sampling import fitting_weights
from app.tables.dataset import Dataset
from app.tables.spec import TableSpec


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
