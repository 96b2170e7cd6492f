"""The confusion matrix."""

import math
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from woodlot.report.charts.plot import WIDTH
from woodlot.report.svg import ACCENT, INK, MUTED, RULE, drawing, element, label, shorten_apart, text_width
from woodlot.report.wording import number, percent

WIDE_FROM = 8  # with this many classes, the matrix needs the page's whole width
_WIDE = 880
_MISTAKE = "#c2500a"


def confusion_chart(names: Sequence[str], counts: Sequence[Sequence[float]], totals: Sequence[float]) -> Markup:
    """`counts[actual][predicted]`. A cell is shaded by its share of `totals[actual]`, so rare classes show too."""
    width = _WIDE if len(names) >= WIDE_FROM else WIDTH
    longest = max(map(text_width, names))
    name_room = min(longest, 170)
    left = name_room + 28
    cell_width = min(96.0, (width - left) / len(names))
    cell_height = min(cell_width, 44.0 if width == WIDTH else 26.0)
    upright = longest <= cell_width - 4
    top = 26 + (16 if upright else name_room + 4)
    grid_width, grid_height = cell_width * len(names), cell_height * len(names)

    parts = [
        label("Predicted", left + grid_width / 2, 8, text_anchor="middle", fill=MUTED),
        label("Actual", 0, 0, text_anchor="middle", fill=MUTED, transform=_turned(8, top + grid_height / 2)),
    ]
    for position, (name, shown) in enumerate(zip(names, shorten_apart(names, name_room), strict=True)):
        x, y = left + (position + 0.5) * cell_width, top + (position + 0.5) * cell_height
        beside = label(shown, left - 8, y, text_anchor="end")
        if upright:
            above = label(shown, x, top - 11, text_anchor="middle")
        else:
            above = label(shown, 0, 0, transform=_turned(x, top - 6))
        parts.append(element("g", element("title", name), beside, above))
    grid = "".join(
        f"M0 {i * cell_height:.1f}h{grid_width:.1f}M{i * cell_width:.1f} 0v{grid_height:.1f}"
        for i in range(len(names) + 1)
    )
    cells = _cells(names, counts, totals, cell_width, cell_height)
    parts.append(element("g", *cells, element("path", d=grid, stroke=RULE), transform=f"translate({left:.1f} {top})"))
    return drawing(max(left + grid_width + 1, WIDTH), top + grid_height + 1, "Confusion matrix", parts)


def _cells(
    names: Sequence[str], counts: Sequence[Sequence[float]], totals: Sequence[float], width: float, height: float
) -> Iterable[Markup]:
    for actual, row in enumerate(counts):
        for predicted, cell in enumerate(row):
            if not cell:
                continue
            share = cell / totals[actual]
            text = number(cell)
            # Mistakes are the rare cells and the ones to look for: the root keeps a small share visible.
            opacity = 0.08 + (0.92 * share if actual == predicted else 0.7 * math.sqrt(share))
            x, y = predicted * width, actual * height
            colour = ACCENT if actual == predicted else _MISTAKE
            yield element(
                "g",
                element("title", f"{names[actual]} predicted as {names[predicted]}: {text} ({percent(share)})"),
                element("rect", x=x, y=y, width=width, height=height, fill=colour, fill_opacity=opacity),
                label(
                    text,
                    x + width / 2,
                    y + height / 2,
                    text_anchor="middle",
                    fill="#fff" if opacity > 0.8 else INK,
                    font_size=f"{min(1, (width - 2) / text_width(text)):.2f}em",
                ),
            )


def _turned(x: float, y: float) -> str:
    return f"translate({x:.1f} {y:.1f}) rotate(-90)"
