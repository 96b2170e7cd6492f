"""What a model's predictions depend on."""

import difflib
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import Field

from woodlot.diagnostics import partial_dependence, permutation, shap
from woodlot.diagnostics.importance import ImportanceReport, Method
from woodlot.errors import InvalidInputError
from woodlot.limits import check_steps
from woodlot.options import Options, quote
from woodlot.server.api.dependencies import AppServices, ReadyModel
from woodlot.server.api.diagnose import cached
from woodlot.server.api.intake import Upload, from_query, with_table
from woodlot.server.api.replies import Reply, check_reply_cells, json_reply
from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.jobs.services import Services
from woodlot.tables.options import ReadOptions
from woodlot.tables.spec import Label, TableSpec

router = APIRouter()


class ImportanceOptions(Options):
    method: Method = "permutation"
    max_trees: int | None = Field(None, ge=1, description="Permutation: use only the first so many trees.")


class DependenceOptions(Options):
    feature: str
    n_values: int | None = Field(
        None,
        ge=2,
        le=partial_dependence.MOST_VALUES,
        description=f"Most values to try. By default {partial_dependence.DEFAULT_NUMBERS}, or a category's levels.",
    )
    max_rows: int = Field(partial_dependence.DEFAULT_ROWS, ge=1, description="Above this, a seeded sample is used.")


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


@router.get("/importance", response_model=ImportanceReport)
async def get_importance(
    loaded: ReadyModel, services: AppServices, options: Annotated[ImportanceOptions, from_query(ImportanceOptions)]
) -> Response:
    """The features, most important first."""
    if options.method == "impurity" and options.max_trees:
        raise InvalidInputError("invalid_option", "`max_trees` is for method=permutation.")

    def build() -> ImportanceReport:
        if options.method == "impurity":
            return cached.impurity_importance(loaded)
        n_trees = min(options.max_trees or loaded.forest.n_trees, loaded.forest.n_trees)
        steps = permutation.estimate_steps(loaded.forest.part(0, n_trees))
        check_steps(steps, services.settings, f"Permuting in {n_trees:,} trees", "Lower `max_trees`")
        return cached.permutation_importance(loaded, services.workers, n_trees)

    return await cached.cached_reply(services, loaded, options, build)


@router.get("/partial-dependence", response_model=partial_dependence.PartialDependence)
async def get_partial_dependence(
    loaded: ReadyModel, services: AppServices, options: Annotated[DependenceOptions, from_query(DependenceOptions)]
) -> Response:
    """The mean prediction over the training rows, with one feature set to each of its values."""

    def build() -> partial_dependence.PartialDependence:
        feature = _feature_number(loaded.spec, options.feature)
        n_rows = min(options.max_rows, loaded.record.n_rows)
        steps = partial_dependence.estimate_steps(loaded.model, feature, options.n_values, n_rows)
        check_steps(steps, services.settings, f"Averaging over {n_rows:,} rows", "Lower `max_rows` or `n_values`")
        return cached.dependence(loaded, feature, services.workers, options.n_values, n_rows)

    return await cached.cached_reply(services, loaded, options, build)


@router.post("/explain", response_model=Explanation)
async def explain(
    loaded: ReadyModel, services: AppServices, upload: Annotated[Upload[ReadOptions], with_table(ReadOptions)]
) -> Response:
    """Each feature's part in each row's prediction, by exact TreeSHAP."""
    return await services.offload(lambda: json_reply(_explanation(loaded, services, upload)))


def _explanation(loaded: LoadedModel, services: Services, upload: Upload[ReadOptions]) -> dict[str, Any]:
    spec, limits = loaded.spec, services.settings
    encoded = upload.encode(loaded.encoder)
    n_rows = len(encoded.x)
    check_reply_cells(encoded.x.size * loaded.forest.n_outputs, limits, "Send fewer rows at a time.")
    explainer = cached.explainer(loaded, services.workers)
    most_rows = limits.max_diagnostic_steps // max(explainer.steps_per_row, 1)
    advice = f"Send at most {most_rows:,} at a time" if most_rows else "Train fewer or shallower trees"
    check_steps(n_rows * explainer.steps_per_row, limits, f"Explaining {n_rows:,} rows", advice)
    contributions = shap.explain(loaded.forest, explainer, encoded.x, services.workers)
    reply: dict[str, Any] = {"model_id": loaded.id, "features": [feature.name for feature in spec.features]}
    if spec.classes:
        reply |= {"classes": spec.classes, "baseline": explainer.baseline, "contributions": contributions}
    else:
        reply |= {"baseline": explainer.baseline[0], "contributions": contributions[:, :, 0]}
    if encoded.ids is not None:
        reply["ids"] = encoded.ids.to_pylist()
    return reply | {"warnings": encoded.warnings}


def _feature_number(spec: TableSpec, name: str) -> int:
    names = [feature.name for feature in spec.features]
    if name in names:
        return names.index(name)
    reasons = {column.name: column.reason for column in spec.ignored}
    if name == spec.target:
        advice = "It is the target."
    elif name in reasons:
        advice = f"That column was ignored: {reasons[name].rstrip('.')}."
    elif nearest := difflib.get_close_matches(name, names, n=1):
        advice = f"Did you mean {quote(nearest[0])}?"
    else:
        advice = "GET /models/{id} lists the features."
    raise InvalidInputError("unknown_feature", f"The model has no feature {quote(name)}. {advice}")
