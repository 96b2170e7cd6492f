"""What a table has shown about a model, as a person reads it."""

from collections.abc import Iterator

from woodlot.cli.layout import error_text, figure, print_facts, print_rows, some
from woodlot.results import Record

_SCORES = {"auc": "AUC", "log_loss": "log loss", "r2": "R2", "mae": "MAE"}
_VERDICTS = {
    "better": "better: {model_id} beats {against_id}",
    "worse": "worse: {against_id} beats {model_id}",
    "unclear": "unclear: these rows don't tell {model_id} from {against_id}",
}


def against_guessing(error: float | None, baseline: float | None, has_classes: bool) -> str:
    guess = "the commonest class" if has_classes else "the mean"
    return f"{error_text(error, has_classes)}, against {error_text(baseline, has_classes)} for always guessing {guess}"


def scores(metrics: Record) -> str:
    return ", ".join(
        f"{name} {figure(metrics[field])}" for field, name in _SCORES.items() if metrics.get(field) is not None
    )


def print_evaluation(found: Record) -> None:
    has_classes = "classes" in found
    facts = [("Rows", f"{found.n_rows:,}"), ("Error", against_guessing(found.error, found.baseline_error, has_classes))]
    facts.append(("Scores", scores(found)))
    if found.get("coverage") is not None:
        facts.append(("Intervals", f"cover {found.coverage:.1%} of the rows, and are {figure(found.mean_width)} wide"))
    print_facts(facts)
    if has_classes:
        print()
        rows = [(one.label, f"{one.n_rows:,}", figure(one.precision), figure(one.recall)) for one in found.by_class]
        print_rows(["CLASS", "ROWS", "PRECISION", "RECALL"], rows)
    if found.get("segments"):
        print()
        segments = [(one.value, f"{one.n_rows:,}", error_text(one.error, has_classes)) for one in found.segments]
        print_rows(["SEGMENT", "ROWS", "ERROR"], segments)


def print_comparison(found: Record) -> None:
    print_facts([("Verdict", _VERDICTS[found.verdict].format_map(found)), ("Rows", f"{found.n_rows:,}")])
    print()
    fields = ["value", "against", "difference", "low", "high"]
    rows = [(metric.name, *(figure(metric[field]) for field in fields)) for metric in found.metrics]
    print_rows(["METRIC", *map(str.upper, fields)], rows)


def print_drift(found: Record) -> None:
    print_facts(_drift_facts(found))
    if drifted := [feature for feature in found.features if feature.drifted]:
        print()
        rows = [(one.name, figure(one.distance), figure(one.importance), figure(one.p_value)) for one in drifted]
        print_rows(["FEATURE", "DISTANCE", "IMPORTANCE", "P-VALUE"], rows)


def _drift_facts(found: Record) -> Iterator[tuple[str, str]]:
    yield "Drift", "found" if found.drifted else "none found"
    yield "Rows", f"{found.n_rows:,}"
    yield "Features", f"{sum(one.drifted for one in found.features):,} of {len(found.features):,} have drifted"
    shifts = [
        f"{'the mean' if one.label is None else one.label} from {figure(one.training)} to {figure(one.value)}"
        for one in found.predictions
        if one.drifted
    ]
    yield "Predictions", some(shifts) or "no shift found"
    if error := found.error:
        has_classes = any(one.label is not None for one in found.predictions)
        yield (
            "Error",
            f"{error_text(error.value, has_classes)}, where {error_text(error.expected, has_classes)} was expected",
        )
