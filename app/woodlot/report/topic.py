"""One section of the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

from woodlot.report.charts.marks import Style

Legend = Sequence[tuple[str, Style]]


@dataclass(frozen=True)
class Chart:
    svg: Markup
    caption: str = ""


@dataclass(frozen=True)
class Listing:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    n_text: int  # the columns after these hold figures


@dataclass(frozen=True, kw_only=True)
class Topic:
    key: str
    title: str
    finding: str  # what this model's chart says
    reading: str = ""  # how to read any such chart
    scope: Sequence[str] = ()  # sentences on what was sampled or left out; empty ones are skipped
    charts: Sequence[Chart] = ()
    legend: Legend = ()
    table: Listing | None = None
    # A chart beside the words; or under them one wide chart, several small ones, or a chart next to the table.
    layout: Literal["beside", "wide", "panels", "pair"] = "beside"
