"""What a client can ask of a search."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from woodlot.options import Options

Scoring = Literal["error", "auc", "log_loss"]
OptionValue = bool | int | float | str | dict[str, float] | list[float] | None
Grid = dict[str, list[OptionValue]]
Cell = dict[str, OptionValue]  # one value for each option of a grid


def _not_one(n_folds: int) -> int:
    if n_folds == 1:
        raise ValueError("one fold leaves no rows to train on: give 2 or more, or 0 to skip validation")
    return n_folds


class ValidatedOptions(Options):
    validation_folds: Annotated[int, AfterValidator(_not_one)] = Field(
        5, ge=0, description="Folds in which the whole search is repeated to give `validated_error`. 0 skips that."
    )


class SelectionOptions(ValidatedOptions):
    drop_fraction: float = Field(0.2, gt=0, lt=1, description="Share of the features dropped at each step.")
    min_features: int = Field(2, ge=1, description="Features left at the last step.")
    rule: Literal["lowest_error", "one_se"] = Field(
        "lowest_error",
        description="Keep the step with the lowest OOB error, or the smallest within one standard error of it.",
    )
    rerank: bool = Field(True, description="Measure importance anew at each step, rather than once.")


class TuningOptions(ValidatedOptions):
    grid: Grid | None = Field(
        None, description="Values to try, by training option. Default: `max_features` and `min_samples_leaf`."
    )
    scoring: Scoring | None = Field(None, description="Default: `auc` for two classes, otherwise `error`.")
    folds: int | None = Field(None, ge=2, description="Score by cross-validation in this many folds, not out of bag.")


class GrowthOptions(Options):
    n_estimators: int = Field(ge=1, description="The new total of trees.")
