"""The figures that several sections of a report share."""

from functools import cached_property

import numpy as np

from woodlot.diagnostics.evaluation import Evaluation
from woodlot.diagnostics.importance import ImportanceReport
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Ints
from woodlot.model.model import Model
from woodlot.model.operations.errors import oob_evaluation
from woodlot.model.operations.held_out import oob_outcomes, training_rows
from woodlot.model.operations.importance import ImportanceOptions, importance_report
from woodlot.model.training import class_counts
from woodlot.report.charts.axes import Axis, linear_axis
from woodlot.report.charts.marks import FAINT, N_STYLES, Style, class_style
from woodlot.report.svg import shorten_apart
from woodlot.report.wording import ROOM_IN_A_SENTENCE, brief
from woodlot.tables.cells import label_text

MOST_POINTS = 1_500  # more only blot a scatter plot and swell the page

# Pairs of a tree and a row. Each budget is a second or two of one core on a large forest.
_PAIRS_TESTED = 12_000_000
_PAIRS_SCREENED = 6_000_000
_PAIRS_SHUFFLED = 2_000_000
_FEWEST_ROWS = 10_000
_FEWEST_TREES = 20
_SHORTLIST = 2_000


class Figures:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.info = model.info
        self.class_names = [label_text(label) for label in model.spec.classes]
        self.target = brief(self.info.target or "")
        self.share_noun = "share of the votes" if self.info.preset == "classic" else "probability"

    def named(self, class_number: int) -> str:
        """A class as it stands in a sentence."""
        return f"“{self._short_class_names[class_number]}”"

    @cached_property
    def _short_class_names(self) -> list[str]:
        return shorten_apart(self.class_names, ROOM_IN_A_SENTENCE)

    @cached_property
    def tested(self) -> Model:
        """The model whose out-of-bag rows the charts show: this one, or if it is large, a view of some of its rows."""
        size = max(_FEWEST_ROWS, _PAIRS_TESTED // self.model.ensemble.n_trees)
        if self.model.stored or self.info.n_rows <= 2 * size:  # a smaller saving is not worth inexact counts
            return self.model
        weights = self.model.dataset.examples.weights
        return self.model.take_rows(
            self.draw(np.arange(self.info.n_rows) if weights is None else np.flatnonzero(weights), size)
        )

    @property
    def is_sampled(self) -> bool:
        return self.tested is not self.model

    @property
    def tested_scope(self) -> str:
        if not self.is_sampled:
            return self.time_scope
        sample = f"Measured on a random sample of {self.tested.info.n_rows:,} of the {self.info.n_rows:,} rows."
        return f"{sample} {self.time_scope}".strip()

    @property
    def time_scope(self) -> str:
        is_later = self.info.expected_error is not None and self.info.expected_error.basis == "later_rows"
        return "These figures come from out-of-bag rows of all times, not from later rows." * is_later

    @cached_property
    def oob(self) -> Evaluation | None:
        return oob_evaluation(self.tested) if self.info.oob else None

    @property
    def oob_if_allowed(self) -> Evaluation | None:
        """For the verdict, which is given even where the limits rule the charts out."""
        try:
            return self.oob
        except InvalidInputError:
            return None

    @cached_property
    def importance(self) -> ImportanceReport:
        if self.oob is None:
            return importance_report(self.model, ImportanceOptions(method="impurity"))
        if self.model.stored:
            return importance_report(self.model, ImportanceOptions())
        return importance_report(self.tested, ImportanceOptions(max_trees=_n_trees(self.tested, _PAIRS_SHUFFLED)))

    def worst_misses(self, at_most: int) -> Ints:
        """Of all rows, since a sample would miss a single slip. In a large model, a few trees screen them."""
        rows = np.arange(self.info.n_rows)
        if not self.is_sampled:
            outcomes = oob_outcomes(self.model)
        else:
            held_out = training_rows(self.model)
            rows = held_out.first_trees(_n_trees(self.model, _PAIRS_SCREENED)).judge().worst_first()[:_SHORTLIST]
            outcomes = held_out.judge(rows=rows)
        worst = outcomes.worst_first()[:at_most]
        return np.asarray(rows[worst[outcomes.covered[worst] & (outcomes.predicted != outcomes.actual)[worst]]])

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
        if self.info.task == "regression":
            return linear_axis("Typical miss (RMSE)", errors)
        return linear_axis("Share wrong", errors, percent=True)


def _n_trees(model: Model, n_pairs: int) -> int:
    """How many trees of each forest a budget affords."""
    return max(_FEWEST_TREES, n_pairs // (model.info.n_rows * len(model.ensemble.members)))
