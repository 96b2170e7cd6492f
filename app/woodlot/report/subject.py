"""The model that a report is about, with what several of its sections share."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from woodlot.diagnostics.evaluation import Evaluation
from woodlot.diagnostics.importance import ImportanceReport
from woodlot.forest.arrays import Ints
from woodlot.forest.workers import Workers
from woodlot.report.charts.axes import Axis, linear_axis
from woodlot.report.charts.marks import FAINT, N_STYLES, Style, class_style
from woodlot.report.svg import shorten
from woodlot.server.api.diagnose import cached
from woodlot.server.jobs.loaded import LoadedModel, ModelCache
from woodlot.server.store.model_files import ForestFile
from woodlot.tables.cells import label_text
from woodlot.tables.dataset import Dataset

MOST_POINTS = 1_500  # more only blot a scatter plot and swell the page

# Pairs of a tree and a row. Each budget is a second or two of one core on a large forest.
_PAIRS_TESTED = 12_000_000
_PAIRS_SHUFFLED = 6_000_000
_FEWEST_ROWS = 10_000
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
    def tested(self) -> LoadedModel:
        """The model whose out-of-bag rows the charts show: this one, or if it is large, a view of some of its rows."""
        size = max(_FEWEST_ROWS, _PAIRS_TESTED // self.loaded.forest.n_trees)
        if self.record.n_rows <= 2 * size:  # a smaller saving is not worth inexact counts
            return self.loaded
        weights = self.dataset.examples.weights
        rows = self.draw(np.arange(self.record.n_rows) if weights is None else np.flatnonzero(weights), size)
        sample = Dataset(self.dataset.spec, self.dataset.examples.take_rows(rows), self.dataset.row_numbers[rows])
        forest = replace(self.loaded.forest, in_bag=self.loaded.forest.in_bag.take(rows, axis=1))
        stored = ForestFile(self.loaded.spec, self.loaded.params, forest)
        return LoadedModel(self.record.model_copy(update={"n_rows": len(rows)}), stored, lambda: sample, ModelCache(0))

    @property
    def tested_scope(self) -> str:
        if self.tested is self.loaded:
            return ""
        return f"Measured on a random sample of {self.tested.record.n_rows:,} of the {self.record.n_rows:,} rows."

    @cached_property
    def oob(self) -> Evaluation | None:
        return cached.oob_report(self.tested, self.workers) if self.record.oob else None

    @cached_property
    def importance(self) -> ImportanceReport:
        if self.oob is None:
            return cached.impurity_importance(self.loaded)
        n_trees = max(_FEWEST_TREES, _PAIRS_SHUFFLED // self.tested.record.n_rows)
        return cached.permutation_importance(self.tested, self.workers, n_trees)

    @cached_property
    def class_styles(self) -> list[Style]:
        """When styles run out, the largest classes get them."""
        sizes = np.bincount(self.dataset.examples.y.astype(np.int64), minlength=len(self.class_names))
        styles = [FAINT] * len(sizes)
        for position, number in enumerate(sorted(np.argsort(-sizes, kind="stable")[:N_STYLES].tolist())):
            styles[number] = class_style(position)
        return styles

    def draw(self, rows: Ints, at_most: int) -> Ints:
        """The same sample every time, in ascending order."""
        generator = np.random.default_rng(self.loaded.params.random_state)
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
