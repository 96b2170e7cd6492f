"""Which rows the forest treats alike, and which it finds strange."""

import numpy as np

from woodlot.diagnostics.out_of_bag import oob_outputs
from woodlot.diagnostics.proximity.overview import proximity_map, top_outliers
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.model.prediction import decide
from woodlot.report.charts.axes import bare_axis, linear_axis
from woodlot.report.charts.marks import FAINT, LOW_TO_HIGH, Style
from woodlot.report.charts.plot import Plot
from woodlot.report.charts.rows import Bar, bar_chart
from woodlot.report.subject import MOST_POINTS, Subject
from woodlot.report.topic import Chart, Listing, Topic
from woodlot.report.wording import number
from woodlot.server.api.replies import row_labels
from woodlot.tables.cells import label_text

_N_OUTLIERS = 10
_WORTH_A_LOOK = 10  # Breiman's rule of thumb for outlier scores
_FEWEST_ROWS_MAPPED = 3


def row_map(subject: Subject) -> Topic | None:
    if subject.record.n_rows < _FEWEST_ROWS_MAPPED:
        return None
    found = proximity_map(subject.loaded, subject.workers, MOST_POINTS)
    targets = subject.dataset.examples.y[found.positions]
    groups, legend = _by_class(subject, targets) if subject.class_names else _by_amount(targets)
    scope = []
    if len(found.positions) < subject.record.n_rows:
        scope.append(f"A sample of {len(found.positions):,} of the {subject.record.n_rows:,} rows.")
    if found.kind == "all":
        scope.append("The trees learned from these very rows, so the groups look better separated than they are.")
    return Topic(
        key="map",
        title="A map of the rows",
        finding=f"Each mark is a row, coloured by {subject.target}. Rows that the forest treats alike lie close.",
        reading=(
            "Colours that lie apart are easy for the model to tell apart; where they mix, it is unsure. "
            "Only nearness counts: the directions mean nothing (a proximity map)."
        ),
        scope=scope,
        charts=[Chart(_scatter(found.coordinates, groups, [style for _, style in legend]).svg("Proximity map"))],
        legend=legend,
    )


def outliers(subject: Subject) -> Topic:
    found = top_outliers(subject.loaded, subject.workers, _N_OUTLIERS)
    title = "Rows worth a second look"
    positions, scores = found.positions[found.scores > 0], found.scores[found.scores > 0].tolist()
    if not scores:
        return Topic(key="outliers", title=title, finding="No row stands out from the others.")
    names = _row_names(subject, positions)
    bars = [Bar(name, score, number(score)) for name, score in zip(names, scores, strict=True)]
    peers = "the others of their class" if subject.class_names else "the others"
    scope = ["Rows are numbered from 0, not counting the header."] if subject.dataset.ids is None else []
    if found.n_trees < subject.loaded.forest.n_trees:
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
        table=_answers(subject, positions, names),
        layout="pair",
    )


def _by_class(subject: Subject, targets: Floats) -> tuple[Ints, list[tuple[str, Style]]]:
    """Each row's place in the legend, and the legend."""
    classes = targets.astype(np.int64)
    styled = [at for at in np.unique(classes).tolist() if subject.class_styles[at] is not FAINT]
    places = np.full(len(subject.class_names), len(styled))
    places[styled] = range(len(styled))
    legend = [(subject.class_names[at], subject.class_styles[at]) for at in styled]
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


def _row_names(subject: Subject, positions: Ints) -> list[str]:
    named = row_labels(subject.dataset, positions)
    ids = named.get("ids", [None] * len(positions))
    return [f"row {row}" if name is None else label_text(name) for row, name in zip(named["rows"], ids, strict=True)]


def _answers(subject: Subject, positions: Ints, names: list[str]) -> Listing:
    def spell(value: float) -> str:
        if np.isnan(value):
            return "never tested"
        return subject.class_names[int(value)] if subject.class_names else number(value, 4)

    columns = {"Row": names, "Actual": list(map(spell, subject.dataset.examples.y[positions]))}
    if subject.record.oob:
        outputs = oob_outputs(subject.dataset.examples, subject.loaded.forest, rows=positions)
        untested = np.isnan(outputs[:, 0])
        predicted = np.where(untested, np.nan, decide(outputs)) if subject.class_names else outputs[:, 0]
        columns["Predicted"] = list(map(spell, predicted))
    return Listing(list(columns), list(zip(*columns.values(), strict=True)), n_text=3 if subject.class_names else 1)
