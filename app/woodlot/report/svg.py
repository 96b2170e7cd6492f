"""SVG elements in which users' text stays text, and labels that fit the room they are given."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

FONT_SIZE = 12
INK = "#1d2622"
MUTED = "#59655f"
RULE = "#dde3df"
ACCENT = "#1f6b4a"

_FONTS = "system-ui, 'Segoe UI', Roboto, Arial, sans-serif"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_WORD = 8
_LONGEST_LABEL = 400  # characters; no chart has room for more, so longer text is never measured


def element(tag: str, *children: str, **attributes: str | float | None) -> Markup:
    """Children and values are escaped unless they are Markup. `stroke_width` gives `stroke-width`; None is left out."""
    pairs = "".join(
        f' {name.replace("_", "-")}="{_text(value) if isinstance(value, str) else format(round(value, 2), "g")}"'
        for name, value in attributes.items()
        if value is not None
    )
    content = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{tag}{pairs}>{content}</{tag}>" if content else f"<{tag}{pairs}/>")


def drawing(width: float, height: float, description: str, parts: Iterable[Markup]) -> Markup:
    """A picture that can stand inline in a page or alone in a file."""
    return element(
        "svg",
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        width=round(width),
        height=round(height),
        role="img",
        aria_label=description,
        font_family=_FONTS,
        font_size=FONT_SIZE,
        fill=INK,
    )


def label(text: str, x: float, y: float, room: float | None = None, **attributes: str | float | None) -> Markup:
    """Text centred on the height `y`. What does not fit in `room` is shortened, and given whole as a tooltip."""
    shown = text if room is None else shorten(text, room)
    tooltip = [] if shown == text else [element("title", text)]
    return element("text", *tooltip, shown, x=x, y=y, dy=".35em", **attributes)


def text_width(text: str) -> float:
    """An estimate on the generous side, as the reader's browser chooses the font."""
    return sum(map(_character_width, text[:_LONGEST_LABEL]))


def shorten(text: str, room: float) -> str:
    """Cut from the middle, because long column names tend to differ at one end or the other."""
    if text_width(text) <= room:
        return text
    room -= FONT_SIZE
    head = _leading(text, room * 0.6)
    return f"{head}…{_leading(text[::-1], room - text_width(head))[::-1]}"


def shorten_apart(names: Sequence[str], room: float) -> list[str]:
    """Shorten different names so that they stay different, also in print, where there are no tooltips."""
    shown = [shorten(name, room) for name in names]
    alike = defaultdict(list)
    for at, text in enumerate(shown):
        alike[text].append(at)
    for group in (group for group in alike.values() if len(group) > 1):
        first, last = min(names[at] for at in group), max(names[at] for at in group)
        start = next((at for at, pair in enumerate(zip(first, last, strict=False)) if len(set(pair)) > 1), len(first))
        start -= len(re.split(r"[\W_]", first[:start][-_LONGEST_WORD:])[-1])  # back to where that word begins
        for at in group:
            shown[at] = shorten(f"…{names[at][start:]}", room)
    if len(set(shown)) < len(set(names)):
        return [shorten(f"{at + 1}. {text}", room) for at, text in enumerate(shown)]
    return shown


def wrap(text: str, room: float, max_lines: float = math.inf) -> list[str]:
    """Break after spaces and underscores where there are any, and anywhere else where there are none."""
    lines: list[str] = []
    while len(lines) < max_lines - 1 and text_width(text) > room:
        line = _leading(text, room)
        end = max(line.rfind(" "), line.rfind("_")) + 1
        if end > len(line) // 2:
            line = line[:end]
        lines.append(line.rstrip())
        text = text[len(line) :].lstrip()
    return [*lines, shorten(text, room)]


def _text(text: str) -> Markup:
    return escape(_NOT_XML.sub("\ufffd", text))


def _leading(text: str, room: float) -> str:
    for end, character in enumerate(text[:_LONGEST_LABEL]):
        room -= _character_width(character)
        if room < 0:
            return text[:end]
    return text[:_LONGEST_LABEL]


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "mwMW%@…":
        return FONT_SIZE
    if character in " .,:;'|!()-fijlrtI":
        return 0.38 * FONT_SIZE
    return (0.74 if character.isupper() else 0.63) * FONT_SIZE
