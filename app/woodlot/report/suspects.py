"""Training rows that may be wrong: those that the model misses by most, and those that are least like the rest."""

import numpy as np

from woodlot.diagnostics.proximity.overview import top_outliers
from woodlot.forest.arrays import Ints
from woodlot.model.operations.replies import row_labels
from woodlot.report.charts.axes import linear_axis
from woodlot.report.charts.rows import Bar, bar_chart
from woodlot.report.figures import Figures
from woodlot.report.topic import Chart, Listing, Topic
from woodlot.report.values import spell_amount
from woodlot.report.wording import number, percent
from woodlot.tables.cells import label_text

_N_ROWS = 10
_WORTH_A_LOOK = 10  # Breiman's rule of thumb for outlier scores


def misses(figures: Figures) -> Topic | None:
    """A mistyped target leaves its row's features ordinary, so proximities alone would not find it."""
    if figures.info.target is None or not figures.info.oob:
        return None
    positions = figures.worst_misses(_N_ROWS)
    if not len(positions):
        return None
    how = "was surest of another class" if figures.class_names else "is furthest from the table's value"
    return Topic(
        key="misses",
        title="Rows worth a second look",
        finding=f"For these rows the model {how}.",
        reading=f"The trees that answered never saw them. Check {figures.target} there for a slip or a wrong label.",
        scope=[_numbering(figures), "To save time, a few trees made a shortlist first." * figures.is_sampled],
        table=_answers(figures, positions),
    )


def outliers(figures: Figures) -> Topic:
    found = top_outliers(figures.model.trained, _N_ROWS)
    title = "Unusual rows"
    positions, scores = found.positions[found.scores > 0], found.scores[found.scores > 0].tolist()
    if not scores:
        return Topic(key="outliers", title=title, finding="No row stands out from the others.")
    bars = [Bar(name, score, number(score)) for name, score in zip(_names(figures, positions), scores, strict=True)]
    peers = "the others of their class" if figures.class_names else "the others"
    scope = [_numbering(figures)]
    if found.n_trees < figures.model.forest.n_trees:
        scope.append(f"To save time, rows were scored by a sample of {found.n_trees:,} of the trees.")
    if found.sampled:
        scope.append(f"Rows were compared with a sample of {peers}.")
    has_target = figures.info.target is not None
    return Topic(
        key="outliers",
        title=title,
        finding=f"These rows are least like {peers}." + (" None is far out." if scores[0] < _WORTH_A_LOOK else ""),
        reading=f"A score above about {_WORTH_A_LOOK} may be a typing error or a truly unusual case.",
        scope=scope,
        charts=[Chart(bar_chart(bars, linear_axis("Outlier score", [0, *scores]), "Top outliers"))],
        table=_answers(figures, positions) if has_target else None,
        layout="pair" if has_target else "beside",
    )


def _numbering(figures: Figures) -> str:
    return "Rows are numbered from 0, not counting the header." if figures.model.dataset.ids is None else ""


def _names(figures: Figures, positions: Ints) -> list[str]:
    named = row_labels(figures.model.dataset, positions)
    ids = named.get("ids", [None] * len(positions))
    return [f"row {row}" if name is None else label_text(name) for row, name in zip(named["rows"], ids, strict=True)]


def _answers(figures: Figures, positions: Ints) -> Listing:
    # Rounded by the mean miss, which one wild value inflates far less than it does the RMSE.
    error = (figures.info.oob or {}).get("mae") or np.nan

    def amount(value: float) -> str:
        return spell_amount(figures.model.spec.target_spec, value, error)

    def predicted(outputs: list[float]) -> str:
        if np.isnan(outputs[0]):
            return "never tested"
        if not figures.class_names:
            return amount(outputs[0])
        return f"{figures.class_names[int(np.argmax(outputs))]} ({percent(max(outputs))})"

    actual = figures.model.dataset.examples.y[positions].tolist()
    columns = {
        "Row": _names(figures, positions),
        "Actual": [figures.class_names[int(each)] if figures.class_names else amount(each) for each in actual],
    }
    if figures.info.oob:
        columns["Predicted"] = list(map(predicted, figures.model.oob_outputs(positions).tolist()))
    return Listing(list(columns), list(zip(*columns.values(), strict=True)), n_text=3 if figures.class_names else 1)
