"""What the model can do for each class, and how far its probabilities can be trusted."""

import math
from decimal import ROUND_DOWN, Context

from woodlot.diagnostics.evaluation import ClassEvaluation, ClassFigures
from woodlot.report.charts.axes import linear_axis
from woodlot.report.charts.marks import FAINT, PLAIN
from woodlot.report.charts.plot import Plot
from woodlot.report.figures import Figures
from woodlot.report.topic import Chart, Listing, Topic
from woodlot.report.wording import number, percent, series
from woodlot.tables.cells import count_of, label_text

_RARE = 0.4  # of an even share: 20% of the rows, with two classes
_MOST_NOTES = 3
_MOST_NAMED = 5
_MOST_LISTED = 30
_FEWEST_ROWS = 10  # a threshold or a rate from fewer is mostly chance
_WORTH_A_THRESHOLD = 0.02  # a gain in F1


def class_notes(figures: Figures, needs_example: bool) -> list[str]:
    """For the verdict: the classes that are always missed, and the rare ones, or if need be the smallest."""
    if not figures.info.classes or not isinstance(oob := figures.oob_if_allowed, ClassEvaluation):
        return []
    tested = {at: each for at, each in enumerate(oob.by_class) if each.n_covered}
    missed = [at for at, each in tested.items() if each.recall == 0]
    notes = []
    if missed:
        names = [f"{figures.named(at)} ({count_of(tested[at].n_covered, 'row')} tested)" for at in missed]
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED:,} more"]
        notes.append(f"The model always misses {series(names)}.")
    by_size = sorted((each.n_covered, at) for at, each in tested.items() if each.n_covered >= _FEWEST_ROWS)
    n_rare = sum(size < _RARE * oob.n_covered / len(tested) for size, _ in by_size)
    for size, at in by_size[: min(max(n_rare, needs_example), _MOST_NOTES)]:
        notes.append(_rare_note(figures, at, tested[at], size / oob.n_covered))
    return [*notes, figures.tested_scope] if notes and figures.tested_scope else notes


def _rare_note(figures: Figures, at: int, each: ClassFigures, share: float) -> str:
    note = f"{figures.named(at)} is {percent(share)} of the rows."
    if each.recall:
        note += f" The model finds {each.recall:.0%} of it, and is right {each.precision:.0%} of the times it says so."
    if (best := each.best_f1) and _f1(best.precision, best.recall) > each.f1 + _WORTH_A_THRESHOLD:
        note += (
            f" Flagging every row whose {figures.share_noun} for it is {_threshold(best.threshold)} or more finds "
            f"{best.recall:.0%} (recall), and {best.precision:.0%} of those flagged are right (precision)."
        )
    return note


def _threshold(value: float) -> str:
    """Rounded down, so that it still flags the row that set it."""
    return str(Context(3, ROUND_DOWN).create_decimal(repr(value)))


def _f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if recall else 0


def by_class(figures: Figures) -> Topic | None:
    if not figures.info.classes or not isinstance(figures.oob, ClassEvaluation):
        return None
    tested = [each for each in figures.oob.by_class if each.n_covered and not math.isnan(each.f1)]
    shown = sorted(tested, key=lambda each: each.f1)[:_MOST_LISTED]
    has_thresholds = any(each.best_f1 for each in shown)
    header = ["Class", "Rows", "Found", "Right"] + ["Threshold", "Then found", "Then right"] * has_thresholds
    return Topic(
        key="classes",
        title="Class by class",
        finding="“Found” is the share of a class that the model catches (recall). "
        "“Right” is the share of its calls for that class that are correct (precision). The hardest class is first.",
        reading=has_thresholds
        * (
            f"The model answers with the likeliest class. To look for one class, flag each row whose "
            f"{figures.share_noun} for it reaches the threshold, which balances the two best (F1). "
            "It was picked on these same rows, so it will do a little worse on new ones."
        ),
        scope=[
            f"The {len(shown)} hardest of {len(tested):,}." if len(shown) < len(tested) else "",
            figures.tested_scope,
        ],
        table=Listing(header, [_class_row(each)[: len(header)] for each in shown], n_text=1),
        layout="wide",
    )


def _class_row(each: ClassFigures) -> list[str]:
    best = each.best_f1 if each.n_covered >= _FEWEST_ROWS else None
    at_best = (
        [_threshold(best.threshold), percent(best.recall), percent(best.precision)] if best else ["\N{EN DASH}"] * 3
    )
    precision = "never said" if math.isnan(each.precision) else percent(each.precision)
    return [label_text(each.label), f"{each.n_covered:,}", percent(each.recall), precision, *at_best]


def calibration(figures: Figures) -> Topic | None:
    if not figures.info.classes or not isinstance(oob := figures.oob, ClassEvaluation):
        return None
    filled = [each for each in oob.calibration if each.n_rows >= _FEWEST_ROWS]
    if not filled:
        return None
    subject = "its answer"
    if oob.calibration_class is not None:
        subject = figures.named(oob.classes.index(oob.calibration_class))
    plot = Plot(
        linear_axis(f"The {figures.share_noun} that the model gave", [0, 1], percent=True),
        linear_axis("How often it came true", [0, 1], percent=True),
        height=300,
    )
    plot.guide((0, 0), (1, 1))
    plot.points([(each.predicted, each.observed) for each in oob.calibration if each not in filled], FAINT)
    plot.line([(each.predicted, each.observed) for each in filled])
    plot.points([(each.predicted, each.observed) for each in filled])
    worst = max(filled, key=lambda each: abs(each.observed - each.predicted) * math.sqrt(each.n_rows))
    mean_gap = sum(abs(each.observed - each.predicted) * each.n_rows for each in oob.calibration) / oob.n_covered
    return Topic(
        key="calibration",
        title="Can its probabilities be trusted?",
        finding=(
            f"The {figures.share_noun} for {subject} is off by {number(100 * mean_gap, 2)} percentage points on "
            f"average. The clearest gap is where the model says about {percent(worst.predicted)}: that came true "
            f"for {percent(worst.observed)} of {count_of(worst.n_rows, 'row')}."
        ),
        reading=(
            "Rows are grouped by what the model said. On the dashed line, 80% means 8 times in 10 (calibration). "
            "Above it the model says too little, and below it too much. Small groups stray by chance."
        ),
        scope=[figures.tested_scope],
        charts=[Chart(plot.svg("Calibration"))],
        legend=[(f"{_FEWEST_ROWS} rows or more", PLAIN), ("fewer", FAINT)] * (len(filled) < len(oob.calibration)),
    )
