"""All that a prediction needs."""

from dataclasses import dataclass
from typing import NamedTuple

from woodlot.forest.arrays import Floats2
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.workers import Workers


class Member(NamedTuple):
    forest: Forest  # without its bags
    params: ForestParams
    weight: float = 1.0


@dataclass(frozen=True)
class Ensemble:
    """A weighted sum of forests. The first is the main one, which proximities, quantiles and trees come from."""

    members: tuple[Member, ...]

    @property
    def nbytes(self) -> int:
        return sum(member.forest.nbytes for member in self.members)

    def predict(self, x: Floats2, workers: Workers) -> Floats2:
        """(n_rows, n_outputs) class probabilities, or the target."""
        first, *others = self.members
        outputs = first.forest.predict(x, workers)
        outputs *= first.weight
        for member in others:
            outputs += member.weight * member.forest.predict(x, workers)
        return outputs
