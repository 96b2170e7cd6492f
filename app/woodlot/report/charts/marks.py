"""Colours and shapes. No chart relies on colour alone: a class also has a shape, and a scale runs light to dark."""

from collections.abc import Iterable
from dataclasses import dataclass

from markupsafe import Markup

from woodlot.report.svg import ACCENT, element

# Okabe and Ito's colours, which readers with any common colour blindness tell apart; their yellow is too faint.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
# A circle, a triangle, a square and a diamond of about equal area, each drawn from its centre.
_SHAPES = (
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m0-4l3.8 6.6h-7.6z",
    "m-2.6-2.6h5.2v5.2h-5.2z",
    "m0-4l3.6 4l-3.6 4l-3.6-4z",
)
N_STYLES = len(_COLOURS) * len(_SHAPES)  # the two counts share no factor, so cycling both meets every pair


@dataclass(frozen=True)
class Style:
    colour: str
    shape: str = _SHAPES[0]

    def points(self, places: Iterable[tuple[float, float]], opacity: float = 1) -> Markup:
        """One element a point, so that overlaps darken."""
        shapes = (element("path", d=f"M{x:.1f} {y:.1f}{self.shape}") for x, y in places)
        return element("g", *shapes, fill=self.colour, fill_opacity=opacity)

    def swatch(self) -> Markup:
        return element("svg", self.points([(0, 0)]), viewBox="-4.5 -4.5 9 9", width=14, height=14, aria_hidden="true")


PLAIN = Style(ACCENT)
FAINT = Style("#9aa49f")
HIGHLIGHT = Style(_COLOURS[1], _SHAPES[3])
LOW_TO_HIGH = tuple(Style(colour) for colour in ("#e3c339", "#6cbf63", "#21918c", "#3b528b", "#440154"))


def class_style(position: int) -> Style:
    return Style(_COLOURS[position % len(_COLOURS)], _SHAPES[position % len(_SHAPES)])
