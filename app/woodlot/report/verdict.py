"""How good a model is, in plain words: its expected error beside the error of always guessing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from woodlot.diagnostics.expected_error import ExpectedError
from woodlot.diagnostics.skill import Skill
from woodlot.model.info import ModelInfo
from woodlot.report.classes import class_notes
from woodlot.report.figures import Figures
from woodlot.report.values import is_time
from woodlot.report.wording import number, percent
from woodlot.search.report import oob_warnings
from woodlot.tables.cells import count_of

_STANDARD_ERRORS = 2
_USEFUL_AUC = 0.7
_UNMEASURED = "This model's error has not been measured."
_UNPROVEN = (
    "This error shows no clear lead over guessing. Row by row the model is ahead, but on rows that its search had "
    "seen, so test it on new ones first."
)
_WHY_UNMEASURED = (
    "Every tree learned from every row, so none was left to test on. "
    "Evaluate it on other labelled rows, or train again with bootstrap on."
)


@dataclass(frozen=True)
class Score:
    name: str
    value: str
    meaning: str


@dataclass(frozen=True)
class Verdict:
    scores: list[Score]
    conclusion: str
    method: str
    warnings: list[str]
    class_notes: Sequence[str] = ()
    poor: bool = False


def judge(figures: Figures) -> Verdict:
    info, expected = figures.info, figures.info.expected_error
    if expected is None:
        return Verdict([], _UNMEASURED, _WHY_UNMEASURED, _warnings(info))
    error, baseline = _errors(info)
    # A model of format 1 has stored no comparison with guessing, so its out-of-bag rows stand in.
    skill = expected.skill or (figures.oob_if_allowed.skill if figures.oob_if_allowed else None)
    has_skill = skill.beats_baseline if skill else _leads_clearly(expected)
    if info.target is None:
        conclusion = _on_structure(has_skill)
    elif not has_skill:
        conclusion = _without_skill(figures, error, baseline)
    elif expected.skill is None and expected.basis == "validation" and not _leads_clearly(expected):
        conclusion = _UNPROVEN
    else:
        conclusion = (_on_classes if info.classes else _on_amounts)(figures, expected, skill)
    notes = class_notes(figures, needs_example=not _leads_clearly(expected)) if has_skill else []
    scores, method = _scores(figures, expected), _method(info, expected)
    return Verdict(scores, conclusion, method, _warnings(info), notes, poor=not has_skill)


def short_error(info: ModelInfo) -> str | None:
    return None if info.expected_error is None else _spell(info, _errors(info)[0])


def typical_miss(info: ModelInfo) -> float:
    """A regression's expected RMSE. NaN if it was not measured."""
    return _errors(info)[0]


def readable_error(info: ModelInfo, error: float) -> float:
    """A squared error is brought back to the target's units."""
    return math.sqrt(error) if info.task == "regression" else error


def _errors(info: ModelInfo) -> tuple[float, float]:
    """The model's and the baseline's: shares wrong, or root mean squared errors."""
    expected = info.expected_error
    if expected is None:
        return math.nan, math.nan
    if math.isnan(expected.value) and info.oob:  # the target's square is beyond a float's range, but not its RMSE
        rmse, r2 = info.oob["rmse"], info.oob["r2"] or 0
        return rmse, rmse / math.sqrt(1 - r2) if r2 < 1 else math.nan
    return readable_error(info, expected.value), readable_error(info, expected.baseline)


def _leads_clearly(expected: ExpectedError) -> bool:
    return expected.value + _STANDARD_ERRORS * expected.std_error < expected.baseline


def _spell(info: ModelInfo, error: float) -> str:
    return f"±{number(error)}" if info.task == "regression" else percent(error)


