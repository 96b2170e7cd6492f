"""Numbers and labels as a reader would write them."""

import json
import math

from woodlot.report.svg import shorten

ROOM_IN_A_SENTENCE = 400  # pixels


def number(value: float, digits: int = 3) -> str:
    """About `digits` significant digits, but every digit before the point; powers of ten only at the extremes."""
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    text = f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    """A few mistakes never round to none, nor nearly all to all."""
    if share in (0, 1):
        return f"{share:.0%}"
    gap = min(abs(share), abs(1 - share))
    return f"{share:.{min(6, max(1, -2 - math.floor(math.log10(gap))))}%}"


def brief(name: str) -> str:
    """A name as it stands in a sentence."""
    return f"“{shorten(name, ROOM_IN_A_SENTENCE)}”"


def series(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def spelled_option(value: object) -> str:
    """An option's value as it would be typed in a form field."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
