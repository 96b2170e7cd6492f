"""A single tree."""

from typing import TYPE_CHECKING

from pydantic import Field

from woodlot.diagnostics.tree_listing import TreeListing, TreeNode, count_listed, list_tree
from woodlot.model.operations.replies import (
    check_reply_cells,
)
from woodlot.options import Options

if TYPE_CHECKING:
    from woodlot.model.model import Model


class TreeOptions(Options):
    max_depth: int | None = Field(
        None, ge=0, description="Leave out deeper nodes. By default none, or for a drawing 4."
    )


def tree(model: "Model", n: int, options: TreeOptions) -> TreeListing:
    n_cells = count_listed(model.forest, n, options.max_depth) * len(TreeNode.__annotations__)
    check_reply_cells(n_cells, model.limits, "Lower `max_depth`.")
    return list_tree(model.trained, n, options.max_depth)