def _scores(figures: Figures, expected: ExpectedError) -> list[Score]:
    info, column = figures.info, figures.model.spec.target_spec
    if info.task == "regression":
        unit = ", in seconds" if is_time(column) else ", where 1 is 100%" if column and column.sign == "%" else ""
        meaning, guess = f"is its typical miss in {info.target}{unit} (RMSE)", "if you always say the average"
    elif info.classes:
        meaning, guess = "of its answers are wrong", "are wrong if you always say the commonest class"
    else:
        meaning, guess = "of real and shuffled rows are mixed up", "if the columns are unrelated"
    error, baseline = _errors(info)
    is_later = expected.basis == "later_rows"
    scores = [Score("This model, on later rows" if is_later else "This model", _spell(info, error), meaning)]
    if math.isfinite(baseline):
        scores.append(Score("Always guessing", _spell(info, baseline), guess))
    return scores


def _on_structure(has_skill: bool) -> str:
    if has_skill:
        return "The columns are related: the forest can tell real rows from rows whose columns were shuffled."
    return "The forest found no relation between the columns. Don't read groups or outliers into its charts."


def _without_skill(figures: Figures, error: float, baseline: float) -> str:
    if baseline == 0:
        return f"There was nothing to learn: {figures.target} is the same in every row that was tested."
    if error < baseline:
        return "The model is barely ahead of guessing, and that may be luck. Don't rely on it or on its charts."
    return "The model does no better than guessing. Don't rely on it or on its charts."


def _on_classes(figures: Figures, expected: ExpectedError, skill: Skill | None) -> str:
    if expected.value == 0:
        return "The model made no mistakes. Check that no column gives the answer away."
    if _leads_clearly(expected):
        return f"The model makes {_whole_percent(1 - expected.value / expected.baseline)} fewer mistakes than guessing."
    auc = skill.value if skill and skill.measure == "auc" else (figures.info.oob or {}).get("auc")
    lead = "Counting mistakes alone hides that, so judge it class by class."
    if auc is None or (expected.basis != "out_of_bag" and skill and skill.measure != "auc"):
        return f"The model's probabilities are clearly better than guessing. {lead}"
    how = "well" if auc >= _USEFUL_AUC else "better than chance, but only a little"
    return f"The model ranks the rows {how} (AUC {auc:.2f}). {lead}"


def _on_amounts(figures: Figures, expected: ExpectedError, skill: Skill | None) -> str:
    error, baseline = _errors(figures.info)
    if error == 0:
        return "The model made no mistakes. Check that no column gives the answer away."
    sentences = []
    if error < baseline and expected.basis == "later_rows":  # the old average is no measure of their variation
        sentences.append(f"Its misses are {_whole_percent(1 - error / baseline)} smaller than those of guessing.")
    elif error < baseline:
        explained = _whole_percent(1 - (error / baseline) ** 2)
        sentences.append(f"The model explains {explained} of the variation in {figures.target}.")
    if skill and skill.measure == "absolute_error":
        sentences.append(
            f"Row by row it clearly beats guessing: its median miss is {number(skill.value)}, against "
            f"{number(skill.baseline)}. A few large misses weigh heavily in the figures above."
        )
    return " ".join(sentences) or "The model clearly beats guessing."


def _whole_percent(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else percent(share)


def _method(info: ModelInfo, expected: ExpectedError) -> str:
    method = f"Tested on {count_of(expected.n_rows, 'row')}. {expected.reason}"
    if expected.basis == "later_rows":
        return f"{method} The report's charts mix earlier and later rows, so they may flatter the model."
    if expected.basis == "out_of_bag" and info.target is not None and not oob_warnings(info.search):
        return f"{method} Expect about the same on new rows from the same source."
    return method


def _warnings(info: ModelInfo) -> list[str]:
    """The model's own, but for the one about searches, which speaks of fields that a page does not show."""
    about_search = oob_warnings(info.search)
    warnings = [warning for warning in info.warnings if warning not in about_search]
    if not about_search:
        return warnings
    if info.expected_error is None or info.expected_error.basis == "out_of_bag":
        flattered = "Its error here looks better than it will be on new rows; test it on other rows first."
    else:
        flattered = "The error above allows for that. The report's charts don't, so they flatter the model."
    return [f"A search picked this model as the best of many on these same rows. {flattered}", *warnings]
