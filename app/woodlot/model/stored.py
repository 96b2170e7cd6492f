"""What a model keeps in place of its training table, when it travels without one."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel

from woodlot.diagnostics.evaluation import Evaluation
from woodlot.diagnostics.histograms import count_bins
from woodlot.diagnostics.importance import ImportanceReport
from woodlot.diagnostics.intervals import Conformal, Scores
from woodlot.errors import ConflictError, InvalidInputError
from woodlot.forest.archive import from_arrays, to_arrays
from woodlot.forest.arrays import Floats
from woodlot.forest.validation import check_arrays
from woodlot.model.array_file import Arrays
from woodlot.model.operations.drift import Profile, profile
from woodlot.model.operations.errors import oob_evaluation
from woodlot.model.operations.importance import ImportanceOptions, importance_report
from woodlot.model.operations.intervals import conformal
from woodlot.tables.spec import TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

_SIZES = "miss sizes/"  # before the names of the arrays of the forest that sizes intervals


class StoredFigures(BaseModel):
    """None for a figure that the model refused to give."""

    oob: Evaluation | None = None
    importance: ImportanceReport | None = None
    interval_scores: Scores | None = None
    profile: Profile | None = None


class Stored(NamedTuple):
    figures: StoredFigures
    covers: Sequence[Floats]  # each member's in-bag weight by node, for SHAP values
    conformal: Conformal | None

    @classmethod
    def of(cls, model: Model) -> Stored:
        intervals = _unless_refused(lambda: conformal(model)) if model.spec.task == "regression" else None
        figures = StoredFigures(
            oob=_unless_refused(lambda: oob_evaluation(model)),
            importance=_unless_refused(lambda: importance_report(model, ImportanceOptions())),
            interval_scores=intervals.scores if intervals else None,
            profile=profile(model),
        )
        return cls(figures, model.covers(), intervals)

    @classmethod
    def read(cls, facts: object, covers: Sequence[Floats], arrays: Arrays, spec: TableSpec) -> Stored:
        """Nothing is trusted. Raises ValueError."""
        figures = StoredFigures.model_validate(facts)
        if figures.profile:
            _check_profile(figures.profile, spec)
        if figures.interval_scores is None:
            return cls(figures, covers, None)
        own = {name.removeprefix(_SIZES): array for name, array in arrays.items() if name.startswith(_SIZES)}
        check_arrays(own, np.append(spec.n_levels(), 0), 0)
        return cls(figures, covers, Conformal(from_arrays(own), figures.interval_scores))

    def arrays(self) -> Arrays:
        """All but the covers, which are kept with their forests."""
        own = to_arrays(self.conformal.sizes) if self.conformal else {}
        return {_SIZES + name: array for name, array in own.items() if not name.startswith("in_bag")}


def _check_profile(known: Profile, spec: TableSpec) -> None:
    is_sound = len(known.features) == len(spec.features) and len(known.outputs) in (0, len(spec.classes) or 1)
    for feature, own in zip(spec.features, known.features, strict=False):
        is_sound &= len(own.counts) == count_bins(feature, own.cuts) and any(own.counts)
    if not is_sound:
        raise ValueError("its summary of the training table is for other columns")


def _unless_refused[Figure](compute: Callable[[], Figure]) -> Figure | None:
    try:
        return compute()
    except ConflictError, InvalidInputError:
        return None
