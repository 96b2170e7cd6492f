"""Which features a model depends on."""

from typing import TYPE_CHECKING

from pydantic import Field

from woodlot.diagnostics.importance import ImportanceReport, Method, impurity_report, permutation_report
from woodlot.diagnostics.permutation import estimate_steps
from woodlot.errors import InvalidInputError
from woodlot.limits import check_steps
from woodlot.options import Options
from woodlot.results import Result

if TYPE_CHECKING:
    from woodlot.model.model import Model


class ImportanceOptions(Options):
    method: Method = "permutation"
    max_trees: int | None = Field(None, ge=1, description="Permutation: use only the first so many trees.")


def importance(model: "Model", options: ImportanceOptions) -> Result:
    return Result(dict(importance_report(model, options)))


def importance_report(model: "Model", options: ImportanceOptions) -> ImportanceReport:
    if options.method == "impurity":
        if options.max_trees:
            raise InvalidInputError("invalid_option", "`max_trees` is for method=permutation.")
        return impurity_report(model.spec, model.forest)
    if model.stored and model.stored.figures.importance and options == ImportanceOptions():
        return model.stored.figures.importance
    trained = model.trained.first_trees(options.max_trees or model.forest.n_trees)
    n_trees = trained.forest.n_trees
    check_steps(estimate_steps(trained.forest), model.limits, f"Permuting in {n_trees:,} trees", "Lower `max_trees`")
    return model.cache.get(("permutation", n_trees), lambda: permutation_report(trained))
