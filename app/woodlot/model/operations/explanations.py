"""What a model does with its features: on average, for one row, and in a single tree."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import Field

from woodlot.diagnostics import partial_dependence as dependence
from woodlot.diagnostics import shap
from woodlot.diagnostics.tree_listing import TreeListing, TreeNode, count_listed, list_tree
from woodlot.ensemble.attribution import calibrate_contributions
from woodlot.errors import InvalidInputError
from woodlot.forest.arrays import Floats, Floats3, Matrix
from woodlot.limits import check_steps
from woodlot.model.operations.replies import Reply, check_reply_cells
from woodlot.options import Options, nearest_name, quote
from woodlot.results import Result
from woodlot.tables.encode.encoding import Encoded
from woodlot.tables.formats.reading import Source
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label, TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

_QUICK_STEPS, _STEPS_PER_CELL = 100_000, 10


class DependenceOptions(Options):
    feature: str
    n_values: int | None = Field(
        None,
        ge=2,
        le=dependence.MOST_VALUES,
        description=f"Most values to try. By default {dependence.DEFAULT_NUMBERS}, or a category's levels.",
    )
    max_rows: int = Field(dependence.DEFAULT_ROWS, ge=1, description="Above this, a seeded sample is used.")


class Explanation(Reply):
    model_id: str
    features: list[str]
    classes: list[Label] | None = None
    baseline: float | list[float] = Field(description="The prediction with no feature known; one for each class.")
    contributions: list[list[float]] | list[list[list[float]]] = Field(
        description="By row, then feature, then class. With the baseline, a row's add up to its prediction."
    )
    ids: list[Label | None] | None = None
    warnings: list[str]


def partial_dependence(model: Model, options: DependenceOptions) -> Result:
    return Result(dict(dependence_curve(model, options)))


def dependence_curve(model: Model, options: DependenceOptions) -> dependence.PartialDependence:
    feature, dataset = _feature_number(model.spec, options.feature), model.dataset
    n_rows = min(options.max_rows, model.info.n_rows)
    steps = dependence.estimate_steps(dataset.examples, model.ensemble, feature, options.n_values, n_rows)
    check_steps(steps, model.limits, f"Averaging over {n_rows:,} rows", "Lower `max_rows` or `n_values`")
    return dependence.partial_dependence(dataset, model.ensemble, feature, options.n_values, n_rows, model.workers)


def explain(model: Model, table: Source | Encoded, options: ReadOptions) -> Result:
    spec, limits = model.spec, model.limits
    encoded = table if isinstance(table, Encoded) else model.encoder.read(table, options, limits)
    n_rows = len(encoded.x)
    check_reply_cells(encoded.x.size * model.forest.n_outputs, limits, "Send fewer rows at a time.")
    explainers = model.cache.get(
        "explainers",
        lambda: [
            shap.prepare_explainer(member.forest, covers, len(spec.features))
            for member, covers in zip(model.ensemble.members, model.covers(), strict=True)
        ],
    )
    steps_per_row = sum(explainer.steps_per_row for explainer in explainers)
    most_rows = limits.max_diagnostic_steps // max(steps_per_row, 1)
    advice = f"Send at most {most_rows:,} at a time" if most_rows else "Train fewer or shallower trees"
    check_steps(n_rows * steps_per_row, limits, f"Explaining {n_rows:,} rows", advice)
    baseline, contributions = _attribute(model, explainers, encoded.x)
    fields: dict[str, Any] = {"model_id": model.id, "features": [feature.name for feature in spec.features]}
    if spec.classes:
        fields |= {"classes": spec.classes, "baseline": baseline, "contributions": contributions}
    else:
        fields |= {"baseline": baseline[0], "contributions": contributions[:, :, 0]}
    if encoded.ids is not None:
        fields["ids"] = encoded.ids
    return Result(fields | {"warnings": encoded.warnings}, spec.id_column)


def explain_at_once(model: Model, table: Source, options: ReadOptions) -> Result | None:
    """None unless it takes only a millisecond or two, and needs nothing from the disk."""
    if (prepared := model.cache.peek("explainers")) is None:
        return None
    if (steps_per_row := sum(explainer.steps_per_row for explainer in prepared.value)) > _QUICK_STEPS:
        return None
    encoded = model.encoder.read(table, options, model.limits)
    n_steps = len(encoded.x) * steps_per_row + _STEPS_PER_CELL * encoded.x.size * model.forest.n_outputs
    return explain(model, encoded, options) if n_steps <= _QUICK_STEPS else None


def _attribute(model: Model, explainers: Sequence[shap.Explainer], x: Matrix) -> tuple[Floats, Floats3]:
    """The baseline and the contributions. Those of a sum of parts are the sums of the parts' own."""
    members, blend = model.ensemble.members, model.ensemble.blend
    contributions = shap.explain(members[0].forest, explainers[0], x, model.workers)
    contributions *= blend.weights[0]
    baseline = explainers[0].baseline * blend.weights[0]
    for member, weight, explainer in zip(members[1:], blend.weights[1:], explainers[1:], strict=True):
        contributions += member.spread(shap.explain(member.forest, explainer, x, model.workers), weight)
        baseline += member.spread(explainer.baseline, weight)
    if blend.trend is not None:
        contributions += blend.trend.contributions(x)
        baseline += blend.trend.baseline()
    if blend.calibration is not None:
        calibrate_contributions(blend.calibration, baseline, contributions)
    return blend.calibrate(baseline[None])[0], contributions


def _feature_number(spec: TableSpec, name: str) -> int:
    names = [feature.name for feature in spec.features]
    if name in names:
        return names.index(name)
    reasons = {column.name: column.reason for column in spec.ignored}
    if name == spec.target:
        advice = "It is the target."
    elif name in reasons:
        advice = f"That column was ignored: {reasons[name].rstrip('.')}."
    elif nearest := nearest_name(name, names, cutoff=0.6):
        advice = f"Did you mean {quote(nearest)}?"
    else:
        advice = "The model's `features` lists them."
    raise InvalidInputError("unknown_feature", f"The model has no feature {quote(name)}. {advice}")


class TreeOptions(Options):
    max_depth: int | None = Field(
        None, ge=0, description="Leave out deeper nodes. By default none, or for a drawing 4."
    )


def tree(model: Model, n: int, options: TreeOptions) -> TreeListing:
    n_cells = count_listed(model.forest, n, options.max_depth) * len(TreeNode.__annotations__)
    check_reply_cells(n_cells, model.limits, "Lower `max_depth`.")
    return list_tree(model.supervised.trained, n, options.max_depth)
