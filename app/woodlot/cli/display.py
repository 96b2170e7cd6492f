"""Models and aliases, as a person reads them."""

import shlex
from collections.abc import Iterator, Sequence

from rich.filesize import decimal

from woodlot.cli.failure import printable
from woodlot.cli.findings import against_guessing, scores
from woodlot.cli.layout import error_text, print_facts, print_rows, some
from woodlot.results import Record


def print_summary(model: Record, importances: Sequence[Record]) -> None:
    print_facts(_facts(model, importances))


def print_next_steps(reference: str) -> None:
    reference = printable(shlex.quote(reference))
    print(f"\nNext: woodlot report {reference}\n      woodlot predict {reference} FILE")


def print_models(models: Sequence[Record]) -> None:
    if not models:
        print("No models yet. Train one with `woodlot train FILE --target COLUMN`.")
        return
    print_rows(["ID", "NAME", "STATUS", "TARGET", "ROWS", "ERROR", "CREATED", "ALIASES"], map(_listed, models))


def print_aliases(aliases: Sequence[Record]) -> None:
    if not aliases:
        print("No aliases yet. Make one with `woodlot alias NAME MODEL`.")
        return
    rows = [(one.alias, one.model_id, _time(one.updated_at), _decision(one)) for one in aliases]
    print_rows(["ALIAS", "MODEL", "UPDATED", "THRESHOLD"], rows)


def print_history(alias: Record) -> None:
    print_facts([("Alias", alias.alias), ("Model", alias.model_id), ("ETag", alias.etag)])
    print()
    rows = [
        (one.model_id or "deleted", _time(one.updated_at), one.updated_by or "-", _decision(one))
        for one in alias.history
    ]
    print_rows(["MODEL", "SINCE", "BY", "THRESHOLD"], rows)


def _listed(model: Record) -> list[object]:
    error = error_text(model.expected_error and model.expected_error.value, model.task != "regression")
    facts = [model.id, model.name, _status(model), model.target or "-", f"{model.n_rows:,}", error]
    return [*facts, _time(model.created_at), some(model.aliases)]


def _facts(model: Record, importances: Sequence[Record]) -> Iterator[tuple[str, str]]:
    yield "Model", f"{model.id} ({model.name})"
    if model.aliases:
        yield "Aliases", some(model.aliases)
    yield "Status", _status(model) + (f": {model.error}" if model.error else "")
    classes = f": {some(model.classes)}" if model.classes else ""
    yield "Target", f"{model.target} ({model.task}{classes})" if model.target else f"none ({model.task})"
    yield "Data", f"{model.n_rows:,} rows, {len(model.features):,} features"
    if model.status == "ready":
        seconds = sum(model.timings.values())
        yield "Forest", f"{model.params.n_estimators:,} trees, {decimal(model.size_bytes)}, {seconds:.2f} s"
        yield "Preset", model.preset
        yield from _errors(model)
    if importances:
        yield "Importance", _significant(importances)
    if model.ignored:
        yield "Ignored", some([f"{column.name} ({column.reason})" for column in model.ignored])
    for warning in model.warnings:
        yield "Warning", warning


def _errors(model: Record) -> Iterator[tuple[str, str]]:
    expected, oob, has_classes = model.expected_error, model.oob, model.task != "regression"
    is_out_of_bag = expected is None or expected.basis == "out_of_bag"
    if expected:
        text = against_guessing(expected.value, expected.baseline, has_classes)
        yield ("OOB error", text) if is_out_of_bag else ("Error", f"{text}. {expected.reason}")
    if oob is None:
        yield "OOB error", "none, since no row was out of bag"
        return
    if not is_out_of_bag:
        yield "OOB error", against_guessing(oob.error, oob.baseline_error, has_classes)
    if text := scores(oob):
        yield "OOB scores", text


def _significant(features: Sequence[Record]) -> str:
    """Those that pass the importance test, with their shares of the whole."""
    passed = [feature for feature in features if feature.significant]
    if not passed:
        return "no feature can be told from noise"
    total = sum(max(feature.importance, 0) for feature in features) or 1
    rest = f"; {len(features) - len(passed):,} can't be told from noise" if len(passed) < len(features) else ""
    return some([f"{feature.name} {feature.importance / total:.0%}" for feature in passed]) + rest


def _status(model: Record) -> str:
    return f"training {model.progress:.0%}" if model.status == "training" else str(model.status)


def _decision(alias: Record) -> str:
    return "-" if alias.threshold is None else f"{alias.threshold} for {alias.positive}"


def _time(iso: str) -> str:
    return iso[:16].replace("T", " ")
