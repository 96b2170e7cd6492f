"""Charts with a named row for each thing compared: bars, or dots."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from woodlot.report.charts.axes import Axis
from woodlot.report.charts.marks import Style
from woodlot.report.charts.plot import WIDTH
from woodlot.report.svg import MUTED, RULE, drawing, element, label, shorten_apart, text_width, wrap

_BAR, _NEGATIVE_BAR, _FAINT_BAR = "#5aa583", "#dd9a66", "#c4ccc7"
_LINE_HEIGHT = 15
_ROW_HEIGHT = 22


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    text: str
    faint: bool = False


@dataclass(frozen=True)
class Dots:
    name: str
    dots: Sequence[tuple[float, Style]]
    text: str = ""


def bar_chart(bars: Sequence[Bar], axis: Axis, description: str) -> Markup:
    rows = _Rows(bars, axis, WIDTH)
    parts = []
    for bar, y in zip(bars, rows.heights, strict=True):
        start, end = sorted((rows.x(0), rows.x(bar.value)))
        fill = _FAINT_BAR if bar.faint else _NEGATIVE_BAR if bar.value < 0 else _BAR
        parts.append(element("rect", x=start, y=y - 6, width=max(end - start, 0.5), height=12, rx=1.5, fill=fill))
    return rows.svg(description, parts)


def dot_chart(lines: Sequence[Dots], axis: Axis, description: str, width: float = WIDTH) -> Markup:
    rows = _Rows(lines, axis, width)
    parts = []
    for line, y in zip(lines, rows.heights, strict=True):
        parts.append(element("path", d=f"M{rows.left:.1f} {y}H{rows.right:.1f}", stroke=RULE))
        parts += [style.points([(rows.x(value), y)]) for value, style in line.dots]
    return rows.svg(description, parts)


class _Rows:
    """Short names stand left of their rows. If any is long, all stand above theirs and get the chart's whole width."""

    def __init__(self, rows: Sequence[Bar | Dots], axis: Axis, width: float) -> None:
        self._axis, self._width = axis, width
        longest = max(text_width(row.name) for row in rows)
        beside = longest < 0.38 * width
        self.left = longest + 10 if beside else 5
        self.right = width - max(text_width(row.text) for row in rows) - 10
        self.heights: list[float] = []
        self._labels: list[Markup] = []
        self._bottom = 2.0
        # Two lines hold this much, wherever they break.
        for row, shown in zip(rows, shorten_apart([row.name for row in rows], 1.4 * width), strict=True):
            if beside:
                self._labels.append(label(row.name, longest + 2, self._bottom + _ROW_HEIGHT / 2, text_anchor="end"))
            else:
                self._name_above(row.name, shown)
            self.heights.append(self._bottom + (_ROW_HEIGHT / 2 if beside else 8))
            if row.text:
                self._labels.append(label(row.text, width, self.heights[-1], text_anchor="end", fill=MUTED))
            self._bottom += _ROW_HEIGHT

    def x(self, value: float) -> float:
        return self.left + self._axis.share(value) * (self.right - self.left)

    def svg(self, description: str, marks: Iterable[Markup]) -> Markup:
        return drawing(self._width, self._bottom + 40, description, [*self._scale(), *marks, *self._labels])

    def _name_above(self, name: str, shown: str) -> None:
        lines = []
        for line in wrap(shown, self._width - self.left, max_lines=2):
            lines.append(label(line, self.left, self._bottom + _LINE_HEIGHT / 2))
            self._bottom += _LINE_HEIGHT
        self._labels.append(element("g", element("title", name), *lines))

    def _scale(self) -> Iterable[Markup]:
        free_from = -1.0
        for value, text in self._axis.ticks.items():
            x, half = self.x(value), text_width(text) / 2
            yield element("path", d=f"M{x:.1f} 0V{self._bottom + 3}", stroke=RULE)
            centre = min(max(x, half), self._width - half)
            if centre - half > free_from:
                yield label(text, centre, self._bottom + 12, text_anchor="middle", fill=MUTED)
                free_from = centre + half + 4
        yield label(self._axis.title, self._width / 2, self._bottom + 31, self._width, text_anchor="middle", fill=MUTED)
