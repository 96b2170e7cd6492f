"""How good a model is, in plain words: its honest error beside the error of always guessing."""

import math
from dataclasses import dataclass

from woodlot.model.info import ModelInfo
from woodlot.report.wording import number, percent
from woodlot.search.report import oob_warnings
from woodlot.tables.cells import count_of

_STANDARD_ERRORS = 2
_USEFUL_AUC = 0.7
_UNMEASURED = "This model's error has not been measured."
_WHY_UNMEASURED = (
    "Every tree learned from every row, so none was left to test on. "
    "Post other labelled rows to the model's /evaluate route, or train again with bootstrap on."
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
    poor: bool = False


@dataclass(frozen=True)
class _Errors:
    """Shares wrong, or root mean squared errors."""

    model: float
    baseline: float | None
    validated: bool
    beats_baseline: bool  # by more than chance would give


def judge(info: ModelInfo) -> Verdict:
    errors = _honest_errors(info)
    if errors is None:
        return Verdict([], _UNMEASURED, _WHY_UNMEASURED, _warnings(info))
    scores = [Score("This model", _spell(info, errors.model), _meaning(info))]
    if errors.baseline is None:
        return Verdict(scores, "This is the error to expect on new rows.", _method(info, errors), _warnings(info))
    guess = "are wrong if you always say the commonest class" if info.classes else "if you always say the average"
    scores.append(Score("Always guessing", _spell(info, errors.baseline), guess))
    conclusion = (_success if errors.beats_baseline else _failure)(info, errors.model, errors.baseline)
    return Verdict(scores, conclusion, _method(info, errors), _warnings(info), poor=not errors.beats_baseline)


def short_error(info: ModelInfo) -> str | None:
    errors = _honest_errors(info)
    return None if errors is None else _spell(info, errors.model)


def readable_error(info: ModelInfo, error: float) -> float:
    """A squared error is brought back to the target's units."""
    return error if info.classes else math.sqrt(error)


def _honest_errors(info: ModelInfo) -> _Errors | None:
    oob, search = info.oob or {}, info.search
    error, std_error, baseline = oob.get("error"), oob.get("std_error"), oob.get("baseline_error")
    validated = False
    if search and search.validation and search.validated_error is not None:
        error, std_error, validated = search.validated_error, search.validation.std_error, True
    if error is not None:
        beats = baseline is not None and error + _STANDARD_ERRORS * (std_error or 0) < baseline
        return _Errors(readable_error(info, error), baseline and readable_error(info, baseline), validated, beats)
    if oob:  # the target's square is beyond a float's range, but its RMSE and R² are not
        rmse, r2 = oob["rmse"], oob["r2"] or 0
        return _Errors(rmse, rmse / math.sqrt(1 - r2) if r2 < 1 else None, validated, r2 > 0)
    return None


def _spell(info: ModelInfo, error: float) -> str:
    return percent(error) if info.classes else f"±{number(error)}"


def _meaning(info: ModelInfo) -> str:
    return "of its answers are wrong" if info.classes else f"is its typical miss in {info.target} (RMSE)"


def _failure(info: ModelInfo, error: float, baseline: float) -> str:
    if baseline == 0:
        return f"There was nothing to learn: {info.target} is the same in every row that was tested."
    oob = info.oob or {}
    if (oob.get("auc") or 0) >= _USEFUL_AUC and not oob_warnings(info.search):
        return (
            f"By mistakes alone it does not clearly beat guessing, but its votes rank the rows well "
            f"(AUC {oob['auc']:.2f}). That is usual when one class is rare: judge it class by class."
        )
    if error < baseline:
        return "The model is barely ahead of guessing, and that may be luck. Don't rely on it or on its charts."
    return "The model does no better than guessing. Don't rely on it or on its charts."


def _success(info: ModelInfo, error: float, baseline: float) -> str:
    if error == 0:
        return "The model made no mistakes. Check that no column gives the answer away."
    if info.classes:
        return f"The model makes {_whole_percent(1 - error / baseline)} fewer mistakes than guessing."
    return f"The model explains {_whole_percent(1 - (error / baseline) ** 2)} of the variation in {info.target}."


def _whole_percent(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else percent(share)


def _method(info: ModelInfo, errors: _Errors) -> str:
    if errors.validated and info.search and info.search.validation:
        return (
            f"A search chose this model, so the whole search was run {info.search.validation.folds} more times, "
            "each time tested on rows that it never saw (cross-validation)."
        )
    rows = count_of(info.oob["n_covered"] if info.oob else 0, "row")
    promise = "" if oob_warnings(info.search) else " Expect about the same on new rows from the same source."
    return f"Tested on {rows}, each predicted only by the trees that never saw it (out of bag, or OOB).{promise}"


def _warnings(info: ModelInfo) -> list[str]:
    """The model's own, but for the one about searches, which speaks of fields that a page does not show."""
    about_search = oob_warnings(info.search)
    warnings = [warning for warning in info.warnings if warning not in about_search]
    if not about_search or info.search is None:
        return warnings
    if info.search.validated_error is None:
        flattered = "Its error here looks better than it will be on new rows; test it on other rows first."
    else:
        flattered = "The error above allows for that. The report's charts don't, so they flatter the model."
    return [f"A search picked this model as the best of many on these same rows. {flattered}", *warnings]
