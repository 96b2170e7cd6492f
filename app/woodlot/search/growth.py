"""Add trees to a forest. A tree depends only on the seed and its number, so the old ones are kept as they are."""

from collections.abc import Callable
from dataclasses import replace

from woodlot.diagnostics.out_of_bag import oob_metrics
from woodlot.diagnostics.trained_forest import TrainedForest
from woodlot.forest.joining import join
from woodlot.forest.ranking import Ranked
from woodlot.search.compute import Compute, Progress
from woodlot.search.plans import Plan
from woodlot.search.report import GrowthStep
from woodlot.search.searching import Improved


def grow(
    plan: Plan,
    parent: TrainedForest,
    keeps_trees: bool,
    ranked: Ranked,
    compute: Compute,
    on_progress: Callable[[float], None],
) -> Improved:
    params = replace(parent.params, n_estimators=plan.options["n_estimators"])
    trees = range(parent.forest.n_trees if keeps_trees else 0, params.n_estimators)
    forest = compute.grow_trees(ranked, params, trees, Progress(len(trees), on_progress))
    if keeps_trees:
        forest = join([parent.forest, forest])
    steps = []
    for step in (parent.forest, forest):
        metrics = oob_metrics(parent.examples, step, parent.workers)
        steps.append(
            GrowthStep(n_estimators=step.n_trees, oob_error=metrics.model_dump()["error"] if metrics else None)
        )
    report = plan.report(steps=steps, best_step=1, oob_biased=False)
    options = plan.parent_options | {"n_estimators": params.n_estimators}
    return Improved(TrainedForest(parent.dataset, params, forest), options, report)
