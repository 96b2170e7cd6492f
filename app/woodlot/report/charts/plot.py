"""Lines and points between two axes."""

from collections.abc import Iterable

from markupsafe import Markup

from woodlot.report.charts.axes import Axis
from woodlot.report.charts.marks import PLAIN, Style
from woodlot.report.svg import MUTED, RULE, drawing, element, label, text_width

WIDTH = 420  # the page scales a chart to its column; at this width its text is still legible on a phone
PANEL_WIDTH = 300
_INSET = 6  # keeps points at the ends of an axis off the frame

Point = tuple[float, float]


class Plot:
    def __init__(self, x: Axis, y: Axis, width: float = WIDTH, height: float = 270) -> None:
        self._x, self._y = x, y
        self._width, self._height = width, height
        self._left = 8 + max(map(text_width, y.ticks.values()), default=-7)
        self._right = width - 1
        self._top = 26 if y.title else 1
        self._bottom = height - (20 if x.ticks else 1) - (20 if x.title else 0)
        self._parts = [*self._y_axis(), *self._x_axis()]

    def line(self, points: Iterable[Point], style: Style = PLAIN, mark_end: bool = True) -> None:
        places = [self._place(point) for point in points]
        self._parts.append(_polyline(places, stroke=style.colour, stroke_width=2, stroke_linejoin="round"))
        if mark_end:
            self._parts.append(style.points(places[-1:]))

    def guide(self, start: Point, end: Point) -> None:
        """A dashed line to compare the data with."""
        self._parts.append(_polyline([self._place(start), self._place(end)], stroke=MUTED, stroke_dasharray="4 4"))

    def points(self, points: Iterable[Point], style: Style = PLAIN, opacity: float = 1) -> None:
        self._parts.append(style.points(map(self._place, points), opacity))

    def note(self, point: Point, text: str) -> None:
        """Words just above a point, moved as far as it takes to stay inside the frame."""
        x, y = self._place(point)
        y = y - 12 if y - 20 > self._top else y + 13
        halo = {"stroke": "#fff", "stroke_width": "3", "stroke_linejoin": "round", "paint_order": "stroke"}
        self._parts.append(label(text, self._inside(x, text), y, None, text_anchor="middle", **halo))

    def svg(self, description: str) -> Markup:
        return drawing(self._width, self._height, description, self._parts)

    def _place(self, point: Point) -> Point:
        x = self._left + _INSET + self._x.share(point[0]) * (self._right - self._left - 2 * _INSET)
        return x, self._bottom - _INSET - self._y.share(point[1]) * (self._bottom - self._top - 2 * _INSET)

    def _inside(self, centre: float, text: str) -> float:
        return min(max(centre, text_width(text) / 2), self._width - text_width(text) / 2)

    def _y_axis(self) -> Iterable[Markup]:
        if self._y.title:
            yield label(self._y.title, 0, 8, self._width, fill=MUTED)
        for value, text in self._y.ticks.items():
            y = self._place((self._x.low, value))[1]
            yield _polyline([(self._left, y), (self._right, y)], stroke=RULE)
            yield label(text, self._left - 6, y, text_anchor="end", fill=MUTED)

    def _x_axis(self) -> Iterable[Markup]:
        if not self._x.ticks:
            yield element("rect", x=1, y=1, width=self._width - 2, height=self._height - 2, fill="none", stroke=RULE)
            return
        yield _polyline([(self._left, self._bottom), (self._right, self._bottom)], stroke=MUTED)
        free_from = -1.0
        for value, text in self._x.ticks.items():
            x = self._place((value, self._y.low))[0]
            yield _polyline([(x, self._bottom), (x, self._bottom + 4)], stroke=MUTED)
            centre, half = self._inside(x, text), text_width(text) / 2
            if centre - half > free_from:
                yield label(text, centre, self._bottom + 13, text_anchor="middle", fill=MUTED)
                free_from = centre + half + 4
        room = self._right - self._left
        yield label(self._x.title, self._left + room / 2, self._height - 8, room, text_anchor="middle", fill=MUTED)


def _polyline(places: Iterable[Point], **attributes: str | float) -> Markup:
    return element("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in places), fill="none", **attributes)
