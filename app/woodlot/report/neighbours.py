"""Which rows the forest treats alike, and which it finds strange."""

import numpy as np

from woodlot.diagnostics.proximity.overview import proximity_map, top_outliers
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.model.operations.replies import row_labels
from woodlot.report.charts.axes import bare_axis, linear_axis
from woodlot.report.charts.marks import FAINT, LOW_TO_HIGH, Style
from woodlot.report.charts.plot import Plot
from woodlot.report.charts.rows import Bar, bar_chart
from woodlot.report.figures import MOST_POINTS, Figures
from woodlot.report.topic import Chart, Listing, Topic
from woodlot.report.wording import number
from woodlot.tables.cells import label_text

_N_OUTLIERS = 10
_WORTH_A_LOOK = 10  # Breiman's rule of thumb for outlier scores
_FEWEST_ROWS_MAPPED = 3


def row_map(figures: Figures) -> Topic | None:
    if figures.info.n_rows < _FEWEST_ROWS_MAPPED:
        return None
    found = proximity_map(figures.model.trained, MOST_POINTS)
    targets = figures.model.dataset.examples.y[found.positions]
    groups, legend = _by_class(figures, targets) if figures.class_names else _by_amount(targets)
    scope = []
    if len(found.positions) < figures.info.n_rows:
        scope.append(f"A sample of {len(found.positions):,} of the {figures.info.n_rows:,} rows.")
    if found.kind == "all":
        scope.append("The trees learned from these very rows, so the groups look better separated than they are.")
    return Topic(
        key="map",
        title="A map of the rows",
        finding=f"Each mark is a row, coloured by {figures.target}. Rows that the forest treats alike lie close.",
        reading=(
            "Colours that lie apart are easy for the model to tell apart; where they mix, it is unsure. "
            "Only nearness counts: the directions mean nothing (a proximity map)."
        ),
        scope=scope,
        charts=[Chart(_scatter(found.coordinates, groups, [style for _, style in legend]).svg("Proximity map"))],
        legend=legend,
    )


def outliers(figures: Figures) -> Topic:
    found = top_outliers(figures.model.trained, _N_OUTLIERS)
    title = "Rows worth a second look"
    positions, scores = found.positions[found.scores > 0], found.scores[found.scores > 0].tolist()
    if not scores:
        return Topic(key="outliers", title=title, finding="No row stands out from the others.")
    names = _row_names(figures, positions)
    bars = [Bar(name, score, number(score)) for name, score in zip(names, scores, strict=True)]
    peers = "the others of their class" if figures.class_names else "the others"
    scope = ["Rows are numbered from 0, not counting the header."] if figures.model.dataset.ids is None else []
    if found.n_trees < figures.model.forest.n_trees:
        scope.append(f"To save time, rows were scored by a sample of {found.n_trees:,} of the trees.")
    if found.sampled:
        scope.append(f"Rows were compared with a sample of {peers}.")
    return Topic(
        key="outliers",
        title=title,
        finding=f"These rows are least like {peers}." + (" None is far out." if scores[0] < _WORTH_A_LOOK else ""),
        reading=f"A score above about {_WORTH_A_LOOK} may be a typing error, a wrong label or a truly unusual case.",
        scope=scope,
        charts=[Chart(bar_chart(bars, linear_axis("Outlier score", [0, *scores]), "Top outliers"))],
        table=_answers(figures, positions, names),
        layout="pair",
    )


def _by_class(figures: Figures, targets: Floats) -> tuple[Ints, list[tuple[str, Style]]]:
    """Each row's place in the legend, and the legend."""
    classes = targets.astype(np.int64)
    styled = [at for at in np.unique(classes).tolist() if figures.class_styles[at] is not FAINT]
    places = np.full(len(figures.class_names), len(styled))
    places[styled] = range(len(styled))
    legend = [(figures.class_names[at], figures.class_styles[at]) for at in styled]
    return places[classes], legend + [("smaller classes", FAINT)] * (len(styled) in places[classes])


def _by_amount(targets: Floats) -> tuple[Ints, list[tuple[str, Style]]]:
    """Bands of about equally many rows, from the lowest target to the highest."""
    tops = np.unique(np.quantile(targets, np.linspace(0, 1, len(LOW_TO_HIGH) + 1)[1:], method="lower"))
    bands = tops.searchsorted(targets)
    shades = np.linspace(len(LOW_TO_HIGH) - 1, 0, len(tops)).round().astype(int)[::-1]
    return bands, [(f"up to {number(top, 4)}", LOW_TO_HIGH[shade]) for top, shade in zip(tops, shades, strict=True)]


def _scatter(coordinates: Floats2, groups: Ints, styles: list[Style]) -> Plot:
    plot = Plot(bare_axis(coordinates[:, 0]), bare_axis(coordinates[:, 1]), height=340)
    for group in np.argsort(-np.bincount(groups), kind="stable").tolist():  # small groups on top
        plot.points(coordinates[groups == group].tolist(), styles[group], opacity=0.65)
    return plot


def _row_names(figures: Figures, positions: Ints) -> list[str]:
    named = row_labels(figures.model.dataset, positions)
    ids = named.get("ids", [None] * len(positions))
    return [f"row {row}" if name is None else label_text(name) for row, name in zip(named["rows"], ids, strict=True)]


def _answers(figures: Figures, positions: Ints, names: list[str]) -> Listing:
    def spell(value: float) -> str:
        if np.isnan(value):
            return "never tested"
        return figures.class_names[int(value)] if figures.class_names else number(value, 4)

    columns = {"Row": names, "Actual": list(map(spell, figures.model.dataset.examples.y[positions]))}
    if figures.info.oob:
        outputs = figures.model.oob_outputs(positions)
        untested = np.isnan(outputs[:, 0])
        predicted = np.where(untested, np.nan, outputs.argmax(axis=1)) if figures.class_names else outputs[:, 0]
        columns["Predicted"] = list(map(spell, predicted))
    return Listing(list(columns), list(zip(*columns.values(), strict=True)), n_text=3 if figures.class_names else 1)
