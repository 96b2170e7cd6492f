"""Which features a model depends on."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from woodlot.diagnostics.importance import FeatureSets, ImportanceReport, Method, impurity_report, permutation_report
from woodlot.diagnostics.reliance import n_rows_to_test
from woodlot.errors import InvalidInputError
from woodlot.limits import check_steps, claim_memory
from woodlot.model.operations.held_out import training_rows
from woodlot.options import Options
from woodlot.results import Result

if TYPE_CHECKING:
    from woodlot.model.model import Model

_STEPS_PER_ROW_AND_TREE = 200
_STEPS_PER_CHANGE = 20


class ImportanceOptions(Options):
    method: Method = "permutation"
    max_trees: int | None = Field(None, ge=1, description="Permutation: use only the first so many trees.")
    groups: dict[str, Annotated[list[str], Field(min_length=1)]] | None = Field(
        None, description="Features to shuffle together, by the name that is listed in their place."
    )


def importance(model: Model, options: ImportanceOptions) -> Result:
    return Result(dict(importance_report(model, options)))


def importance_report(model: Model, options: ImportanceOptions) -> ImportanceReport:
    model = model.on_real_rows
    sets = FeatureSets.of(model.spec, options.groups or {})
    if options.method == "impurity":
        if options.max_trees:
            raise InvalidInputError("invalid_option", "`max_trees` is for method=permutation.")
        return impurity_report(model.spec, model.ensemble, sets)
    if model.stored and model.stored.figures.importance and options == ImportanceOptions():
        return model.stored.figures.importance
    most_trees = options.max_trees or model.ensemble.n_trees
    trained, held_out = model.trained.first_trees(most_trees), training_rows(model).first_trees(most_trees)
    n_trees, n_rows = held_out.ensemble.n_trees, trained.examples.n_rows
    n_tested = n_rows_to_test(n_rows, len(sets.entries))
    n_rises = n_tested * len(sets.entries)
    n_steps = (
        n_rows + n_tested
    ) * n_trees * _STEPS_PER_ROW_AND_TREE + n_rises * model.forest.n_outputs * _STEPS_PER_CHANGE
    check_steps(n_steps, model.limits, f"Permuting in {n_trees:,} trees", "Lower `max_trees`")
    claim_memory("importance", 48 * n_rises)
    key = ("permutation", n_trees, repr(options.groups))
    return model.cache.get(key, lambda: permutation_report(trained, held_out, sets))
