"""The steps of TreeSHAP down and up one edge, for a block of rows or for one. `shap_kernel` has the method."""

from typing import NamedTuple

from woodlot.forest.arrays import Floats, Floats2, Floats3, Ints, Out
from woodlot.forest.jit import inline, unsigned
from woodlot.forest.lanes import N_LANES, Lanes, add_in_order, load, store
from woodlot.forest.nodes import CUT, Trees, goes_right

# How a row stands with an edge's feature. A float, so that it fills a vector as the products do.
_LEFT_EARLIER, _LEAVES_HERE, FOLLOWS = 0.0, 1.0, 2.0

# What is kept for each edge on the path, at each point. The first two are for a row that follows the edge.
INVERSE, _RATIO = 0, 1  # 1 / f and (o - z) / f
_FACTOR, _GAIN = 2, 4  # what the edge does to the product and to (o - z) / f: for rows that follow it, then that leave
N_COEFFICIENTS = 6

# Rows of `points`, which has a column for each quadrature point, padded to a whole number of lanes.
T, WEIGHT, LEFT_RATIO = range(3)  # the last is (o - z) / f for a row that has left, whatever z is


class Walk(NamedTuple):
    trees: Trees
    covers: Floats
    columns: Floats2  # (feature, row)
    points: Floats2
    n_points: int  # without the padding


class Path(NamedTuple):
    """The edges from the root to the current node, by depth. Depth 0 stands for no edge."""

    nodes: Out[Ints]
    earlier: Out[Ints]  # the depth of the edge before it with the same feature, or 0
    shares: Out[Floats]  # z for its feature
    latest: Out[Ints]  # (n_features,) the depth of each feature's last edge, or 0
    coefficients: Out[Floats3]  # (depth, N_COEFFICIENTS, point)
    states: Out[Floats2]  # (depth, row)
    products: Out[Floats3]  # (depth, point, row)
    sums: Out[Floats3]  # (depth, point, row)


@inline
def _pick(state: float, follows: float, leaves_here: float, left_earlier: float) -> float:
    return follows if state == FOLLOWS else leaves_here if state == _LEAVES_HERE else left_earlier


@inline
def _next_state(earlier: float, agrees: bool) -> float:
    return (FOLLOWS if agrees else _LEAVES_HERE) if earlier == FOLLOWS else _LEFT_EARLIER


@inline
def _enter(trees: Trees, covers: Floats, path: Path, depth: int) -> tuple[bool, float]:
    """Note the edge to `path.nodes[depth]`. Returns whether it goes right, and its share of the cover."""
    parent, at = path.nodes[unsigned(depth - 1)], path.nodes[unsigned(depth)]
    node, passing = trees.nodes[unsigned(parent)], covers[unsigned(at)] / covers[unsigned(parent)]
    earlier = path.earlier[unsigned(depth)] = path.latest[node["feature"]]
    path.latest[node["feature"]] = depth
    path.shares[unsigned(depth)] = path.shares[unsigned(earlier)] * passing
    return at != parent + node["step"], passing


@inline
def _coefficients(points: Floats2, path: Path, depth: int, group: int, follows: float) -> tuple[Lanes, Lanes]:
    """An edge's factor and weighted gain at four points, for a row that has followed its feature's earlier edges.

    `follows` is 1 if the row follows this edge too, else 0.
    """
    own, earlier = path.coefficients[unsigned(depth)], path.coefficients[unsigned(path.earlier[unsigned(depth)])]
    t, share = load(points[T], group), path.shares[unsigned(depth)]
    passed = share * (1.0 - t)
    inverse = 1.0 / (passed + t)
    ratio = (1 - share) * inverse
    store(own[INVERSE], inverse, group)
    store(own[_RATIO], ratio, group)
    change = ratio * follows + load(points[LEFT_RATIO], group) * (1 - follows) - load(earlier[_RATIO], group)
    return (passed + t * follows) * load(earlier[INVERSE], group), load(points[WEIGHT], group) * change


