"""The report, put together."""

from collections.abc import Callable

from woodlot.errors import ConflictError, InvalidInputError
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.report import classes, features, mistakes, neighbours, search, suspects, trials
from woodlot.report.columns import left_out, task_and_why
from woodlot.report.figures import Figures
from woodlot.report.rendering import Page
from woodlot.report.topic import Topic
from woodlot.report.verdict import judge
from woodlot.report.wording import number, percent, spelled_option

REPORT = Page("report.html", styles=("site.css", "report.css"))

_LONGEST_OPTION = 200  # class weights name every class
_OOB_FIGURES = {
    "auc": "OOB AUC",
    "log_loss": "OOB log loss",
    "brier": "OOB Brier score",
    "rmse": "OOB RMSE",
    "mae": "OOB MAE",
    "r2": "OOB R²",
}
_REASONS = {
    "table_not_kept": "These need the training rows, and the model was imported or saved without them.",
    "too_costly": "On a model of this size, these would take more work than the server's limits allow.",
}

_TOPICS: dict[str, Callable[[Figures], Topic | None]] = {
    "Importance": features.importance,
    "Confusion matrix": mistakes.confusion,
    "Classes": classes.by_class,
    "Predictions": mistakes.predicted_against_actual,
    "ROC curve": mistakes.roc,
    "Calibration": classes.calibration,
    "Partial dependence": features.dependence,
    "Proximity map": neighbours.row_map,
    "Worst misses": suspects.misses,
    "Outliers": suspects.outliers,
    "Error curve": mistakes.growth,
    "Trials": trials.trials,
}


def write_report(model: Model) -> str:
    """Blocks while the diagnostics that are not cached yet are computed."""
    figures = Figures(model)
    topics = []
    not_shown: dict[str, list[str]] = {}  # by reason
    for name, build in _TOPICS.items():
        try:
            topics.append(build(figures))
        except (ConflictError, InvalidInputError) as refusal:
            not_shown.setdefault(_REASONS.get(refusal.code, refusal.detail), []).append(name)
    options = {name: spelled_option(value) for name, value in model.info.params.items() if value is not None}
    return REPORT.render(
        record=model.info,
        verdict=judge(figures),
        topics=[*filter(None, topics), *search.search_stages(figures)],
        not_shown=not_shown,
        measures=_measures(model.info),
        task=task_and_why(model.info),
        left_out=left_out(model.info),
        options={name: text if len(text) <= _LONGEST_OPTION else "custom" for name, text in options.items()},
    )


def _measures(info: ModelInfo) -> dict[str, str]:
    """From all the rows, whatever the charts sampled."""
    oob = info.oob or {}
    measures = {
        "Model": info.id,
        "Made from": info.parent_id,
        "Rows weighted by": info.weight_column,
        "Rows grouped by": info.group_column,
        "Rows ordered by": info.time_column,
        "OOB error": percent(oob["error"]) if oob and info.task != "regression" else None,
    }
    measures |= {title: number(oob[key], 4) for key, title in _OOB_FIGURES.items() if oob.get(key) is not None}
    return {name: text for name, text in measures.items() if text}
