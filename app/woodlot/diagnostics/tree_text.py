"""A tree as indented text."""

from woodlot.diagnostics.tree_listing import Side, TreeListing, TreeNode
from woodlot.tables.cells import count_of, label_text
from woodlot.tables.spec import Label

_MOST_INDENTS = 40  # deeper lines give their depth instead, or the text would grow with its square


def write_tree(listing: TreeListing) -> str:
    """A line for each node, depth first: the condition that leads to it, its prediction and its in-bag rows."""
    lines = []
    waiting = [(listing.nodes[0], "all rows")]
    while waiting:
        node, reached_by = waiting.pop()
        depth, left, right = node["depth"], node["left"], node["right"]
        indent = "|  " * min(depth, _MOST_INDENTS) + (f"[depth {depth}] " if depth > _MOST_INDENTS else "")
        share = "" if node["share"] is None else f"{node['share']:.0%}, "
        rows = count_of(node["n_rows"], "row")
        ending = ""
        if left is None or right is None:
            ending = " *"
        elif left >= len(listing.nodes):
            ending = " ..."
        else:
            waiting += [
                (listing.nodes[right], condition(node, "right")),
                (listing.nodes[left], condition(node, "left")),
            ]
        lines.append(f"{indent}{reached_by}: {show(node['prediction'])} ({share}{rows}){ending}\n")
    return "".join(lines)


def condition(node: TreeNode, side: Side) -> str:
    """What holds for the rows that a split sends to one side."""
    name, takes_missing = show(node["feature"] or ""), node["missing"] == side
    if node["levels"] is not None:
        return f"{name} {'not in' if takes_missing else 'in'} {{{', '.join(map(show, node['levels']))}}}"
    if node["cut"] is None:
        return f"{name} is {'missing' if takes_missing else 'present'}"
    return f"{name} {'<=' if side == 'left' else '>'} {show(node['cut'])}{' or missing' * takes_missing}"


def show(value: Label) -> str:
    if isinstance(value, str):
        # A line break or a terminal's control code in a user's text must not pass for part of the tree.
        return value if value.isprintable() else repr(value)
    # A float's last two digits are mostly noise, as in 42.349999999999994.
    return f"{value:.15g}" if isinstance(value, float) else label_text(value)
