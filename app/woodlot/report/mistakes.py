"""Where the model goes wrong, judged on out-of-bag rows."""

import math
from dataclasses import replace

import numpy as np

from woodlot.diagnostics.evaluation import ClassEvaluation, class_shares
from woodlot.diagnostics.thresholds import threshold_curves
from woodlot.model.operations.held_out import oob_outcomes, training_rows
from woodlot.model.operations.prediction import positive_class
from woodlot.report.charts.axes import count_axis, linear_axis
from woodlot.report.charts.matrix import WIDE_FROM, confusion_chart
from woodlot.report.charts.plot import Plot
from woodlot.report.figures import MOST_POINTS, Figures
from woodlot.report.topic import Chart, Topic
from woodlot.report.values import amount_axis
from woodlot.report.verdict import readable_error
from woodlot.report.wording import number, percent
from woodlot.tables.cells import count_of

_MOST_CLASSES = 30
_MOST_ROC_CURVES = 5


def confusion(figures: Figures) -> Topic | None:
    if not figures.info.classes or not isinstance(figures.oob, ClassEvaluation):
        return None
    counts = np.array(figures.oob.confusion_matrix)
    mistakes = counts - np.diag(counts.diagonal())
    shown = np.sort(np.argsort(-(mistakes.sum(axis=0) + mistakes.sum(axis=1)), kind="stable")[:_MOST_CLASSES])
    names = [figures.class_names[at] for at in shown]
    finding = "Every row that was tested was given the right class."
    if mistakes.any():
        actual, predicted = map(figures.named, divmod(int(mistakes.argmax()), len(counts)))
        worst = int(np.nanargmax([each.error for each in figures.oob.by_class]))
        finding = (
            f"The commonest mistake is to take {actual} for {predicted} ({count_of(int(mistakes.max()), 'row')}). "
            f"The hardest class is {figures.named(worst)}: "
            f"{percent(figures.oob.by_class[worst].error)} of it is missed."
        )
    scope = [f"The {len(shown)} classes in most mistakes, of {len(counts):,}."] if len(shown) < len(counts) else []
    scope.append(figures.tested_scope)
    if figures.info.weight_column:
        scope.append("The cells count rows, while the error rates use the rows' weights.")
    return Topic(
        key="confusion",
        title="Where it goes wrong",
        finding=finding,
        reading=(
            "Each line is a true class, split by what the model answered (a confusion matrix). Green cells on the "
            "diagonal are right and orange ones wrong. The darker a cell, the larger its share of the line."
        ),
        scope=scope,
        charts=[
            Chart(confusion_chart(names, counts[np.ix_(shown, shown)].tolist(), counts.sum(axis=1)[shown].tolist()))
        ],
        layout="wide" if len(shown) >= WIDE_FROM else "beside",
    )


def roc(figures: Figures) -> Topic | None:
    if not figures.info.classes or not isinstance(figures.oob, ClassEvaluation) or math.isnan(figures.oob.auc):
        return None
    aucs = {at: each.auc for at, each in enumerate(figures.oob.by_class) if not math.isnan(each.auc)}
    if len(figures.class_names) == 2:
        drawn = [positive_class(figures.model)]
        finding = f"Given one {figures.named(drawn[0])} row and one other, the model ranks them rightly"
    else:
        drawn = sorted(sorted(aucs, key=aucs.__getitem__)[:_MOST_ROC_CURVES])
        finding = "Given one row of a class and one of another, on average the model ranks them rightly"
    plot = Plot(
        linear_axis("False alarms: share of the other rows flagged", [0, 1], percent=True),
        linear_axis("Share of the class found", [0, 1], percent=True),
        height=300,
    )
    plot.guide((0, 0), (1, 1))
    plot.note((0.62, 0.45), "guessing")
    styles = figures.styles_for(drawn)
    outcomes = oob_outcomes(figures.tested)
    all_shares = class_shares(training_rows(figures.tested), outcomes, drawn)  # one pass for all the classes
    for (at, style), shares in zip(styles.items(), all_shares, strict=True):
        points = threshold_curves(at, outcomes.actual == at, shares, outcomes.weights).roc
        plot.line([(point.false_positive_rate, point.true_positive_rate) for point in points], style, mark_end=False)
        plot.points(
            [(point.false_positive_rate, point.true_positive_rate) for point in points[:: 1 + len(points) // 6]], style
        )
    return Topic(
        key="roc",
        title="Finding a class without false alarms",
        finding=f"{finding} {percent(figures.oob.auc)} of the time (AUC).",
        reading=(
            "A lower threshold finds more of a class and raises more false alarms. The line traces that trade "
            "(a ROC curve). The nearer it comes to the top left corner, the better."
        ),
        scope=[
            f"The {len(drawn)} hardest classes, of {len(aucs):,}." if len(aucs) > _MOST_ROC_CURVES else "",
            figures.tested_scope,
        ],
        charts=[Chart(plot.svg("ROC curve"))],
        legend=[(f"{figures.class_names[at]} (AUC {aucs[at]:.3f})", style) for at, style in styles.items()],
    )


def predicted_against_actual(figures: Figures) -> Topic | None:
    if figures.info.task != "regression" or not figures.info.oob:
        return None
    outcomes = oob_outcomes(figures.tested)
    rows = figures.draw(np.flatnonzero(outcomes.weights), MOST_POINTS)
    actual, predicted = outcomes.actual[rows].tolist(), outcomes.predicted[rows].tolist()
    both = actual + predicted
    axis = amount_axis(figures.model.spec.target_spec, "Predicted", both)
    plot = Plot(replace(axis, title=f"Actual {figures.info.target}"), axis, height=340)
    plot.points(zip(actual, predicted, strict=True), opacity=0.35)
    plot.guide((min(both), min(both)), (max(both), max(both)))
    return Topic(
        key="predictions",
        title="How close the predictions come",
        finding=(
            f"On average a prediction is off by {number(figures.info.oob['mae'])} (MAE), out of bag. "
            "The typical miss at the top of the page gives more weight to big misses."
        ),
        reading=(
            "Each dot is a row, predicted by the trees that never saw it. On the dashed line it is exactly right; "
            "above, too high; below, too low. Forests average, so they tend to fall short of the extremes."
        ),
        scope=[
            f"A random sample of {len(rows):,} of the {figures.info.n_rows:,} rows."
            if len(rows) == MOST_POINTS < figures.info.n_rows
            else "",
            figures.time_scope,
        ],
        charts=[Chart(plot.svg("Predicted against actual values"))],
    )


def growth(figures: Figures) -> Topic | None:
    if figures.oob is None:
        return None
    curve = figures.oob.curve
    points = [(point.trees, readable_error(figures.info, point.error)) for point in curve if math.isfinite(point.error)]
    if not points:
        return None
    sizes, errors = zip(*points, strict=True)
    plot = Plot(count_axis("Trees", [0, *sizes]), figures.error_axis([0, *errors]), height=230)
    plot.line(points)
    finding = "The error has levelled off, so more trees would change little."
    if figures.oob.more_trees_help:
        finding = f"More trees should help: with {count_of(int(sizes[-1]), 'tree')}, the error has not levelled off."
    return Topic(
        key="growth",
        title="Are there enough trees?",
        finding=finding,
        reading="The out-of-bag error as trees are added. It should fall, then run flat. Extra trees only cost time.",
        scope=[figures.tested_scope],
        charts=[Chart(plot.svg("Out-of-bag error by number of trees"))],
    )
