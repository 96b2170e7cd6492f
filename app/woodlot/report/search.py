"""The steps of the searches that chose the model."""

from dataclasses import replace

from woodlot.report.charts.axes import count_axis, linear_axis
from woodlot.report.charts.marks import HIGHLIGHT, PLAIN
from woodlot.report.charts.plot import Plot
from woodlot.report.charts.rows import Dots, dot_chart
from woodlot.report.figures import Figures
from woodlot.report.topic import Chart, Topic
from woodlot.report.verdict import readable_error
from woodlot.report.wording import number, percent, spelled_option
from woodlot.search.options import Cell
from woodlot.search.report import SearchReport, SelectionStep, TuningStep
from woodlot.tables.cells import count_of

_MOST_SETTINGS = 12
_TITLE = "How this model was chosen"
_FLATTERS = "The best of many tries always looks a little better than it is."
_SUMMARIES = {"select-features": "Features were selected.", "tune": "Settings were tuned.", "grow": "Trees were added."}
_SCORE_TITLES = {"auc": "AUC (higher is better)", "log_loss": "Log loss (lower is better)"}


def search_stages(figures: Figures) -> list[Topic]:
    """A section for each stage that led to the model, oldest first."""
    search = figures.info.search
    if search is None:
        return []
    stages = [*search.earlier, search]
    # Format 1 kept the steps of a model's last stage only.
    unrecorded = [_SUMMARIES[stage.kind] for stage in search.lineage.stages[: -len(stages)]]
    topics: list[Topic | None] = [Topic(key="search", title=_TITLE, finding=summary) for summary in unrecorded]
    topics += [_STAGES[stage.kind](figures, stage) for stage in stages]
    if len(topics) == 1:
        return [topic for topic in topics if topic]
    return [
        replace(topic, key=f"search-{at}", title=f"{_TITLE}: step {at} of {len(topics)}")
        for at, topic in enumerate(topics, 1)
        if topic
    ]


def _growth(figures: Figures, search: SearchReport) -> Topic:
    n_trees = count_of(search.options["n_estimators"], "tree")
    return Topic(key="search", title=_TITLE, finding=f"The forest was grown to {n_trees}.")


def _selection(figures: Figures, search: SearchReport) -> Topic | None:
    steps = [step for step in search.steps if isinstance(step, SelectionStep)]
    errors = {
        step.n_features: readable_error(figures.info, step.oob_error) for step in steps if step.oob_error is not None
    }
    kept = steps[search.best_step].n_features
    if kept not in errors:
        return None
    plot = Plot(count_axis("Features kept", errors, logarithmic=True), figures.error_axis([0, *errors.values()]))
    plot.line(errors.items())
    plot.points(errors.items())
    plot.points([(kept, errors[kept])], HIGHLIGHT)
    plot.note((kept, errors[kept]), "kept")
    return Topic(
        key="search",
        title=_TITLE,
        finding=f"The weakest features were dropped step by step. It kept {kept:,} of {max(errors):,}.",
        reading=f"Read from right to left: where the error climbs, useful features were lost. {_FLATTERS}",
        scope=[_stability(search, steps[search.best_step].features), _rows_used(search)],
        charts=[Chart(plot.svg("Out-of-bag error by number of features"))],
    )


def _rows_used(search: SearchReport) -> str:
    return "Each try was scored on the latest rows." * search.by_later_rows


def _stability(search: SearchReport, kept: list[str]) -> str:
    if not search.feature_frequencies:
        return ""
    n_steady = sum(search.feature_frequencies.get(name) == 1 for name in kept)
    return f"When the search was repeated on parts of the table, {n_steady:,} of those were kept every time."


def _tuning(figures: Figures, search: SearchReport) -> Topic | None:
    steps = [step for step in search.steps if isinstance(step, TuningStep)]
    scores = {at: step.score for at, step in enumerate(steps) if step.score is not None}
    if search.best_step not in scores:
        return None
    by_error = search.scoring not in _SCORE_TITLES
    if by_error:
        scores = {at: readable_error(figures.info, score) for at, score in scores.items()}
    shown = sorted(scores, key=scores.__getitem__, reverse=search.scoring == "auc")[:_MOST_SETTINGS]
    values = [scores[at] for at in shown]
    axis = figures.error_axis(values) if by_error else linear_axis(_SCORE_TITLES[str(search.scoring)], values)
    lines = [
        Dots(
            _setting(steps[at].params),
            [(scores[at], HIGHLIGHT if at == search.best_step else PLAIN)],
            percent(scores[at]) if by_error and figures.class_names else number(scores[at], 4),
        )
        for at in shown
    ]
    outcome = f"The best was {_setting(steps[search.best_step].params)}."
    if search.kept_parent:
        outcome = "No other clearly beat the model's own, so it kept those."
    return Topic(
        key="search",
        title=_TITLE,
        finding=f"The search tried {count_of(len(steps), 'setting')}. {outcome}",
        reading=f"Best first. Where the scores are nearly equal, the setting hardly matters. {_FLATTERS}",
        scope=[f"The best {len(shown)} of them." if len(shown) < len(steps) else "", _rows_used(search)],
        charts=[Chart(dot_chart(lines, axis, "Score of each setting tried"))],
        legend=[("kept", HIGHLIGHT)],
    )


def _setting(cell: Cell) -> str:
    return ", ".join(f"{name}={spelled_option(value)}" for name, value in cell.items())


_STAGES = {"select-features": _selection, "tune": _tuning, "grow": _growth}
