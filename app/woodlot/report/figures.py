"""The figures that several sections of a report share."""

from functools import cached_property

import numpy as np

from woodlot.diagnostics.evaluation import Evaluation
from woodlot.diagnostics.importance import ImportanceReport
from woodlot.forest.arrays import Ints
from woodlot.model.model import Model
from woodlot.model.operations.errors import oob_evaluation
from woodlot.model.operations.importance import ImportanceOptions, importance_report
from woodlot.model.training import class_counts
from woodlot.report.charts.axes import Axis, linear_axis
from woodlot.report.charts.marks import FAINT, N_STYLES, Style, class_style
from woodlot.report.svg import shorten
from woodlot.tables.cells import label_text

MOST_POINTS = 1_500  # more only blot a scatter plot and swell the page

# Pairs of a tree and a row. Each budget is a second or two of one core on a large forest.
_PAIRS_TESTED = 12_000_000
_PAIRS_SHUFFLED = 6_000_000
_FEWEST_ROWS = 10_000
_FEWEST_TREES = 10
_ROOM_IN_A_SENTENCE = 400


class Figures:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.info = model.info
        self.class_names = [label_text(label) for label in model.spec.classes]
        self.target = brief(self.info.target)

    @cached_property
    def tested(self) -> Model:
        """The model whose out-of-bag rows the charts show: this one, or if it is large, a view of some of its rows."""
        size = max(_FEWEST_ROWS, _PAIRS_TESTED // self.model.forest.n_trees)
        if self.model.stored or self.info.n_rows <= 2 * size:  # a smaller saving is not worth inexact counts
            return self.model
        weights = self.model.dataset.examples.weights
        return self.model.take_rows(
            self.draw(np.arange(self.info.n_rows) if weights is None else np.flatnonzero(weights), size)
        )

    @property
    def tested_scope(self) -> str:
        if self.tested is self.model:
            return ""
        return f"Measured on a random sample of {self.tested.info.n_rows:,} of the {self.info.n_rows:,} rows."

    @cached_property
    def oob(self) -> Evaluation | None:
        return oob_evaluation(self.tested) if self.info.oob else None

    @cached_property
    def importance(self) -> ImportanceReport:
        if self.oob is None:
            return importance_report(self.model, ImportanceOptions(method="impurity"))
        if self.model.stored:
            return importance_report(self.model, ImportanceOptions())
        n_trees = max(_FEWEST_TREES, _PAIRS_SHUFFLED // self.tested.info.n_rows)
        return importance_report(self.tested, ImportanceOptions(max_trees=n_trees))

    @cached_property
    def class_styles(self) -> list[Style]:
        """When styles run out, the largest classes get them."""
        sizes = np.array(self.info.class_counts or class_counts(self.model.dataset))
        styles = [FAINT] * len(sizes)
        for position, number in enumerate(sorted(np.argsort(-sizes, kind="stable")[:N_STYLES].tolist())):
            styles[number] = class_style(position)
        return styles

    def draw(self, rows: Ints, at_most: int) -> Ints:
        """The same sample every time, in ascending order."""
        generator = np.random.default_rng(self.info.params["random_state"])
        return np.sort(generator.choice(rows, min(at_most, len(rows)), replace=False))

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
