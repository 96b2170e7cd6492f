"""Models as a person reads them in a terminal. Nothing here is parsed as markup."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table

from woodlot.cli.failure import printable

Model = dict[str, Any]

_MOST_LISTED = 8
_UNWRAPPED_WIDTH = 10_000


def print_summary(model: Model, importances: Sequence[dict[str, Any]]) -> None:
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in _facts(model, importances):
        table.add_row(label, printable(text))
    _print(table)


def print_next_steps(reference: str) -> None:
    reference = printable(shlex.quote(reference))
    print(f"\nNext: woodlot report {reference}\n      woodlot predict {reference} FILE")


def print_models(models: Sequence[Model]) -> None:
    if not models:
        print("No models yet. Train one with `woodlot train FILE --target COLUMN`.")
        return
    columns = [Column(header, overflow="fold") for header in ("NAME", "STATUS", "TARGET", "ROWS", "ERROR", "CREATED")]
    table = Table(Column("ID", no_wrap=True), *columns, box=None, pad_edge=False)
    for model in models:
        error, created = _error_text(model, _honest_error(model)), model["created_at"][:16].replace("T", " ")
        cells = model["id"], model["name"], _status(model), model["target"], f"{model['n_rows']:,}", error, created
        table.add_row(*map(printable, cells))
    _print(table)


def _print(table: Table) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    with console.capture() as capture:
        console.print(table)
    text = "\n".join(line.rstrip() for line in capture.get().splitlines())
    print(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _facts(model: Model, importances: Sequence[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    yield "Model", f"{model['id']} ({model['name']})"
    yield "Status", _status(model) + (f": {model['error']}" if model["error"] else "")
    classes = f": {_some(model['classes'])}" if model["classes"] else ""
    yield "Target", f"{model['target']} ({model['task']}{classes})"
    yield "Data", f"{model['n_rows']:,} rows, {len(model['features']):,} features"
    if model["status"] == "ready":
        seconds = sum(model["timings"].values())
        yield "Forest", f"{model['params']['n_estimators']:,} trees, {decimal(model['size_bytes'])}, {seconds:.2f} s"
        yield from _scores(model)
    if importances:
        yield "Importance", _some([f"{feature['name']} {feature['importance']:.0%}" for feature in importances])
    if model["ignored"]:
        yield "Ignored", _some([f"{column['name']} ({column['reason']})" for column in model["ignored"]])
    for warning in model["warnings"]:
        yield "Warning", warning


def _scores(model: Model) -> Iterator[tuple[str, str]]:
    oob = model["oob"]
    if _validated_error(model) is not None:
        yield "Error", f"{_error_text(model, _validated_error(model))} in cross-validation of the whole search"
    if oob is None:
        yield "OOB error", "none, since no row was out of bag"
        return
    guess = "the commonest class" if model["classes"] else "the mean"
    baseline = _error_text(model, oob["baseline_error"])
    yield "OOB error", f"{_error_text(model, oob['error'])}, against {baseline} for always guessing {guess}"
    names = {"auc": "AUC", "log_loss": "log loss", "r2": "R2", "mae": "MAE"}
    if scores := [f"{name} {oob[field]:.4g}" for field, name in names.items() if oob.get(field) is not None]:
        yield "OOB scores", ", ".join(scores)


def _validated_error(model: Model) -> float | None:
    error: float | None = (model["search"] or {}).get("validated_error")
    return error


def _honest_error(model: Model) -> float | None:
    """A search's winner has an out-of-bag error that flatters it."""
    validated = _validated_error(model)
    return (model["oob"] or {}).get("error") if validated is None else validated


def _error_text(model: Model, error: float | None) -> str:
    if error is None:
        return "-"
    return f"{error:.1%}" if model["classes"] else f"RMSE {error**0.5:,.5g}"


def _status(model: Model) -> str:
    return f"training {model['progress']:.0%}" if model["status"] == "training" else str(model["status"])


def _some(items: Sequence[object]) -> str:
    rest = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + rest
