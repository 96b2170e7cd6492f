"""What a finished model is checked for, so that the error it quotes is the one that new rows will show."""

from typing import TYPE_CHECKING, Any

from woodlot.diagnostics.expected_error import OUT_OF_BAG, ExpectedError, expected_error
from woodlot.diagnostics.importance import impurity_shares
from woodlot.diagnostics.leaks import leak_warnings
from woodlot.diagnostics.metrics import summarize
from woodlot.diagnostics.out_of_bag import oob_warnings
from woodlot.diagnostics.outcomes import Outputs, judge
from woodlot.diagnostics.skill import blind_guess
from woodlot.diagnostics.sums import relative_weights
from woodlot.forest.arrays import Floats2
from woodlot.model.info import ModelInfo
from woodlot.model.operations.held_out import training_rows
from woodlot.search.later_rows import LaterRows, later_rows_reason
from woodlot.search.report import stored_expected_error
from woodlot.tables.cells import quote
from woodlot.tables.dataset import Dataset

if TYPE_CHECKING:
    from woodlot.model.model import Model

_NO_LATER_ROWS = "The model was not tested on later rows: time_column does not part enough rows into earlier and later."


def checked(model: Model, later: LaterRows | None = None, oob_outputs: Floats2 | None = None) -> ModelInfo:
    """The model's info with `oob`, `expected_error` and their warnings."""
    info, dataset = model.info, model.dataset
    examples = dataset.examples
    outputs = training_rows(model).blocks() if oob_outputs is None else Outputs.of(oob_outputs)
    outcomes = judge(examples.y, outputs, examples.weights, groups=examples.groups)
    metrics = summarize(outcomes)
    oob = metrics.model_dump() if metrics else None
    expected = out_of_bag = expected_error(outcomes, metrics, "out_of_bag", OUT_OF_BAG) if metrics else None
    warnings = oob_warnings(dataset, metrics, out_of_bag.skill if out_of_bag else None)
    if info.search and info.search.validation:
        expected = info.search.validation.expected_error or stored_expected_error(oob, info.search)
    elif later:
        expected = _on_later_rows(dataset, later)
    if expected and expected.basis == "later_rows" and out_of_bag and not dataset.spec.time_is_named:
        warnings.append(
            "The out-of-bag error flatters this model: it does clearly worse on rows that are later by "
            f"{quote(dataset.spec.time_column)}. Go by the expected error. If that order means nothing, set "
            "time_column to none."
        )
    if dataset.spec.time_is_named and info.search is None and later is None:
        warnings.append(_NO_LATER_ROWS)
    if dataset.spec.target is not None:
        warnings += leak_warnings(dataset, impurity_shares(model.ensemble))
    figures: dict[str, Any] = {"oob": oob, "expected_error": expected}
    return info.model_copy(update=figures | {"warnings": tuple(dict.fromkeys([*info.warnings, *warnings]))})


def _on_later_rows(dataset: Dataset, later: LaterRows) -> ExpectedError | None:
    examples = dataset.examples
    earlier, rows = later.fold
    weights = relative_weights(examples.weights, examples.n_rows)
    groups = None if examples.groups is None else examples.groups[rows]
    outcomes = judge(examples.y[rows], Outputs.of(later.outputs), weights[rows], groups=groups)
    guess = blind_guess(examples.y[earlier], weights[earlier], examples.n_classes)
    metrics, reason = summarize(outcomes), later_rows_reason(dataset, later.fold)
    return expected_error(outcomes, metrics, "later_rows", reason, guess) if metrics else None
