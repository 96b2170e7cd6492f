"""A tree's top levels as a picture. It grows from left to right, which leaves each node room for a long name."""

from collections.abc import Iterable
from itertools import accumulate

from markupsafe import Markup

from woodlot.diagnostics.tree_listing import Side, TreeNode
from woodlot.errors import InvalidInputError
from woodlot.model.model import Model
from woodlot.model.operations.explanations import TreeOptions, tree
from woodlot.report.svg import ACCENT, MUTED, drawing, element, label, shorten_apart, text_width, wrap
from woodlot.report.values import spell_amount, spell_value
from woodlot.report.verdict import typical_miss
from woodlot.tables.cells import count_of, label_text
from woodlot.tables.spec import FeatureSpec

MOST_DEPTH = 6

_DEFAULT_DEPTH = 4
_MARGIN = 16
_PADDING = 8
_LINE_HEIGHT = 16
_COLUMN_GAP = 32
_ROW_GAP = 8
_HEADING_HEIGHT = 64
_WIDEST_TEXT = 190
_LONGEST_NAME = 300  # a longer one would crowd out the cut
_LONGEST_LIST = 300  # a longer list of levels stands under the tree
_MOST_LEVELS = 1000
_KEY = (
    "Each box gives the rule that leads to it and the answer so far. Shaded boxes are leaves.",
    "A gap, or a category that training never saw, takes the branch that says “missing”.",
)


def draw_tree(model: Model, n: int, max_depth: int | None = None) -> str:
    if (max_depth or 0) > MOST_DEPTH:
        raise InvalidInputError(
            "invalid_option", f"A drawing's `max_depth` is {MOST_DEPTH} at most. Use format=text for more."
        )
    listing = tree(model, n, TreeOptions(max_depth=_DEFAULT_DEPTH if max_depth is None else max_depth))
    nodes = listing.nodes
    rules, answers = _Rules(model, nodes), _answers(model, nodes)
    rooms = [0.0] * (nodes[-1]["depth"] + 1)  # for text, at each depth
    for at, node in enumerate(nodes):
        needed = max(text_width(rules.shown[at]), text_width(answers[at]), text_width(_size(node)))
        rooms[node["depth"]] = min(_WIDEST_TEXT, max(rooms[node["depth"]], needed))
    lines = [wrap(rules.shown[at], rooms[node["depth"]]) for at, node in enumerate(nodes)]
    height = (max(map(len, lines)) + 2) * _LINE_HEIGHT + _PADDING
    lefts = list(accumulate((room + 2 * _PADDING + _COLUMN_GAP for room in rooms), initial=_MARGIN))
    tops = [_MARGIN + _HEADING_HEIGHT + row * (height + _ROW_GAP) for row in _rows(nodes)]

    heading = f"Tree {listing.tree}: {count_of(listing.n_nodes, 'node')}, depth {listing.depth}"
    if len(nodes) < listing.n_nodes:
        heading += f", drawn to depth {nodes[-1]['depth']}"
    parts = [
        element("rect", width="100%", height="100%", fill="#fff"),
        label(heading, _MARGIN, _MARGIN + 8, font_size=15, font_weight=600),
        *(label(line, _MARGIN, _MARGIN + 28 + at * _LINE_HEIGHT, fill=MUTED) for at, line in enumerate(_KEY)),
    ]
    for at, node in enumerate(nodes):
        left, width = lefts[node["depth"]], rooms[node["depth"]] + 2 * _PADDING
        drops = [tops[child] - tops[at] for child in _listed_children(node, nodes)]
        box = [element("title", rules.whole[at]), *_box(node, lines[at], answers[at], width, height)]
        branches = _branches(node, drops, width, height / 2)
        parts.append(element("g", *box, *branches, transform=f"translate({left:.1f} {tops[at]:.1f})"))
    right, bottom = max(lefts[-1], text_width(_KEY[0]) + _MARGIN), max(tops) + height
    for level_list in rules.lists:
        bottom += _ROW_GAP
        for line in wrap(level_list, right - 2 * _MARGIN):
            bottom += _LINE_HEIGHT
            parts.append(label(line, _MARGIN, bottom))
    return str(drawing(right, bottom + _MARGIN, heading, parts))


