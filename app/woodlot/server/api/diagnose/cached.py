"""A loaded model's diagnostics, each computed once. These block: call them off the event loop."""

from collections.abc import Callable, Hashable

import numpy as np
from fastapi import Response

from woodlot.diagnostics import importance, partial_dependence
from woodlot.diagnostics.evaluation import Evaluation, evaluate_outcomes
from woodlot.diagnostics.headline import oob_warnings
from woodlot.diagnostics.out_of_bag import oob_outcomes, oob_shares, require_out_of_bag
from woodlot.diagnostics.outcomes import Outcomes
from woodlot.diagnostics.shap import Explainer, prepare_explainer
from woodlot.diagnostics.thresholds import ThresholdCurves, threshold_curves
from woodlot.forest.covers import covers
from woodlot.forest.workers import Workers
from woodlot.search import report
from woodlot.server.api.replies import to_json
from woodlot.server.jobs.loaded import LoadedModel
from woodlot.server.jobs.services import Services


async def cached_reply(services: Services, loaded: LoadedModel, key: Hashable, build: Callable[[], object]) -> Response:
    """A JSON reply that is built and written once, off the event loop."""
    content = await services.compute(loaded, ("reply", key), lambda: to_json(build()))
    return Response(content, media_type="application/json")


def outcomes(loaded: LoadedModel, workers: Workers) -> Outcomes:
    def compute() -> Outcomes:
        examples = loaded.model.dataset.examples
        require_out_of_bag(examples, loaded.forest, "Send held-out rows to POST /models/{id}/evaluate")
        return oob_outcomes(examples, loaded.forest, workers)

    return loaded.cached("oob outcomes", compute)


def oob_report(loaded: LoadedModel, workers: Workers) -> Evaluation:
    def compute() -> Evaluation:
        examples = loaded.model.dataset.examples
        account = evaluate_outcomes(examples, loaded.forest, outcomes(loaded, workers), loaded.spec.classes, workers)
        account.warnings = [*oob_warnings(examples, account), *report.oob_warnings(loaded.record.search)]
        return account

    return loaded.cached("oob report", compute)


def oob_thresholds(loaded: LoadedModel, positive: int, workers: Workers) -> ThresholdCurves:
    def compute() -> ThresholdCurves:
        known = outcomes(loaded, workers)
        is_positive = known.actual == positive
        if known.n_classes == 2:
            shares = np.where(is_positive, known.true_share, known.rival_share)
        else:
            shares = oob_shares(loaded.model.dataset.examples, loaded.forest, positive, workers)
        return threshold_curves(loaded.spec.classes[positive], is_positive, shares, known.weights)

    return loaded.cached(("oob thresholds", positive), compute)


def permutation_importance(
    loaded: LoadedModel, workers: Workers, n_trees: int | None = None
) -> importance.ImportanceReport:
    """From the first `n_trees` trees, or all."""
    n_used = min(n_trees or loaded.forest.n_trees, loaded.forest.n_trees)
    return loaded.cached(("permutation", n_used), lambda: importance.permutation_report(loaded.model, workers, n_used))


def impurity_importance(loaded: LoadedModel) -> importance.ImportanceReport:
    return loaded.cached("impurity", lambda: importance.impurity_report(loaded.model))


def dependence(
    loaded: LoadedModel,
    feature: int,
    workers: Workers,
    n_values: int | None = None,
    max_rows: int = partial_dependence.DEFAULT_ROWS,
) -> partial_dependence.PartialDependence:
    return loaded.cached(
        ("partial dependence", feature, n_values, max_rows),
        lambda: partial_dependence.partial_dependence(loaded.model, feature, workers, n_values, max_rows),
    )


def explainer(loaded: LoadedModel, workers: Workers) -> Explainer:
    def compute() -> Explainer:
        examples = loaded.model.dataset.examples
        node_covers = covers(loaded.forest, examples.x, loaded.model.fitting_weights(), workers)
        return prepare_explainer(loaded.forest, node_covers, examples.n_features)

    return loaded.cached("explainer", compute)
