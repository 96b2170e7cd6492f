"""The out-of-bag figures that every model's summary carries, and what they warn of."""

from woodlot.diagnostics.metrics import ClassMetrics, Metrics
from woodlot.diagnostics.out_of_bag import oob_metrics
from woodlot.forest.examples import Examples
from woodlot.forest.forest import Forest
from woodlot.forest.workers import SERIAL, Workers


def headline(examples: Examples, forest: Forest, workers: Workers = SERIAL) -> tuple[Metrics | None, list[str]]:
    """The metrics, or None if no row is ever out of bag, and the warnings."""
    metrics = oob_metrics(examples, forest, workers)
    return metrics, oob_warnings(examples, metrics)


def oob_warnings(examples: Examples, metrics: Metrics | None) -> list[str]:
    warnings = []
    targets = examples.y if examples.weights is None else examples.y[examples.weights > 0]
    if targets.min() == targets.max():
        warnings.append("The target is constant: the model always predicts that value, and no feature matters.")
    elif metrics and (shortfall := _shortfall(metrics)):
        warnings.append(f"The model does not beat the baseline of always guessing {shortfall}.")
    if metrics and metrics.n_covered < examples.n_rows:
        warnings.append(
            f"{examples.n_rows - metrics.n_covered:,} of {examples.n_rows:,} rows were never out of bag, and the "
            "out-of-bag figures leave them out. Raise n_estimators, or lower max_samples."
        )
    return warnings


def _shortfall(metrics: Metrics) -> str | None:
    if not isinstance(metrics, ClassMetrics):
        return f"the mean: its out-of-bag r2 is {metrics.r2:.3g}" if metrics.r2 <= 0 else None
    if metrics.error < metrics.baseline_error:
        return None
    return f"the commonest class: its out-of-bag error is {metrics.error:.1%} against {metrics.baseline_error:.1%}"
