"""The model that a report is about, with what several of its sections share."""

from functools import cached_property

import numpy as np

from app.api.diagnose import cached
from app.diagnostics.evaluation import Evaluation
from app.diagnostics.importance import ImportanceReport
from app.forest.workers import Workers
from app.services.loaded import LoadedModel
from app.svg import shorten
from app.tables.cells import label_text
from app.web.charts.axes import Axis, linear_axis
from app.web.charts.marks import FAINT, N_STYLES, Style, class_style

MOST_POINTS = 1_500  # more only blot a scatter plot and swell the page

_PAIRS_SHUFFLED = 10_000_000  # of a tree and a row; about a second and a half of one core
_FEWEST_TREES = 10
_ROOM_IN_A_SENTENCE = 400


class Subject:
    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self.loaded = loaded
        self.workers = workers
        self.record = loaded.record
        self.dataset = loaded.model.dataset
        self.class_names = [label_text(label) for label in loaded.spec.classes]
        self.target = brief(self.record.target)

    @cached_property
    def oob(self) -> Evaluation | None:
        return cached.oob_report(self.loaded, self.workers) if self.record.oob else None

    @cached_property
    def importance(self) -> ImportanceReport:
        if self.oob is None:
            return cached.impurity_importance(self.loaded)
        n_trees = max(_FEWEST_TREES, _PAIRS_SHUFFLED // self.record.n_rows)
        return cached.permutation_importance(self.loaded, self.workers, n_trees)

    @cached_property
    def class_styles(self) -> list[Style]:
        """When styles run out, the largest classes get them."""
        sizes = np.bincount(self.dataset.examples.y.astype(np.int64), minlength=len(self.class_names))
        styles = [FAINT] * len(sizes)
        for position, number in enumerate(sorted(np.argsort(-sizes, kind="stable")[:N_STYLES].tolist())):
            styles[number] = class_style(position)
        return styles

    def styles_for(self, classes: list[int]) -> dict[int, Style]:
        """Styles for a chart of a few classes: their usual ones, unless two of those share a colour."""
        usual = {number: self.class_styles[number] for number in classes}
        if len({style.colour for style in usual.values()}) == len(classes):
            return usual
        return {number: class_style(position) for position, number in enumerate(classes)}

    def error_axis(self, errors: list[float]) -> Axis:
        if self.class_names:
            return linear_axis("Share wrong", errors, percent=True)
        return linear_axis("Typical miss (RMSE)", errors)


def brief(name: str) -> str:
    """A name as it stands in a sentence."""
    return f"“{shorten(name, _ROOM_IN_A_SENTENCE)}”"
