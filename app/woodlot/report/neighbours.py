"""Which rows the forest treats alike."""

import numpy as np

from woodlot.diagnostics.proximity.overview import proximity_map
from woodlot.forest.arrays import Floats, Floats2, Ints
from woodlot.report.charts.axes import bare_axis
from woodlot.report.charts.marks import FAINT, LOW_TO_HIGH, PLAIN, Style
from woodlot.report.charts.plot import Plot
from woodlot.report.figures import MOST_POINTS, Figures
from woodlot.report.topic import Chart, Topic
from woodlot.report.values import spell_amount

_FEWEST_ROWS_MAPPED = 3


def row_map(figures: Figures) -> Topic | None:
    if figures.info.n_rows < _FEWEST_ROWS_MAPPED:
        return None
    found = proximity_map(figures.model.trained, MOST_POINTS)
    targets = figures.model.dataset.examples.y[found.positions]
    if figures.info.target is None:
        groups, legend = np.zeros(len(targets), np.int64), [("a row", PLAIN)]
        finding, colours = "Each mark is a row.", "Clumps are groups of similar rows."
    else:
        groups, legend = (_by_class if figures.class_names else _by_amount)(figures, targets)
        finding = f"Each mark is a row, coloured by {figures.target}."
        colours = "Colours that lie apart are easy for the model to tell apart; where they mix, it is unsure."
    scope = []
    if len(found.positions) < figures.info.n_rows:
        scope.append(f"A sample of {len(found.positions):,} of the {figures.info.n_rows:,} rows.")
    if found.kind == "all":
        scope.append("The trees learned from these very rows, so the groups look better separated than they are.")
    return Topic(
        key="map",
        title="A map of the rows",
        finding=f"{finding} Rows that the forest treats alike lie close.",
        reading=f"{colours} Only nearness counts: the directions mean nothing (a proximity map).",
        scope=scope,
        charts=[Chart(_scatter(found.coordinates, groups, [style for _, style in legend]).svg("Proximity map"))],
        legend=legend,
    )


def _by_class(figures: Figures, targets: Floats) -> tuple[Ints, list[tuple[str, Style]]]:
    """Each row's place in the legend, and the legend."""
    classes = targets.astype(np.int64)
    styled = [at for at in np.unique(classes).tolist() if figures.class_styles[at] is not FAINT]
    places = np.full(len(figures.class_names), len(styled))
    places[styled] = range(len(styled))
    legend = [(figures.class_names[at], figures.class_styles[at]) for at in styled]
    return places[classes], legend + [("smaller classes", FAINT)] * (len(styled) in places[classes])


def _by_amount(figures: Figures, targets: Floats) -> tuple[Ints, list[tuple[str, Style]]]:
    """Bands of about equally many rows, from the lowest target to the highest."""
    tops = np.unique(np.quantile(targets, np.linspace(0, 1, len(LOW_TO_HIGH) + 1)[1:], method="lower"))
    bands = tops.searchsorted(targets)
    shades = np.linspace(len(LOW_TO_HIGH) - 1, 0, len(tops)).round().astype(int)[::-1]
    step = float(np.diff(tops).min()) if len(tops) > 1 else np.nan
    names = [f"up to {spell_amount(figures.model.spec.target_spec, top, step)}" for top in tops.tolist()]
    return bands, [(name, LOW_TO_HIGH[shade]) for name, shade in zip(names, shades, strict=True)]


def _scatter(coordinates: Floats2, groups: Ints, styles: list[Style]) -> Plot:
    plot = Plot(bare_axis(coordinates[:, 0]), bare_axis(coordinates[:, 1]), height=340)
    for group in np.argsort(-np.bincount(groups), kind="stable").tolist():  # small groups on top
        plot.points(coordinates[groups == group].tolist(), styles[group], opacity=0.65)
    return plot
