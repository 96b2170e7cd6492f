"""Which features matter, and what they do to the prediction."""

import math
from datetime import UTC, datetime

import numpy as np
from markupsafe import Markup

from woodlot.diagnostics.importance import FeatureImportance
from woodlot.diagnostics.partial_dependence import PartialDependence
from woodlot.forest.arrays import Floats2
from woodlot.model.operations.explanations import DependenceOptions, dependence_curve
from woodlot.model.operations.prediction import positive_class
from woodlot.report.charts.axes import Axis, linear_axis, time_axis
from woodlot.report.charts.marks import FAINT, PLAIN, Style
from woodlot.report.charts.plot import PANEL_WIDTH, Plot
from woodlot.report.charts.rows import Bar, Dots, bar_chart, dot_chart
from woodlot.report.figures import Figures
from woodlot.report.topic import Chart, Topic
from woodlot.report.values import amount_axis
from woodlot.report.wording import brief, number, percent, series
from woodlot.tables.cells import count_of, label_text
from woodlot.tables.spec import FeatureSpec

_MOST_BARS = 15
_MOST_PANELS = 6
_MOST_LINES = 5
_N_LEVELS = 8
_N_NUMBERS = 40
_FEWEST_TO_TRIM = 4
_ROWS_AVERAGED = 1_000


def importance(figures: Figures) -> Topic:
    report, title = figures.importance, "Which columns matter"
    if not any(abs(_weight(feature)) > 0 for feature in report.features):
        return Topic(key="importance", title=title, finding="No feature helps the model.")
    if report.method == "impurity":
        reading = (
            "With no rows left to test on, a bar is the part that a feature played in sorting the training rows. "
            "That favours columns with many distinct values, even useless ones."
        )
    else:
        reading = (
            "A bar is how much worse the model does when that column is scrambled. It is green if the harm passes a "
            "test across the rows, so that on average 5% of the green bars at most are chance. Columns that say the "
            "same thing cover for each other, so a grey one may be useful but not needed."
        )
    shown = [feature for feature in report.features[:_MOST_BARS] if math.isfinite(_weight(feature))]
    bars = [Bar(each.name, _weight(each), percent(_weight(each)), faint=each.significant is False) for each in shown]
    axis = linear_axis(_importance_title(figures), [0, *(bar.value for bar in bars)], percent=True)
    scope = []
    if len(bars) < len(report.features):
        scope.append(f"The top {len(bars)} of {len(report.features):,} features.")
    if report.method == "permutation":
        scope.append(figures.tested_scope)
    if report.method == "permutation" and report.n_trees < figures.model.ensemble.n_trees:
        scope.append(f"To save time, it uses a sample of {report.n_trees:,} of the trees.")
    return Topic(
        key="importance",
        title=title,
        finding=_importance_finding(figures),
        reading=reading,
        scope=scope,
        charts=[Chart(bar_chart(bars, axis, "Feature importance"))],
        legend=[("clearly matters", PLAIN), ("may be chance", FAINT)] * any(bar.faint for bar in bars),
    )


def _importance_title(figures: Figures) -> str:
    measure = figures.importance.measure
    if measure == "impurity":
        return "Share of the improvement made by all splits"
    whose = "a tree's" if measure == "tree_error" else "the model's"
    if figures.info.task == "regression":
        return f"Rise in {whose} squared error, over the variance"
    return f"Rise in {whose} {'error' if measure == 'tree_error' else 'Brier score'} when shuffled"


def _importance_finding(figures: Figures) -> str:
    useful, n_features = _useful(figures), len(figures.importance.features)
    if not useful:
        return "No single column clearly matters: any of these bars may be chance."
    first, *others = (brief(feature.name) for feature in useful[:3])
    lead = "The model" if useful[0] is figures.importance.features[0] else "Of those that pass the test, the model"
    finding = f"{lead} relies most on {first}" + (f", then on {series(others)}." if others else ".")
    if figures.importance.method == "impurity":
        return finding
    return f"{finding} Clearly more than chance: {len(useful):,} of {count_of(n_features, 'feature')}."


