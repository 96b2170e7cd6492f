"""What every preset starts from, and what it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from woodlot.ensemble.ensemble import Blend, Ensemble, Member
from woodlot.forest.arrays import Bytes2, Floats, Floats2
from woodlot.forest.forest import Forest
from woodlot.forest.params import ForestParams
from woodlot.forest.ranking import Ranked
from woodlot.model.info import Trial
from woodlot.model.presets.holdout import Holdout
from woodlot.search.compute import Compute


@dataclass(frozen=True)
class Settings:
    """The kinds of forest that the presets try. What the request gave stays as it is in all of them."""

    usual: ForestParams  # Breiman's
    given: Mapping[str, Any]
    n_features: int

    def with_changes(self, **changes: Any) -> ForestParams:
        free = {name: value for name, value in changes.items() if self.given.get(name) is None}
        return replace(self.usual, **free)

    @property
    def many_features(self) -> int:
        share = 2 / 3 if self.usual.criterion == "squared_error" else 1 / 2
        wanted = min(round(share * self.n_features), 4 * self.usual.max_features)
        return min(self.n_features, max(self.usual.max_features + 1, wanted))

    def random_cuts(self, min_samples_leaf: int = 1) -> ForestParams:
        """For a smooth target."""
        return self.with_changes(
            splitter="random", max_features=self.many_features, min_samples_leaf=min_samples_leaf, min_samples_split=2
        )

    def greedy(self) -> ForestParams:
        """For a target that few of the features decide."""
        return self.with_changes(max_features=self.many_features)

    def coarse(self) -> ForestParams:
        """For a noisy target."""
        return self.with_changes(max_features=self.many_features, min_samples_leaf=16)


@dataclass(frozen=True)
class Recipe:
    ranked: Ranked  # the whole table
    settings: Settings
    holdout: Holdout
    compute: Compute
    on_trees: Callable[[int], None]  # told how many were just grown; cancels by raising

    def grow(self, ranked: Ranked, params: ForestParams, pilot: Forest | None = None) -> Member:
        """With its bags. A `pilot` holds its first trees."""
        kept = pilot if pilot and pilot.n_trees < params.n_estimators else None
        trees = range(kept.n_trees if kept else 0, params.n_estimators)
        return Member(self.compute.grow_trees(ranked, params, trees, self.on_trees, earlier=kept), params)

    def weighted_targets(self) -> Floats:
        """Those of the rows that have weight."""
        examples = self.ranked.examples
        return examples.y if examples.weights is None else examples.y[examples.weights > 0]


class Fitted(NamedTuple):
    ensemble: Ensemble
    bags: Sequence[Bytes2]  # each member's
    trials: tuple[Trial, ...] = ()
    later_outputs: Floats2 | None = None  # if later rows judged: theirs, from such a model of the earlier rows
    oob_outputs: Floats2 | None = None  # of all the training rows, if they are at hand

    @classmethod
    def of(cls, members: Sequence[Member], blends: Sequence[Blend] = (Blend(),)) -> Fitted:
        """From members that still have their bags. `blends` are the model's, and then each fold's."""
        served = tuple(member._replace(forest=member.forest.without_bags()) for member in members)
        return cls(Ensemble(served, blends[0], tuple(blends[1:])), [member.forest.in_bag for member in members])


def shown(params: ForestParams) -> dict[str, int | str]:
    """What tells a trial's forest from the others."""
    return {name: getattr(params, name) for name in ("max_features", "min_samples_leaf", "splitter")}
