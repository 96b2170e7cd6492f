"""Find the class that an option names. Query strings and JSON keys can only spell a label as text."""

from collections.abc import Sequence

from woodlot.errors import InvalidInputError
from woodlot.tables.cells import label_text, quote, quote_some
from woodlot.tables.spec import Label

_MOST_CLASSES_SHOWN = 20


def class_number(classes: Sequence[Label], label: Label, option: str) -> int:
    text = label_text(label)
    for number, known in enumerate(classes):
        if text == known if isinstance(known, str) else _spells(text, known):
            return number
    known_classes = quote_some(classes, _MOST_CLASSES_SHOWN)
    raise InvalidInputError("invalid_option", f"{option} names {quote(label)}, which is not a class: {known_classes}.")


def _spells(text: str, label: float) -> bool:
    if isinstance(label, bool):
        return text.lower() == label_text(label)
    try:
        return label == (int(text) if text.lstrip("-").isdigit() else float(text))
    except ValueError:
        return False
