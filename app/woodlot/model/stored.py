"""What a model keeps in place of its training table, when it travels without one."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from woodlot.diagnostics.evaluation import Evaluation
from woodlot.diagnostics.importance import ImportanceReport
from woodlot.forest.arrays import Floats


class StoredFigures(BaseModel):
    """None for a figure that the model refused to give."""

    oob: Evaluation | None = None
    importance: ImportanceReport | None = None


class Stored(NamedTuple):
    figures: StoredFigures
    covers: Sequence[Floats]  # each member's in-bag weight by node, for SHAP values
