"""Single cells: how they are tidied, spelled, and known to be missing."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from woodlot.options import nearest_name
from woodlot.tables.spec import Label

Cell = Label | None

LARGEST_EXACT_INTEGER = 1 << 53
EPOCH = datetime(1970, 1, 1)

_SPREADSHEET_ERRORS = {"#N/A", "#NV", "#N/D", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
# What programs write for a gap. `NA` and `None` are not here: they are also a region and a count.
MISSING_AMONG_WORDS = frozenset({"?", "N/A", "n/a", "NULL", "NaN", "nan", "NaT", "<NA>", "\\N"} | _SPREADSHEET_ERRORS)
MISSING_AMONG_NUMBERS = frozenset(
    {word.lower() for word in MISSING_AMONG_WORDS}
    | {"", "na", "n.a.", "none", "(null)", "-nan", ".", "..", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
)

_INVISIBLE = "\N{ZERO WIDTH NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}"


_CLEAN = re.compile("[!#-~]*")  # ASCII without spaces and quotation marks


def clean_text(text: str) -> str:
    """One form for all the texts that look alike on a screen."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip().strip(_INVISIBLE)
    text = text.strip("\0").strip()
    if text.startswith('="') and text.endswith('"'):  # how exports keep Excel from eating leading zeros
        return text[2:-1]
    return text.replace("\r\n", "\n")


def clean_texts(texts: list[str]) -> list[str]:
    """`clean_text` of each, with one test for a header that needs none."""
    return texts if _CLEAN.fullmatch("".join(texts)) else list(map(clean_text, texts))


def is_missing_number(cell: Cell) -> bool:
    """Whether the cell is a gap in a column of numbers, dates or booleans."""
    return cell is None or (isinstance(cell, str) and cell.lower() in MISSING_AMONG_NUMBERS)


def plain_number(number: float) -> int | float:
    """Whole numbers as integers, so that 1 and 1.0 are one label."""
    return int(number) if abs(number) <= LARGEST_EXACT_INTEGER and number == int(number) else number


def label_text(label: Label) -> str:
    if isinstance(label, bool):
        return "true" if label else "false"
    return label if isinstance(label, str) else repr(plain_number(label))


def date_text(seconds: float) -> str:
    """ISO 8601, with no time at midnight."""
    try:
        return (EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("T00:00:00")
    except OverflowError:
        return repr(seconds)


def quote(cell: Cell) -> str:
    """A cell or a name as a message shows it."""
    text = "" if cell is None else label_text(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def quote_some(cells: Iterable[Cell], at_most: int = 5) -> str:
    listed = list(cells)
    rest = f" and {len(listed) - at_most:,} more" if len(listed) > at_most else ""
    return ", ".join(map(quote, listed[:at_most])) + rest


def suggest(name: str, known: Collection[str], lead: str) -> str:
    """A question that points to the nearest of the known names, or else a list of them."""
    nearest = nearest_name(name, known)
    return f"Did you mean {quote(nearest)}?" if nearest else f"{lead} {quote_some(known, 12)}."


def first_warnings(warnings: list[str], at_most: int = 20) -> list[str]:
    rest = f"{len(warnings) - at_most:,} more warnings about columns are not shown."
    return warnings if len(warnings) <= at_most else [*warnings[:at_most], rest]


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