def dependence(figures: Figures) -> Topic | None:
    if figures.info.target is None:
        return None
    numbers = {feature.name: at for at, feature in enumerate(figures.model.spec.features)}
    whole_curves = [_curve(figures, numbers[feature.name]) for feature in _useful(figures)[:_MOST_PANELS]]
    if not whole_curves:
        return None
    curves = list(map(_without_far_ends, whole_curves))
    outputs = [np.array(curve.predictions).reshape(len(curve.values), -1) for curve in curves]
    styles = _outputs_to_draw(figures, outputs)
    heights = np.concatenate([output[:, list(styles)].ravel() for output in outputs]).tolist()
    if figures.class_names:
        axis = linear_axis(figures.share_noun.capitalize(), heights, n_ticks=4, percent=True)
        what = f"the average {figures.share_noun} for {'each class' if len(styles) > 1 else figures.named(min(styles))}"
    else:
        axis = amount_axis(figures.model.spec.target_spec, f"Predicted {figures.info.target}", heights, n_ticks=4)
        what = f"the average predicted {figures.target}"
    columns = [figures.model.spec.features[numbers[curve.feature]] for curve in curves]
    return Topic(
        key="dependence",
        title="What each column does to the prediction",
        finding=f"How {what} moves as one column changes and the others stay as they are (partial dependence).",
        reading=(
            "A steep line or a wide spread of dots is a strong effect; a flat line is none. The panels share one "
            "scale. They show what the model does, which need not be cause and effect."
        ),
        scope=_dependence_scope(figures, curves, trimmed=curves != whole_curves),
        charts=[
            Chart(_panel(*each, styles, axis), each[0].name) for each in zip(columns, curves, outputs, strict=True)
        ],
        legend=[(figures.class_names[at], style) for at, style in styles.items()] if len(styles) > 1 else [],
        layout="panels",
    )


def _weight(feature: FeatureImportance) -> float:
    """A share in every case: a rise in squared error means little to a reader until it is set against the variance."""
    return feature.importance if math.isnan(feature.relative_importance) else feature.relative_importance


def _useful(figures: Figures) -> list[FeatureImportance]:
    """Those that pass the test. Impurity has none."""
    return [each for each in figures.importance.features if each.significant is not False and _weight(each) > 0]


def _curve(figures: Figures, feature: int) -> PartialDependence:
    n_values = _N_LEVELS if figures.model.spec.features[feature].type == "category" else _N_NUMBERS
    name = figures.model.spec.features[feature].name
    return dependence_curve(figures.model, DependenceOptions(feature=name, n_values=n_values, max_rows=_ROWS_AVERAGED))


def _without_far_ends(curve: PartialDependence) -> PartialDependence:
    """One extreme value would squeeze all the rest of a line into a corner."""
    if curve.type != "number" or len(curve.values) < _FEWEST_TO_TRIM:
        return curve
    first, second, *_, last_but_one, last = map(float, curve.values)
    body = last_but_one - second
    kept = slice(int(second - first > body), len(curve.values) - (last - last_but_one > body))
    return curve.model_copy(update={"values": curve.values[kept], "predictions": curve.predictions[kept]})


def _outputs_to_draw(figures: Figures, outputs: list[Floats2]) -> dict[int, Style]:
    if len(figures.class_names) <= 2:  # of two classes, one's line mirrors the other's
        return {positive_class(figures.model) if figures.class_names else 0: PLAIN}
    movement = np.sum([np.ptp(output, axis=0) for output in outputs], axis=0)
    return figures.styles_for(sorted(np.argsort(-movement, kind="stable")[:_MOST_LINES].tolist()))


def _panel(
    column: FeatureSpec, curve: PartialDependence, output: Floats2, styles: dict[int, Style], axis: Axis
) -> Markup:
    description = f"Partial dependence on {curve.feature}"
    if curve.type == "category":
        lines = [
            Dots(label_text(level), [(row[at], style) for at, style in styles.items()])
            for level, row in zip(curve.values, output.tolist(), strict=True)
        ]
        return dot_chart(lines, axis, description, PANEL_WIDTH)
    if curve.type == "datetime":
        places = [datetime.fromisoformat(str(value)).replace(tzinfo=UTC).timestamp() for value in curve.values]
    else:
        places = [float(value) for value in curve.values]
    across = time_axis("", places) if curve.type == "datetime" else amount_axis(column, "", places)
    plot = Plot(across, axis, PANEL_WIDTH, 190)
    for at, style in styles.items():
        plot.line(zip(places, output[:, at].tolist(), strict=True), style)
    return plot.svg(description)


def _dependence_scope(figures: Figures, curves: list[PartialDependence], trimmed: bool) -> list[str]:
    scope, names = [], {curve.feature for curve in curves}
    if len(curves) < len(figures.info.features):
        scope.append(f"The top {len(curves)} of {len(figures.info.features):,} features.")
    if len(figures.class_names) > _MOST_LINES:
        scope.append(f"The {_MOST_LINES} classes that move most, of {number(len(figures.class_names))}.")
    if any(len(feature.levels) > _N_LEVELS for feature in figures.model.spec.features if feature.name in names):
        scope.append(f"A category's {_N_LEVELS} commonest values.")
    if trimmed:
        scope.append("Thin tails of extreme values are left off.")
    if curves[0].n_rows < figures.info.n_rows:
        scope.append(f"Averaged over a sample of {curves[0].n_rows:,} rows.")
    return scope
