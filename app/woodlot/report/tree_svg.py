"""A tree's top levels as a picture. It grows from left to right, which leaves each node room for a long name."""

import math
from collections.abc import Iterable
from itertools import accumulate

from markupsafe import Markup

from woodlot.diagnostics.tree_listing import TreeNode
from woodlot.diagnostics.tree_text import condition
from woodlot.errors import InvalidInputError
from woodlot.model.model import Model
from woodlot.model.operations.explanations import TreeOptions, tree
from woodlot.report.svg import ACCENT, MUTED, drawing, element, label, shorten, text_width, wrap
from woodlot.tables.cells import count_of, label_text

_DEFAULT_DEPTH, _MOST_DEPTH = 4, 6
_MARGIN = 16
_PADDING = 8
_LINE_HEIGHT = 16
_COLUMN_GAP = 32
_ROW_GAP = 8
_HEADING_HEIGHT = 48
_WIDEST_TEXT = 190
_LONGEST_NAME = 300  # a longer one would crowd out the cut
_KEY = "Each box gives the rule that leads to it and the answer so far. Shaded boxes are leaves."


def draw_tree(model: Model, n: int, max_depth: int | None = None) -> str:
    if (max_depth or 0) > _MOST_DEPTH:
        raise InvalidInputError(
            "invalid_option", f"A drawing's `max_depth` is {_MOST_DEPTH} at most. Use format=text for more."
        )
    listing = tree(model, n, TreeOptions(max_depth=_DEFAULT_DEPTH if max_depth is None else max_depth))
    nodes = listing.nodes
    rules, whole_rules = _rules(nodes, _LONGEST_NAME), _rules(nodes, math.inf)
    rooms = [0.0] * (nodes[-1]["depth"] + 1)  # for text, at each depth
    for at, node in enumerate(nodes):
        needed = max(text_width(rules[at]), text_width(_answer(node)), text_width(_size(node)))
        rooms[node["depth"]] = min(_WIDEST_TEXT, max(rooms[node["depth"]], needed))
    lines = [wrap(rules[at], rooms[node["depth"]], max_lines=4) for at, node in enumerate(nodes)]
    height = (max(map(len, lines)) + 2) * _LINE_HEIGHT + _PADDING
    lefts = list(accumulate((room + 2 * _PADDING + _COLUMN_GAP for room in rooms), initial=_MARGIN))
    tops = [_MARGIN + _HEADING_HEIGHT + row * (height + _ROW_GAP) for row in _rows(nodes)]

    heading = f"Tree {listing.tree}: {count_of(listing.n_nodes, 'node')}, depth {listing.depth}"
    if len(nodes) < listing.n_nodes:
        heading += f", drawn to depth {nodes[-1]['depth']}"
    parts = [
        element("rect", width="100%", height="100%", fill="#fff"),
        label(heading, _MARGIN, _MARGIN + 8, font_size=15, font_weight=600),
        label(_KEY, _MARGIN, _MARGIN + 28, fill=MUTED),
    ]
    for at, node in enumerate(nodes):
        left, width = lefts[node["depth"]], rooms[node["depth"]] + 2 * _PADDING
        drops = [tops[child] - tops[at] for child in _listed_children(node, nodes)]
        box = [element("title", f"{whole_rules[at]}: {_answer(node)}"), *_box(node, lines[at], width, height)]
        branches = _branches(node, drops, width, height / 2)
        parts.append(element("g", *box, *branches, transform=f"translate({left:.1f} {tops[at]:.1f})"))
    right = max(lefts[-1], text_width(_KEY) + _MARGIN)
    return str(drawing(right, max(tops) + height + _MARGIN, heading, parts))


def _listed_children(node: TreeNode, nodes: list[TreeNode]) -> list[int]:
    return [child for child in (node["left"], node["right"]) if child is not None and child < len(nodes)]


def _rules(nodes: list[TreeNode], name_room: float) -> dict[int, str]:
    """The condition that leads to each node."""
    rules = {0: "all rows"}
    for node in nodes:
        if children := _listed_children(node, nodes):
            split = node.copy()
            split["feature"] = shorten(node["feature"] or "", name_room)
            rules[children[0]], rules[children[1]] = condition(split, "left"), condition(split, "right")
    return rules


def _rows(nodes: list[TreeNode]) -> list[float]:
    """Each end of the drawing gets a row of its own, and a parent stands midway between its children."""
    rows = [0.0] * len(nodes)
    waiting, n_ends = [0], 0
    while waiting:
        at = waiting.pop()
        if children := _listed_children(nodes[at], nodes):
            waiting += reversed(children)
        else:
            rows[at], n_ends = n_ends, n_ends + 1
    for at in reversed(range(len(nodes))):
        if children := _listed_children(nodes[at], nodes):
            rows[at] = sum(rows[child] for child in children) / 2
    return rows


def _box(node: TreeNode, rule: list[str], width: float, height: float) -> Iterable[Markup]:
    fill, stroke = ("#e6f2ea", ACCENT) if node["left"] is None else ("#fff", MUTED)
    yield element("rect", width=width, height=height, rx=5, fill=fill, stroke=stroke)
    first = (height - (len(rule) + 1) * _LINE_HEIGHT) / 2
    for number, line in enumerate(rule):
        yield label(line, _PADDING, first + number * _LINE_HEIGHT)
    y = first + len(rule) * _LINE_HEIGHT
    yield label(_answer(node), _PADDING, y, width - 2 * _PADDING, fill=ACCENT, font_weight=600)
    yield label(_size(node), _PADDING, y + _LINE_HEIGHT, fill=MUTED)


def _branches(node: TreeNode, drops: list[float], x: float, y: float) -> Iterable[Markup]:
    bend = _COLUMN_GAP / 2
    for drop in drops:
        yield element("path", d=f"M{x:.1f} {y}h{bend}v{drop:.1f}h{bend}", fill="none", stroke=MUTED)
    if not drops and node["left"] is not None:
        yield element("path", d=f"M{x:.1f} {y}h{bend}", stroke=MUTED, stroke_dasharray="2 3")


def _answer(node: TreeNode) -> str:
    prediction = node["prediction"]
    return f"{prediction:.6g}" if node["share"] is None else label_text(prediction)


def _size(node: TreeNode) -> str:
    rows = count_of(node["n_rows"], "row")
    return rows if node["share"] is None else f"{node['share']:.0%} by weight, {rows}"
