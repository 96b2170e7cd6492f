"""What training made of a table's columns, and why."""

from woodlot.model.info import ModelInfo
from woodlot.report.topic import Listing
from woodlot.report.wording import brief
from woodlot.tables.cells import quote_some

_MOST_REASONS = 20
_MOST_NAMES = 12
_PLAIN_REASONS = {
    "listed in ignore": "you left it out",
    "not listed in features": "you chose other columns",
    "used as id_column": "it names the rows",
    "used as group_column": "it groups the rows",
    "used as weight_column": "it weights the rows",
    "used as time_column": "it orders the rows in time",
}


def task_and_why(info: ModelInfo) -> str:
    if info.target is None:
        return "The task is unsupervised, as you asked: the forest learns to tell real rows from shuffled ones."
    target = brief(info.target)
    if not info.classes:
        return (
            f"The task is regression, because {target} holds numbers, which were read as amounts. "
            "If they are codes, train with the task set to classification."
        )
    task = f"The task is classification, because {target} holds {len(info.classes):,}"
    if isinstance(info.classes[0], str | bool):
        return f"{task} categories."
    return f"{task} different numbers, read as classes. If they are amounts, train with the task set to regression."


def left_out(info: ModelInfo) -> Listing:
    names_by_reason: dict[str, list[str]] = {}
    for column in info.ignored:
        names_by_reason.setdefault(_PLAIN_REASONS.get(column.reason, column.reason), []).append(column.name)
    rows = [(quote_some(names, _MOST_NAMES), reason) for reason, names in names_by_reason.items()]
    if len(rows) > _MOST_REASONS:
        rows[_MOST_REASONS:] = [("others", "The model's `ignored` lists them all.")]
    return Listing(["Columns", "Why"], rows, n_text=2)
