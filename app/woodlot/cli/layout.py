"""Tables and figures for a terminal. Nothing here is parsed as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

from woodlot.cli.failure import printable

_MOST_LISTED = 8
_UNWRAPPED_WIDTH = 10_000


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    _print(table, facts)


def print_rows(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column is never wrapped, so that it can be copied."""
    columns = [Column(header, overflow="fold") for header in headers[1:]]
    _print(Table(Column(headers[0], no_wrap=True), *columns, box=None, pad_edge=False), rows)


def error_text(error: float | None, has_classes: bool) -> str:
    if error is None:
        return "-"
    return f"{error:.1%}" if has_classes else f"RMSE {error**0.5:,.5g}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def some(items: Sequence[object]) -> str:
    rest = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + rest


def _print(table: Table, rows: Iterable[Sequence[object]]) -> None:
    for cells in rows:
        table.add_row(*map(printable, cells))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    with console.capture() as capture:
        console.print(table)
    text = "\n".join(line.rstrip() for line in capture.get().splitlines())
    print(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
