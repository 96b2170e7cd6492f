"""The report, put together."""

from collections.abc import Callable

from woodlot.errors import ConflictError, InvalidInputError
from woodlot.model.info import ModelInfo
from woodlot.model.model import Model
from woodlot.report import features, mistakes, neighbours, search
from woodlot.report.figures import Figures
from woodlot.report.rendering import Page
from woodlot.report.topic import Listing, Topic
from woodlot.report.verdict import judge
from woodlot.report.wording import number, percent, spelled_option
from woodlot.tables.cells import quote_some

REPORT = Page("report.html", styles=("site.css", "report.css"))

_MOST_REASONS = 20
_MOST_NAMES = 12
_LONGEST_OPTION = 200  # class weights name every class
_OOB_FIGURES = {"auc": "OOB AUC", "log_loss": "OOB log loss", "rmse": "OOB RMSE", "mae": "OOB MAE", "r2": "OOB R²"}

_TOPICS: dict[str, Callable[[Figures], Topic | None]] = {
    "Importance": features.importance,
    "Confusion matrix": mistakes.confusion,
    "Predictions": mistakes.predicted_against_actual,
    "ROC curve": mistakes.roc,
    "Partial dependence": features.dependence,
    "Proximity map": neighbours.row_map,
    "Outliers": neighbours.outliers,
    "Error curve": mistakes.growth,
    "Search": search.search_path,
}


def write_report(model: Model) -> str:
    """Blocks while the diagnostics that are not cached yet are computed."""
    figures = Figures(model)
    topics = [_attempt(name, build, figures) for name, build in _TOPICS.items()]
    options = {name: spelled_option(value) for name, value in model.info.params.items() if value is not None}
    return REPORT.render(
        record=model.info,
        verdict=judge(model.info),
        topics=[topic for topic in topics if topic],
        measures=_measures(model.info),
        ignored=_left_out(model.info),
        options={name: text if len(text) <= _LONGEST_OPTION else "custom" for name, text in options.items()},
    )


def _attempt(name: str, build: Callable[[Figures], Topic | None], figures: Figures) -> Topic | None:
    """A diagnostic that refuses this model costs the report one section, which says why."""
    try:
        return build(figures)
    except (ConflictError, InvalidInputError) as refusal:
        return Topic(key=name.lower().replace(" ", "-"), title=f"{name}: not shown", finding=refusal.detail)


def _left_out(info: ModelInfo) -> Listing:
    names_by_reason: dict[str, list[str]] = {}
    for column in info.ignored:
        names_by_reason.setdefault(column.reason, []).append(column.name)
    rows = [(quote_some(names, _MOST_NAMES), reason) for reason, names in names_by_reason.items()]
    if len(rows) > _MOST_REASONS:
        rows[_MOST_REASONS:] = [("others", "The model's `ignored` lists them all.")]
    return Listing(["Columns", "Why"], rows, n_text=2)


def _measures(info: ModelInfo) -> dict[str, str]:
    """From all the rows, whatever the charts sampled."""
    oob = info.oob or {}
    measures = {
        "Model": info.id,
        "Made from": info.parent_id,
        "Rows weighted by": info.weight_column,
        "Rows grouped by": info.group_column,
        "OOB error": percent(oob["error"]) if oob and info.classes else None,
    }
    measures |= {title: number(oob[key], 4) for key, title in _OOB_FIGURES.items() if oob.get(key) is not None}
    return {name: text for name, text in measures.items() if text}