@inline
def step_down(walk: Walk, path: Path, depth: int, value: float) -> None:
    """Take the edge to `path.nodes[depth]`, a leaf of that value or else a split, whose value is 0."""
    is_right, passing = _enter(walk.trees, walk.covers, path, depth)
    node = walk.trees.nodes[unsigned(path.nodes[unsigned(depth - 1)])]
    states, earlier_states, x = path.states[depth], path.states[path.earlier[depth]], walk.columns[node["feature"]]
    if node["kind"] == CUT:  # the same loop twice: knowing the kind lets the compiler vectorise the common one
        for row in range(len(x)):
            states[row] = _next_state(earlier_states[row], goes_right(node, x[row], walk.trees.extras) == is_right)
    else:
        for row in range(len(x)):
            states[row] = _next_state(earlier_states[row], goes_right(node, x[row], walk.trees.extras) == is_right)
    own = path.coefficients[depth]
    for group in range(walk.points.shape[1] // N_LANES):
        for leaves in range(2):
            factor, gain = _coefficients(walk.points, path, depth, group, 1.0 - leaves)
            store(own[_FACTOR + leaves], factor, group)
            store(own[_GAIN + leaves], gain, group)
    for point in range(walk.n_points):
        follows, leaves_here = own[_FACTOR, point], own[_FACTOR + 1, point]
        above, products, sums = path.products[depth - 1, point], path.products[depth, point], path.sums[depth, point]
        for row in range(len(x)):
            product = above[row] * _pick(states[row], follows, leaves_here, passing)
            products[row], sums[row] = product, product * value


@inline
def step_up(walk: Walk, path: Path, depth: int, credit: Out[Floats]) -> None:
    """Leave `path.nodes[depth]`, and credit each row's share of the edge to it."""
    states, own = path.states[depth], path.coefficients[depth]
    for point in range(walk.n_points):
        follows, leaves_here = own[_GAIN, point], own[_GAIN + 1, point]
        above, sums = path.sums[depth - 1, point], path.sums[depth, point]
        for row in range(len(credit)):
            total = sums[row]
            credit[row] += total * _pick(states[row], follows, leaves_here, 0.0)
            above[row] += total


@inline
def step_down_alone(walk: Walk, path: Path, depth: int, value: float, n_groups: int) -> None:
    """`step_down` for one row. Multiplying by 0 or 1 stands in for branches, which could not be predicted."""
    is_right, passing = _enter(walk.trees, walk.covers, path, depth)
    node = walk.trees.nodes[unsigned(path.nodes[unsigned(depth - 1)])]
    was_following = 1.0 * (path.states[unsigned(path.earlier[unsigned(depth)]), 0] == FOLLOWS)
    follows = was_following * (goes_right(node, walk.columns[node["feature"], 0], walk.trees.extras) == is_right)
    path.states[unsigned(depth), 0] = follows * FOLLOWS
    for group in range(n_groups):
        factor, gain = _coefficients(walk.points, path, depth, group, follows)
        product = load(path.products[unsigned(depth - 1)], group)
        product = product * (factor * was_following + passing * (1 - was_following))
        store(path.products[unsigned(depth)], product, group)
        store(path.sums[unsigned(depth)], product * value, group)
        store(path.coefficients[unsigned(depth), _GAIN], gain * was_following, group)


@inline
def step_up_alone(path: Path, depth: int, credit: Out[Floats], n_groups: int) -> None:
    above, sums, total = path.sums[unsigned(depth - 1)], path.sums[unsigned(depth)], credit[0]
    for group in range(n_groups):  # the padding has no weight
        total = add_in_order(total, load(sums, group) * load(path.coefficients[unsigned(depth), _GAIN], group))
    credit[0] = total
    for group in range(n_groups):
        store(above, load(above, group) + load(sums, group), group)
