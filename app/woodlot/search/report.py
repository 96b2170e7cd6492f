"""The record of a search. It is stored with the winner, and is the `search` of its reply."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from woodlot.diagnostics.expected_error import OUT_OF_BAG, VALIDATION, ExpectedError
from woodlot.search.options import Cell, Scoring, SelectionOptions

Kind = Literal["select-features", "tune", "grow"]


class SelectionStep(BaseModel):
    n_features: int
    features: list[str]
    oob_error: float | None
    std_error: float | None


class TuningStep(BaseModel):
    params: Cell
    score: float | None = Field(description="Null if the cell failed.")
    error: str | None = Field(None, description="Why the cell failed.")


class GrowthStep(BaseModel):
    n_estimators: int
    oob_error: float | None


class Validation(BaseModel):
    folds: int
    fold_errors: list[float | None]
    std_error: float | None
    n_rows: int
    expected_error: ExpectedError | None = None


class SelectionStage(BaseModel):
    kind: Literal["select-features"] = "select-features"
    options: SelectionOptions
    n_features: int = Field(description="The features that it started with.")


class TuningStage(BaseModel):
    kind: Literal["tune"] = "tune"
    cells: list[Cell]
    scoring: Scoring
    folds: int | None
    guards_log_loss: bool = Field(False, description="Whether a clearly worse log loss kept a cell from winning.")


class GrowthStage(BaseModel):
    kind: Literal["grow"] = "grow"
    n_estimators: int


Stage = Annotated[SelectionStage | TuningStage | GrowthStage, Field(discriminator="kind")]


class Lineage(BaseModel):
    """All that led from a trained model to this one. Validation repeats every stage, since each saw every row."""

    options: dict[str, Any] = Field(description="The first model's training options.")
    stages: list[Stage]


class SearchReport(BaseModel):
    kind: Kind
    options: dict[str, Any]
    steps: list[SelectionStep] | list[TuningStep] | list[GrowthStep]
    best_step: int = Field(description="The position in `steps` of this model.")
    best_params: Cell | None = None
    scoring: Scoring | None = None
    validated_error: float | None = Field(
        None, description="The share wrong, or the MSE, on rows that the search did not see."
    )
    validation: Validation | None = None
    kept_parent: bool | None = Field(None, description="Tuning: whether the parent's settings won.")
    validated_score: float | None = Field(None, description="Tuning: `scoring`, on rows that the search did not see.")
    parent_score: float | None = Field(None, description="The same, on the same rows, with the parent's settings.")
    worse_than_parent: bool | None = Field(None, description="Whether `validated_score` is clearly the worse.")
    feature_frequencies: dict[str, float] | None = Field(
        None, description="Selection: the share of validation folds that kept each feature, if any did."
    )
    by_later_rows: bool = Field(False, description="Whether steps were scored on the latest rows, not out of bag.")
    oob_biased: bool = Field(description="Whether this model or an ancestor won a search on these same rows.")
    lineage: Lineage
    earlier: list[SearchReport] = Field([], description="The reports of the model's ancestors, oldest first.")

    def inherit_validation(self, parent: SearchReport | None) -> None:
        """More trees undo neither a search's bias nor its validation."""
        if parent is not None:
            self.oob_biased = parent.oob_biased
            self.validated_error, self.validation = parent.validated_error, parent.validation

    def warnings(self) -> list[str]:
        n_failed = sum(getattr(step, "error", None) is not None for step in self.steps)
        failures = [f"{n_failed} of the grid's {len(self.steps)} cells failed: `search.steps` says why."]
        worse = [f"On rows that the search did not see, the parent's settings have a clearly better {self.scoring}."]
        return oob_warnings(self) + (failures if n_failed else []) + (worse if self.worse_than_parent else [])


def stored_expected_error(oob: dict[str, Any] | None, search: SearchReport | None) -> ExpectedError | None:
    """From the figures of format 1, which has no other."""
    figures = {"baseline": oob.get("baseline_error") if oob else None}
    if search and search.validation and search.validated_error is not None:
        figures |= {"value": search.validated_error, "basis": "validation", "reason": VALIDATION}
        return ExpectedError.model_validate(figures | search.validation.model_dump(include={"std_error", "n_rows"}))
    if not oob:
        return None
    figures |= {"value": oob.get("error"), "std_error": oob.get("std_error"), "n_rows": oob.get("n_covered")}
    return ExpectedError.model_validate(figures | {"basis": "out_of_bag", "reason": OUT_OF_BAG})


def oob_warnings(search: SearchReport | None) -> list[str]:
    """What a reader of the model's out-of-bag figures has to know."""
    if search is None or not search.oob_biased:
        return []
    way_out = (
        "Measure it on new rows with /evaluate."
        if search.validated_error is None
        else f"Go by search.validated_error, which is {search.validated_error:.4g}."
    )
    return [f"The OOB error is biased low, because a search chose this model on the same rows. {way_out}"]