class _Rules:
    """The condition that leads to each node, as it is shown and with its feature's whole name."""

    def __init__(self, model: Model, nodes: list[TreeNode]) -> None:
        self.shown, self.whole = {0: "all rows"}, {0: "all rows"}
        self.lists: list[str] = []
        used = {node["feature"] for node in nodes}
        features = {feature.name: feature for feature in model.spec.features if feature.name in used}
        short_names = dict(zip(features, shorten_apart(list(features), _LONGEST_NAME), strict=True))
        sides: tuple[Side, Side] = ("left", "right")
        for node in nodes:
            for child, side in zip(_listed_children(node, nodes), sides, strict=False):
                name = node["feature"] or ""
                condition = self._condition(node, side, features[name])
                self.shown[child], self.whole[child] = f"{short_names[name]} {condition}", f"{name} {condition}"

    def _condition(self, node: TreeNode, side: Side, feature: FeatureSpec) -> str:
        takes_missing, cut = node["missing"] == side, node["cut"]
        if node["levels"] is not None:
            return "is any other value, or missing" if takes_missing else self._one_of(node)
        if cut is None:
            return "is missing" if takes_missing else "is present"
        value = cut if isinstance(cut, str) else spell_value(feature, cut)
        return f"{'<=' if side == 'left' else '>'} {value}{' or missing' * takes_missing}"

    def _one_of(self, node: TreeNode) -> str:
        levels = [f"“{label_text(level)}”" for level in node["levels"] or ()]
        if text_width(inline := " or ".join(levels)) <= _LONGEST_LIST:
            return f"is {inline}"
        if len(levels) > _MOST_LEVELS:
            levels[_MOST_LEVELS:] = [f"and {len(levels) - _MOST_LEVELS:,} more, which format=text lists"]
        self.lists.append(f"List {len(self.lists) + 1}: {', '.join(levels)}")
        return f"is in list {len(self.lists)}, below"


def _answers(model: Model, nodes: list[TreeNode]) -> list[str]:
    predictions = [node["prediction"] for node in nodes]
    if nodes[0]["share"] is None:
        return [spell_amount(model.spec.target_spec, float(each), typical_miss(model.info)) for each in predictions]
    classes = list(dict.fromkeys(predictions))
    names = dict(zip(classes, shorten_apart(list(map(label_text, classes)), _WIDEST_TEXT), strict=True))
    return [names[each] for each in predictions]


def _listed_children(node: TreeNode, nodes: list[TreeNode]) -> list[int]:
    return [child for child in (node["left"], node["right"]) if child is not None and child < len(nodes)]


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


def _box(node: TreeNode, rule: list[str], answer: str, width: float, height: float) -> Iterable[Markup]:
    fill, stroke = ("#e6f2ea", ACCENT) if node["left"] is None else ("#fff", MUTED)
    yield element("rect", width=width, height=height, rx=5, fill=fill, stroke=stroke)
    first = (height - (len(rule) + 1) * _LINE_HEIGHT) / 2
    for number, line in enumerate(rule):
        yield label(line, _PADDING, first + number * _LINE_HEIGHT)
    y = first + len(rule) * _LINE_HEIGHT
    yield label(answer, _PADDING, y, fill=ACCENT, font_weight=600)
    yield label(_size(node), _PADDING, y + _LINE_HEIGHT, fill=MUTED)


def _branches(node: TreeNode, drops: list[float], x: float, y: float) -> Iterable[Markup]:
    bend = _COLUMN_GAP / 2
    for drop in drops:
        yield element("path", d=f"M{x:.1f} {y}h{bend}v{drop:.1f}h{bend}", fill="none", stroke=MUTED)
    if not drops and node["left"] is not None:
        yield element("path", d=f"M{x:.1f} {y}h{bend}", stroke=MUTED, stroke_dasharray="2 3")


def _size(node: TreeNode) -> str:
    rows = count_of(node["n_rows"], "row")
    return rows if node["share"] is None else f"{node['share']:.0%} by weight, {rows}"
